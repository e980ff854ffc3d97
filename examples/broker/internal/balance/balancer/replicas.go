package balancer

import "math/rand/v2"

// A generator widens its choice as its misses mount, so that the changes which copy least come first.
const (
	narrowMisses = 8
	wideMisses   = 200

	// sample is how many of a broker's replicas one proposal looks at.
	sample = 24
)

// replicaCount is the skew of replicas over brokers.
type replicaCount struct {
	skew
	l *Layout
}

func newReplicaCount(l *Layout) Cost { return &replicaCount{skewOf(l.replicas, l.open), l} }

func (c *replicaCount) Update(s Shift) {
	if s.Replica {
		c.moved(c.l.replicas[s.From], c.l.replicas[s.To])
	}
}

// Propose moves a replica from the fullest broker to the emptiest. Where racks forbid that it takes
// those of single racks, then any two brokers, and goes by way of a third if it must.
func (c *replicaCount) Propose(s *Step) bool {
	if !c.NeedsBalance() {
		return false
	}
	l, fromRack, toRack := c.l, none, none
	if s.Misses >= narrowMisses {
		fromRack = l.rack[l.anyOpen(s.Rand)]
		if toRack = fromRack; s.Rand.IntN(2) == 0 {
			toRack = l.rack[l.anyOpen(s.Rand)]
		}
	}
	from, to := l.extreme(l.replicas, 1, fromRack, s.Rand), l.extreme(l.replicas, -1, toRack, s.Rand)
	if s.Misses >= wideMisses {
		if s.Rand.IntN(2) == 0 {
			from = l.anyOpen(s.Rand)
		}
		if s.Rand.IntN(2) == 0 {
			to = l.anyOpen(s.Rand)
		}
	}
	if l.replicas[from]-l.replicas[to] < 2 {
		return true
	}
	r := none
	if s.Misses%2 == 0 {
		r = l.movable(&l.guests, from, to) // it is being copied anyway
	}
	if r == none {
		r = l.movable(&l.held, from, to)
	}
	if r != none {
		s.Move(r, to)
		if s.Misses >= wideMisses && s.Rand.IntN(4) > 0 { // a swap may make room for its bytes
			other := l.anyOpen(s.Rand)
			s.Move(l.held.pick(to, s.Rand), other)
			s.Move(l.held.pick(other, s.Rand), to)
		}
	} else if s.Misses >= wideMisses {
		via := l.anyOpen(s.Rand)
		s.Move(l.movable(&l.held, via, to), to)
		s.Move(l.movable(&l.held, from, via), via)
	}
	return true
}

// extreme returns the open broker with the highest value, or with the lowest if sign is -1. Unless
// rack is none, it is one of that rack's. Ties fall at random.
func (l *Layout) extreme(values []int64, sign int64, rack int, random *rand.Rand) int {
	best, bestValue, start := none, int64(0), random.IntN(len(l.open))
	for _, part := range [][]int{l.open[start:], l.open[:start]} {
		for _, b := range part {
			if value := sign * values[b]; (best == none || value > bestValue) && (rack == none || l.rack[b] == rack) {
				best, bestValue = b, value
			}
		}
	}
	return best
}

// movable looks among some of a broker's replicas for one that may go to another, or returns none.
func (l *Layout) movable(among *rings, from, to int) int {
	for range min(among.size[from], sample) {
		if r := among.visit(from); l.canMove(r, to) {
			return r
		}
	}
	return none
}
