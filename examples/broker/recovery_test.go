package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

func requireValues(t *testing.T, c *clustertest.Cluster, asked *clustertest.Node, topic string, want ...string) {
	t.Helper()
	var values []string
	c.Await(func() error {
		states, err := asked.States(topic)
		if err == nil {
			values, err = c.Node(max(states[0].Leader, 1)).Read(topic)
		}
		if err == nil && len(values) < len(want) {
			return assert.AnError
		}
		return err
	})
	require.Equal(t, want, values)
}

func TestClusterIsStoppedBackedUpAndRestored(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, threeNodes(t, patientTimers...))
	c.CreateTopic("kept", [][]int32{{1, 2, 3}}, "min.insync.replicas=2")
	require.NoError(t, c.Node(1).Write("kept", clustertest.AcksAll, "in the backup"))
	clustertest.Stop(c.Nodes...)
	var restores []func()
	for _, n := range c.Nodes {
		restores = append(restores, n.Backup())
	}
	startNodes(c.Nodes...)
	requireValues(t, c, c.Node(1), "kept", "in the backup")
	c.AwaitReady()
	c.CreateTopic("later", [][]int32{{1}})

	clustertest.Kill(c.Nodes...)
	for _, restore := range restores {
		restore()
	}
	startNodes(c.Nodes...)
	requireValues(t, c, c.Node(1), "kept", "in the backup")
	c.AwaitInSync("kept", 3)
	_, err := c.Node(1).States("later")
	require.ErrorContains(t, err, "UNKNOWN_TOPIC")
}

func TestALostQuorumIsRecoveredFromItsLastVoter(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, threeNodes(t, patientTimers...))
	last, returning := c.Node(1), c.Node(2)
	c.CreateTopic("kept", [][]int32{{1, 2, 3}}, "min.insync.replicas=2")
	require.NoError(t, last.Write("kept", clustertest.AcksAll, "before"))
	c.AwaitVoters(last, c.Nodes...)
	recoverWithout := func(gone string) string {
		output, _ := last.Command(append(slices.Clip(last.Flags), "--recover-quorum", gone)...).CombinedOutput()
		return string(output)
	}

	assert.Contains(t, recoverWithout("2,3"), "in use by another broker")
	clustertest.Kill(c.Node(3), last)
	assert.Contains(t, recoverWithout("2,3"), "voter 2 is listed as gone, and answers")
	clustertest.Kill(returning)
	assert.Contains(t, recoverWithout("3"), "voter 2 is not listed as gone")
	require.Contains(t, recoverWithout("2,3"), "this node is now the only voter")
	assert.Contains(t, recoverWithout("2,3"), "node 2 is not one of the other voters")

	last.Start()
	c.Await(func() error { return last.Reassign("kept", [][]int32{{1}}) })
	c.AwaitState("kept", 1, 1)
	c.Await(func() error { return last.Write("kept", clustertest.AcksAll, "after") })
	requireValues(t, c, last, "kept", "before", "after")
	c.Await(func() error { return last.Unregister(3) })

	t.Log("a voter that was not gone after all gives up its log, and can be added again")
	returning.Start()
	awaitLogged(c, returning, "another voter has recovered the quorum without it")
	returning.Stop()
	returning.Start()
	c.Await(func() error { return last.AddVoter(returning) })
	c.AwaitVoters(returning, last, returning)
}
