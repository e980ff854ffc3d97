package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

// patientTimers notice a node that has stopped within a second, and let a busy machine stall one for most of that.
var patientTimers = []string{"broker.heartbeat.interval.ms=100", "broker.session.timeout.ms=1000"}

// oneAndSpares is node 1, whose --voters names only itself, and others that know only its address.
func oneAndSpares(t *testing.T, spares ...int32) clustertest.Config {
	return clustertest.Config{
		Command: nodeCommand(t), Voters: []int32{1}, Spares: spares, Brokers: append([]int32{1}, spares...),
		Settings: append([]string{"metadata.snapshot.entries=16"}, patientTimers...),
	}
}

// A reshaping changes a cluster under load. With a source of chance, a node is killed during each change.
type reshaping struct {
	*clustertest.Cluster
	t        *testing.T
	workload *clustertest.Workload
	chance   *rand.Rand
}

// change repeats a request until it succeeds, or gets the error which says that an earlier one has.
func (r *reshaping) change(what string, request func() error, already ...error) {
	r.t.Helper()
	r.t.Log(time.Now().Format("15:04:05.000"), what)
	if r.chance != nil {
		interrupted := make(chan error, 1)
		victims := []*clustertest.Node{r.Nodes[r.chance.IntN(len(r.Nodes))]}
		if kind := r.chance.IntN(4); kind == 0 {
			victims = r.Nodes
		} else if kind == 1 {
			victims = []*clustertest.Node{r.Controller()}
		}
		go func() { interrupted <- request() }()
		time.Sleep(time.Duration(r.chance.ExpFloat64() * float64(20*time.Millisecond)))
		clustertest.Kill(victims...)
		startNodes(victims...)
		r.t.Log("killed", len(victims), "from node", victims[0].ID, "and got:", <-interrupted)
	}
	r.Await(func() error {
		err := request()
		if slices.ContainsFunc(already, func(done error) bool { return errors.Is(err, done) }) {
			return nil
		}
		return err
	})
	r.workload.AwaitProgress()
}

func (r *reshaping) reassign(assignment [][]int32) {
	r.t.Helper()
	r.change(fmt.Sprint("reassigning to ", assignment), func() error { return r.Node(1).Reassign("load", assignment) })
	r.workload.AwaitMove(assignment)
}

func (r *reshaping) setMinISR(value string) {
	r.Await(func() error { return r.Node(1).SetConfig("load", "min.insync.replicas", value) })
}

func (r *reshaping) grow() {
	for _, n := range r.Nodes[1:] {
		r.change(fmt.Sprint("adding ", n.ID), func() error { return r.Node(1).AddVoter(n) }, kerr.DuplicateVoter)
	}
	r.AwaitVoters(r.Node(1), r.Nodes...)
	r.reassign([][]int32{{1, 2, 3}, {2, 3, 1}})
	r.setMinISR("2")
}

// shrink removes the controller first, unless that is the node to keep.
func (r *reshaping) shrink(kept *clustertest.Node) {
	r.setMinISR("1")
	r.reassign([][]int32{{kept.ID}, {kept.ID}})
	leaving := slices.DeleteFunc(slices.Clone(r.Nodes), func(n *clustertest.Node) bool { return n == kept })
	if r.Controller() == leaving[1] {
		slices.Reverse(leaving)
	}
	for _, n := range leaving {
		r.change(fmt.Sprint("removing ", n.ID), func() error { return kept.RemoveVoter(n) }, kerr.VoterNotFound)
	}
	r.AwaitVoters(kept, kept)
}

// Node 1's directory is one that the first release wrote. Its --voters is stale from the first change on.
func TestClusterGrowsToThreeAndBack(t *testing.T) {
	t.Parallel()
	t.Run("undisturbed", func(t *testing.T) {
		t.Parallel()
		growAndShrink(t, nil)
	})
	for seed := *faultSeed; isFullRun() && seed < *faultSeed+*faultRuns; seed++ {
		t.Run(fmt.Sprint("kills from seed ", seed), func(t *testing.T) {
			t.Parallel()
			growAndShrink(t, rand.New(rand.NewPCG(seed, 0)))
		})
	}
}

func growAndShrink(t *testing.T, chance *rand.Rand) {
	r := &reshaping{Cluster: clustertest.New(t, oneAndSpares(t, 2, 3)), t: t, chance: chance}
	first := r.Node(1)
	require.NoError(t, os.CopyFS(first.Dir, os.DirFS(filepath.Join(storedFormats, "1"))))
	startNodes(r.Nodes...)
	r.AwaitReady()
	r.CreateTopic("load", [][]int32{{1}, {1}})
	r.workload = r.StartWorkload("load", [][]int32{{1}, {1}})
	r.grow()
	if chance != nil {
		for range 2 {
			r.shrink(r.Nodes[chance.IntN(len(r.Nodes))])
			r.change("adding 1", func() error { return r.Node(2).AddVoter(first) }, kerr.DuplicateVoter)
			r.grow()
		}
	}

	t.Log("the other two go on without the founder, though it is the only node that their settings name")
	first.Stop()
	r.Node(2).Stop()
	r.Node(2).Start()
	r.Await(func() error { return r.Node(2).SetConfig("events", "segment.ms", "1000000") })
	first.Start()
	r.AwaitVoters(r.Node(2), r.Nodes...)
	awaitLogged(r.Cluster, first, "with an empty directory this node could found another cluster")

	t.Log("with the settings that the manual gives it, the founder rejoins them on a new disk")
	first.Stop()
	at := slices.Index(first.Flags, "--voters")
	first.Flags = slices.Replace(first.Flags, at, at+2, "--override",
		fmt.Sprint(bootstrapName, "=", first.ControlAddr, ",", r.Node(2).ControlAddr, ",", r.Node(3).ControlAddr))
	first.EmptyDir()
	first.Start()
	r.AwaitVoters(r.Node(2), r.Nodes...)
	r.AwaitInSync("load", 3)

	r.shrink(first)
	clustertest.Kill(r.Nodes...)
	first.Start()
	r.workload.AwaitProgress()
	for _, n := range r.Nodes[1:] {
		r.Await(func() error { return first.Unregister(n.ID) })
	}
	assert.Len(t, metadataFor(t, first.Addr(clustertest.Data)).Brokers, 1)
	acknowledged, err := r.workload.Finish()
	require.NoError(t, err)
	t.Logf("%d records acknowledged; %+v", acknowledged, r.Upsets())
}

func TestAVoterMovesToAnotherAddressOrDisk(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, threeNodes(t, patientTimers...))
	first, moved, emptied := c.Node(1), c.Node(2), c.Node(3)
	c.AwaitVoters(first, c.Nodes...)
	require.ErrorIs(t, first.AddVoter(moved), kerr.DuplicateVoter)

	moved.MoveControl()
	c.Network.Sever(func(l clustertest.Link) bool { return l.To == moved.ID })
	c.Await(func() error { return moved.AddVoter(moved) }) // it may be the controller, which the others cannot reach

	emptied.Stop()
	require.ErrorContains(t, first.RemoveVoter(moved), "would leave no majority, since the voters [3] are down")
	emptied.EmptyDir()
	emptied.Start()
	c.AwaitVoters(first, c.Nodes...)

	first.Stop() // so both must vote, and their --voters has the old address
	c.CreateTopic("later", [][]int32{{2, 3}})
	require.NoError(t, moved.RemoveVoter(first))
	require.NoError(t, moved.RemoveVoter(emptied))
	require.ErrorContains(t, emptied.RemoveVoter(moved), "node 2 is the last voter")
	require.ErrorIs(t, moved.RemoveVoter(emptied), kerr.VoterNotFound)
}
