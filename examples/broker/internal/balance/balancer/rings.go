package balancer

import "math/rand/v2"

// none stands for no broker or no replica.
const none = -1

// rings keeps a circular list of replicas for each broker. The links are in two arrays, so a broker
// can come to hold any number without an allocation.
type rings struct {
	next, previous []int32 // by replica
	cursor, size   []int   // by broker
}

func newRings(brokers, replicas int) rings {
	return rings{make([]int32, replicas), make([]int32, replicas), make([]int, brokers), make([]int, brokers)}
}

// add puts the replica where it will be visited last.
func (g *rings) add(broker, replica int) {
	r := int32(replica)
	if g.size[broker]++; g.size[broker] == 1 {
		g.cursor[broker], g.next[r], g.previous[r] = replica, r, r
		return
	}
	after := int32(g.cursor[broker])
	before := g.previous[after]
	g.next[before], g.previous[r], g.next[r], g.previous[after] = r, before, after, r
}

func (g *rings) remove(broker, replica int) {
	before, after := g.previous[replica], g.next[replica]
	g.next[before], g.previous[after] = after, before
	if g.size[broker]--; g.cursor[broker] == replica {
		g.cursor[broker] = int(after)
	}
}

// visit returns each of a broker's replicas in turn, or none if it has none.
func (g *rings) visit(broker int) int {
	if g.size[broker] == 0 {
		return none
	}
	replica := g.cursor[broker]
	g.cursor[broker] = int(g.next[replica])
	return replica
}

// pick is visit with random skips, so that two rings do not turn in step.
func (g *rings) pick(broker int, random *rand.Rand) int {
	for range random.IntN(3) {
		g.visit(broker)
	}
	return g.visit(broker)
}
