package clustertest

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// fault is one way to harm a node. Those that can follow a fault of every node find it down already.
type fault struct {
	name    string
	prepare func(r *run, n *Node) // if set, runs while the cluster is sound
	inject  func(r *run, n *Node) (heal func())

	everyNode bool
	destroys  harm
	tolerated bool // if it is the only fault, records must flow while it lasts
}

// harm is what a fault can take from a node's copy of the records.
type harm int

const (
	nothing harm = iota
	unflushed
	anything
)

var faults = []fault{
	{name: "kill", inject: func(_ *run, n *Node) func() {
		Kill(n)
		return n.Start
	}},
	{name: "stop", inject: func(_ *run, n *Node) func() {
		n.end(syscall.SIGTERM)
		return func() {
			n.awaitCleanExit()
			n.Start()
		}
	}},
	{name: "pause", inject: func(_ *run, n *Node) func() {
		n.Signal(syscall.SIGSTOP)
		return func() { n.Signal(syscall.SIGCONT) }
	}},
	{name: "cut from everyone", inject: cut(func(Link) bool { return true })},
	// A deposed leader still has clients.
	{name: "cut from nodes", inject: cut(func(l Link) bool { return l.From != Client })},
	{name: "cut replication", inject: cut(func(l Link) bool { return l.From != Client && l.Plane == Data })},
	{name: "cut control", inject: cut(func(l Link) bool { return l.Plane == Control })},
	{name: "cut and reset", inject: cutAndReset},

	{name: "full disk", tolerated: true, inject: func(_ *run, n *Node) func() { return n.FillDisk() }},
	{name: "slow syncs", tolerated: true, inject: func(r *run, n *Node) func() {
		return n.SlowSyncs(r.upTo(150 * time.Millisecond))
	}},
	{name: "failing syncs", tolerated: true, inject: failSyncs},

	{name: "power loss", destroys: unflushed, inject: func(r *run, n *Node) func() {
		LosePower(r.random.Uint64(), n)
		return n.revive
	}},
	{name: "flipped bit", destroys: anything, inject: flipBit},
	{name: "emptied directory", destroys: anything, inject: func(r *run, n *Node) func() {
		r.takeDown(n)
		n.EmptyDir()
		return n.revive
	}},
	{name: "old copy", destroys: anything, prepare: backUp, inject: func(r *run, n *Node) func() {
		r.takeDown(n)
		r.restores[n]()
		return n.revive
	}},

	{name: "stop of every node", everyNode: true, inject: func(r *run, _ *Node) func() {
		r.inAnyOrder(r.takeDown)
		return func() { r.inAnyOrder((*Node).revive) }
	}},
	{name: "power loss on every node", everyNode: true, inject: func(r *run, _ *Node) func() {
		if !r.Flushed { // only a clean stop makes the records safe
			r.inAnyOrder((*Node).Stop)
		}
		LosePower(r.random.Uint64(), r.cluster.Nodes...)
		return func() { r.inAnyOrder((*Node).revive) }
	}},
}

// FaultKinds is how many kinds of fault there are.
var FaultKinds = len(faults)

func cut(matches func(Link) bool) func(*run, *Node) func() {
	return func(_ *run, n *Node) func() {
		return n.cluster.Network.Cut(func(l Link) bool { return l.Touches(n.ID) && matches(l) })
	}
}

// cutAndReset loses replies, so producers resend what was stored.
func cutAndReset(_ *run, n *Node) func() {
	touches := func(l Link) bool { return l.Touches(n.ID) }
	heal := n.cluster.Network.Cut(touches)
	return func() {
		n.cluster.Network.Sever(touches)
		heal()
	}
}

// failSyncs ends with a restart, since a process never again trusts a file that it failed to sync.
func failSyncs(_ *run, n *Node) func() {
	heal := n.FailSyncs()
	return func() {
		Kill(n)
		heal()
		n.Start()
	}
}

// flipBit damages the end of each of the node's logs, or a file beside it.
func flipBit(r *run, n *Node) func() {
	Kill(n)
	var logs [][]string
	for _, topic := range r.topics() {
		for partition := range r.assignment {
			logs = append(logs, n.Segments(topic, int32(partition)))
		}
	}
	bits := map[string]int64{}
	for _, segments := range logs {
		random := rand.New(rand.NewPCG(r.random.Uint64(), 0)) // the files vary between runs, and later faults must not
		if len(segments) == 0 {
			continue
		}
		path := segments[len(segments)-1]
		if random.IntN(4) == 0 {
			beside, err := filepath.Glob(filepath.Join(filepath.Dir(path), "0*"))
			require.NoError(r.cluster.t, err)
			beside = slices.DeleteFunc(beside, func(other string) bool { return slices.Contains(segments, other) })
			if len(beside) > 0 {
				path = beside[random.IntN(len(beside))]
			}
		}
		info, err := os.Stat(path)
		require.NoError(r.cluster.t, err)
		if info.Size() > 0 {
			bit := random.Int64N(8 * info.Size())
			r.logf("flipping bit %d of byte %d in %s", bit%8, bit/8, path)
			bits[path] = bit
		}
	}
	n.flipBits(bits)
	return n.revive
}

// backUp makes sure that there is a copy of the node's directory, and that the cluster has moved on since.
func backUp(r *run, n *Node) {
	if keepOlder := r.random.IntN(2) == 0; keepOlder && r.restores[n] != nil {
		return
	}
	r.takeDown(n)
	r.restores[n] = n.Backup()
	n.Start()
	r.awaitWholeCopies()
	r.AwaitProgress()
}

// takeDown stops or kills a node, unless it is down.
func (r *run) takeDown(n *Node) {
	if cleanly := r.random.IntN(2) == 0; cleanly && n.running() {
		r.logf("stopping node %d", n.ID)
		n.Stop()
	} else {
		r.logf("killing node %d", n.ID)
		Kill(n)
	}
}

// revive starts a node, unless the healing of another fault has.
func (n *Node) revive() {
	if !n.running() {
		n.Start()
	}
}

// inAnyOrder acts on some nodes at once, and on others after the cluster has had time to notice.
func (r *run) inAnyOrder(act func(*Node)) {
	for i, next := range r.random.Perm(len(r.cluster.Nodes)) {
		if i > 0 && r.random.IntN(2) == 0 {
			time.Sleep(r.upTo(r.Longest))
		}
		act(r.cluster.Nodes[next])
	}
}
