package clustertest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/transactions"
)

// Plan describes a run of faults.
type Plan struct {
	// Seed fixes the kinds, their lengths and the roles aimed at. Which node has a role at the time is up to the cluster.
	Seed uint64

	// Decks is how many times each kind is dealt.
	Decks   int
	Longest time.Duration

	// Flushed says that the topic has flush.messages=1, so that no loss of power may cost a record.
	Flushed bool
}

// Tally describes the faults of a run.
type Tally struct {
	ByKind map[string]int

	Total, Overlapping, OnController, OnLeader int
}

type run struct {
	*Workload
	Plan
	random   *rand.Rand
	deck     []fault
	restores map[*Node]func() // each puts back an old copy of the node's directory
	tally    Tally
}

// InjectFaults brings one or two faults at a time, and requires progress after each healing. It leaves
// a whole copy of every record, given min.insync.replicas=2: it destroys one node's at most, and
// only once every replica has caught up. It ends early if a client has seen a loss, which
// Finish reports. The cluster needs FaultyDisks.
func (w *Workload) InjectFaults(plan Plan) Tally {
	r := &run{
		Workload: w, Plan: plan, random: rand.New(rand.NewPCG(plan.Seed, 0)),
		restores: map[*Node]func(){}, tally: Tally{ByKind: map[string]int{}},
	}
	for range plan.Decks {
		for _, i := range r.random.Perm(len(faults)) {
			r.deck = append(r.deck, faults[i])
		}
	}
	for round := 0; len(r.deck) > 0 && !w.hasComplaints(); round++ {
		r.play(round, r.deal(round))
	}
	return r.tally
}

// deal gives every other round a second fault. While every node is down, one always loses data too.
func (r *run) deal(round int) []fault {
	first := r.deck[0]
	r.deck = r.deck[1:]
	if first.everyNode {
		harmful := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.destroys == nothing })
		return []fault{first, harmful[r.random.IntN(len(harmful))]}
	}
	i := slices.IndexFunc(r.deck, func(f fault) bool { return !f.everyNode && (!r.costsACopy(first) || !r.costsACopy(f)) })
	if round%2 == 0 || i < 0 {
		return []fault{first}
	}
	second := r.deck[i]
	r.deck = slices.Delete(r.deck, i, i+1)
	return []fault{first, second}
}

func (r *run) costsACopy(f fault) bool {
	return f.destroys == anything || f.destroys == unflushed && !r.Flushed
}

func (r *run) play(round int, hand []fault) {
	if slices.ContainsFunc(hand, r.costsACopy) {
		r.awaitWholeCopies()
	}
	victims := r.chooseVictims(round)
	for i, f := range hand {
		if f.prepare != nil {
			f.prepare(r, victims[i])
		}
	}
	controller, leaders := r.cluster.Controller(), r.leaders()
	var heals []func()
	for i, f := range hand {
		victim, length := victims[i], r.upTo(r.Longest)
		r.tally.count(f.name, len(hand) > 1, f.everyNode || victim == controller, slices.Contains(leaders, victim))
		r.logf("fault %d: %s, node %d, then %v", r.tally.Total, f.name, victim.ID, length.Round(time.Millisecond))
		heals = append(heals, f.inject(r, victim))
		time.Sleep(length)
	}
	if len(hand) == 1 && hand[0].tolerated {
		r.AwaitProgress()
	}
	r.logf("healing")
	for _, i := range r.random.Perm(len(heals)) {
		heals[i]()
	}
	r.AwaitProgress()
	r.cluster.AwaitReady()
}

func (r *run) awaitWholeCopies() {
	r.cluster.AwaitReady()
	for _, topic := range r.topics() {
		r.cluster.AwaitInSync(topic, len(r.assignment[0]))
	}
}

// topics are those that the workload depends on.
func (w *Workload) topics() []string {
	if w.copies == nil {
		return []string{w.topic}
	}
	return []string{w.topic, copiesTopic, groups.OffsetsTopic, transactions.StateTopic}
}

// chooseVictims aims in turn at the controller, a leader and any node, and then at another node.
func (r *run) chooseVictims(round int) [2]*Node {
	nodes, leaders := r.cluster.Nodes, r.leaders()
	roles := []*Node{r.cluster.Controller(), leaders[r.random.IntN(len(leaders))], nodes[r.random.IntN(len(nodes))]}
	first := roles[round%len(roles)]
	return [2]*Node{first, nodes[(slices.Index(nodes, first)+1+r.random.IntN(len(nodes)-1))%len(nodes)]}
}

func (r *run) upTo(longest time.Duration) time.Duration {
	return time.Duration(r.random.Int64N(int64(longest)))
}

func (r *run) logf(format string, args ...any) {
	r.cluster.t.Helper()
	r.cluster.t.Log(time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

// leaders returns each partition's leader.
func (w *Workload) leaders() (leaders []*Node) {
	c := w.cluster
	c.Await(func() error {
		states, err := c.Controller().States(w.topic)
		leaders = nil
		for _, s := range states {
			if s.Leader < 0 {
				return kerr.LeaderNotAvailable
			}
			leaders = append(leaders, c.Node(s.Leader))
		}
		return err
	})
	return leaders
}

func (t *Tally) count(kind string, overlapping, onController, onLeader bool) {
	t.Total++
	t.ByKind[kind]++
	if overlapping {
		t.Overlapping++
	}
	if onController {
		t.OnController++
	} else if onLeader {
		t.OnLeader++
	}
}
