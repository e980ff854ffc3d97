package clustertest

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// fault is one way to harm a node.
type fault struct {
	name   string
	inject func(n *Node) (heal func())
}

var faults = []fault{
	{"kill", func(n *Node) func() {
		Kill(n)
		return n.Start
	}},
	{"stop", func(n *Node) func() {
		n.end(syscall.SIGTERM)
		return func() {
			n.awaitCleanExit()
			n.Start()
		}
	}},
	{"pause", func(n *Node) func() {
		n.Signal(syscall.SIGSTOP)
		return func() { n.Signal(syscall.SIGCONT) }
	}},
	{"cut from everyone", cut(func(Link) bool { return true })},
	{"cut from nodes", cut(func(l Link) bool { return l.From != Client })}, // so a deposed leader still has clients
	{"cut replication", cut(func(l Link) bool { return l.From != Client && l.Plane == Data })},
	{"cut control", cut(func(l Link) bool { return l.Plane == Control })},
	{"cut and reset", func(n *Node) func() { // loses replies, so producers resend what was stored
		touches := func(l Link) bool { return l.Touches(n.ID) }
		heal := n.cluster.Network.Cut(touches)
		return func() {
			n.cluster.Network.Sever(touches)
			heal()
		}
	}},
}

func cut(matches func(Link) bool) func(*Node) func() {
	return func(n *Node) func() {
		return n.cluster.Network.Cut(func(l Link) bool { return l.Touches(n.ID) && matches(l) })
	}
}

// FaultKinds is how many faults it takes to have one of each kind.
var FaultKinds = len(faults)

// Tally describes the faults of a run.
type Tally struct {
	ByKind map[string]int

	Total, Overlapping, OnController, OnLeader int
}

// InjectFaults harms one or two nodes at a time, for up to longest each, and requires progress after
// each healing. The seed fixes the kinds, their lengths and the roles aimed at; which node has a
// role at the time is up to the cluster.
func (w *Workload) InjectFaults(seed uint64, count int, longest time.Duration) Tally {
	c, rng := w.cluster, rand.New(rand.NewPCG(seed, 0))
	tally := Tally{ByKind: map[string]int{}}
	var deck []int // dealt out before any kind comes again
	for round := 0; tally.Total < count; round++ {
		controller, leaders := c.Controller(), w.leaders()
		victims := w.chooseVictims(rng, round, controller, leaders)
		var heals []func()
		for _, victim := range victims {
			if len(deck) == 0 {
				deck = rng.Perm(len(faults))
			}
			f, length := faults[deck[0]], time.Duration(rng.Int64N(int64(longest)))
			deck = deck[1:]
			tally.count(f.name, len(victims) > 1, victim == controller, slices.Contains(leaders, victim))
			c.t.Logf("%s fault %d: %s, node %d, then %v", time.Now().Format("15:04:05.000"), tally.Total, f.name, victim.ID, length.Round(time.Millisecond))
			heals = append(heals, f.inject(victim))
			time.Sleep(length)
		}
		for _, i := range rng.Perm(len(heals)) {
			heals[i]()
		}
		w.AwaitProgress()
		c.AwaitReady()
	}
	return tally
}

// chooseVictims aims in turn at the controller, a leader and any node. Every other round adds a second node.
func (w *Workload) chooseVictims(rng *rand.Rand, round int, controller *Node, leaders []*Node) []*Node {
	nodes := w.cluster.Nodes
	first := []*Node{controller, leaders[rng.IntN(len(leaders))], nodes[rng.IntN(len(nodes))]}[round%3]
	if round%2 == 0 {
		return []*Node{first}
	}
	return []*Node{first, nodes[(slices.Index(nodes, first)+1+rng.IntN(len(nodes)-1))%len(nodes)]}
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
