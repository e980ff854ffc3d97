package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

func startNodes(nodes ...*clustertest.Node) {
	for _, n := range nodes {
		n.Start()
	}
}

func awaitLogged(c *clustertest.Cluster, n *clustertest.Node, text string) {
	c.Await(func() error {
		if !strings.Contains(n.Log(), text) {
			return fmt.Errorf("node %d has not logged %q", n.ID, text)
		}
		return nil
	})
}

func TestEmptiedVotersWaitForOneThatIsPaused(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, threeNodes(t, "controller.quorum.founding.wait.ms=600000"))
	c.CreateTopic("kept", [][]int32{{3}})
	require.NoError(t, c.Node(3).Write("kept", clustertest.AcksAll, "value"))
	c.Node(3).Signal(syscall.SIGSTOP)
	for _, n := range c.Nodes[:2] {
		clustertest.Kill(n)
		n.EmptyDir()
	}
	startNodes(c.Nodes[:2]...)
	for _, n := range c.Nodes[:2] {
		awaitLogged(c, n, "the voters [3] to answer")
	}
	c.Node(3).Signal(syscall.SIGCONT)
	c.AwaitReady()
	c.AwaitState("kept", 3, 3)
}

// mountSmall gives a node a real file system of its own, and returns a function that fills it.
func mountSmall(t *testing.T, n *clustertest.Node) (fill func()) {
	require.NoError(t, os.MkdirAll(n.Dir, 0o755))
	mount := exec.CommandContext(t.Context(), "mount", "-t", "tmpfs", "-o", "size=8m", "small", n.Dir)
	if output, err := mount.CombinedOutput(); err != nil {
		t.Skipf("cannot mount a file system: %v: %s", err, output)
	}
	t.Cleanup(func() {
		clustertest.Kill(n)
		assert.NoError(t, syscall.Unmount(n.Dir, 0))
	})
	return func() {
		filler, err := os.CreateTemp(n.Dir, "filler")
		require.NoError(t, err)
		_, err = filler.Write(make([]byte, 8<<20))
		require.ErrorIs(t, err, syscall.ENOSPC)
		require.NoError(t, filler.Close())
	}
}

func TestAFullDiskCanBeCleared(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("room is held in reserve only on Linux")
	}
	t.Parallel()
	for name, tc := range map[string]struct {
		ids      []int32
		injected bool
	}{
		"one node":          {[]int32{1}, false},
		"one node injected": {[]int32{1}, true},
		"cluster":           {[]int32{1, 2, 3}, !isFullRun()},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := clustertest.New(t, clustertest.Config{
				Command: nodeCommand(t), Voters: tc.ids, Brokers: tc.ids, FaultyDisks: tc.injected,
				Settings: []string{"log.retention.check.interval.ms=100", "metadata.snapshot.entries=16"},
			})
			var fills []func()
			for _, n := range c.Nodes {
				if tc.injected {
					fills = append(fills, func() { n.FillDisk() })
				} else {
					fills = append(fills, mountSmall(t, n))
				}
			}
			clearFullDisks(t, c, tc.ids, func() {
				for _, fill := range fills {
					fill()
				}
			})
		})
	}
}

func clearFullDisks(t *testing.T, c *clustertest.Cluster, ids []int32, fill func()) {
	large, first := strings.Repeat("x", 200<<10), c.Nodes[0]
	write := func(topic string) error {
		states, err := first.States(topic)
		if err != nil || states[0].Leader < 0 {
			return errors.Join(errors.New("no leader"), err)
		}
		return c.Node(states[0].Leader).Write(topic, clustertest.AcksAll, large)
	}
	awaitGone := func(topic string) {
		c.Await(func() error {
			for _, n := range c.Nodes {
				if size := len(n.Stored(topic, 0)); size > 0 {
					return fmt.Errorf("node %d still has %d bytes of %s", n.ID, size, topic)
				}
			}
			return nil
		})
	}
	startNodes(c.Nodes...)
	c.AwaitReady()
	for _, topic := range []string{"deleted", "expired", "kept"} {
		c.CreateTopic(topic, [][]int32{ids})
		for range 3 {
			c.Await(func() error { return write(topic) })
		}
	}

	fill()
	require.Error(t, write("kept"))
	for i := range 40 { // these outgrow the database's file, and are due a snapshot
		c.Await(func() error { return first.SetConfig("kept", "segment.ms", fmt.Sprint(1_000_000+i)) })
	}
	for _, end := range []func(){first.Stop, func() {}} {
		end()
		clustertest.Kill(c.Nodes...)
		fill()
		startNodes(c.Nodes...)
		c.AwaitReady()
	}
	c.Await(func() error { return first.SetConfig("expired", "retention.ms", "1") })
	awaitGone("expired")
	fill()
	require.NoError(t, first.DeleteTopic(clustertest.Control, "deleted"))
	awaitGone("deleted")
	c.Await(func() error { return write("kept") })
	c.AwaitInSync("kept", len(ids))
}

// On the test's disk a transaction is one sync, and on a real one it is two.
const slowTransaction = 2 * 150 * time.Millisecond

func startOnSlowDisks(t testing.TB) *clustertest.Cluster {
	config := threeNodes(t)
	config.FaultyDisks = true
	c := clustertest.Start(t, config)
	clustertest.Kill(c.Nodes...)
	for _, n := range c.Nodes {
		n.SlowSyncs(slowTransaction)
	}
	return c
}

func TestSlowDisksElectAControllerAndKeepIt(t *testing.T) {
	t.Parallel()
	c := startOnSlowDisks(t)
	startNodes(c.Nodes...)
	c.AwaitReady()
	before, changes := c.Upsets(), 3
	if isFullRun() {
		changes = 60
	}
	c.CreateTopic("t", [][]int32{{1, 2, 3}})
	for i := range changes {
		require.NoError(t, c.Node(1).SetConfig("t", "segment.ms", fmt.Sprint(1_000_000+i)))
		require.NoError(t, c.Node(1).Write("t", clustertest.AcksAll, "value"))
	}
	assert.Equal(t, before, c.Upsets())
}

// BenchmarkElectionOnSlowDisks is the time from starting three nodes, with syncs of 150 ms or more, to a controller.
func BenchmarkElectionOnSlowDisks(b *testing.B) {
	c := startOnSlowDisks(b)
	for b.Loop() {
		startNodes(c.Nodes...)
		c.Controller()
		clustertest.Kill(c.Nodes...)
	}
}

func TestVotersOutliveFailingSyncs(t *testing.T) {
	t.Parallel()
	config := threeNodes(t)
	config.FaultyDisks = true
	c := clustertest.Start(t, config)
	c.CreateTopic("t", [][]int32{{1, 2, 3}})
	failing := c.Controller()
	other := c.Node(failing.ID%3 + 1)
	heal := failing.FailSyncs()
	c.Await(func() error { return other.SetConfig("t", "segment.ms", "1000001") })
	heal()
	clustertest.Kill(c.Node(other.ID%3 + 1))
	c.Await(func() error { return other.SetConfig("t", "segment.ms", "1000002") })
	assert.NoDirExists(t, filepath.Join(failing.Dir, "metadata", "damaged"))
}
