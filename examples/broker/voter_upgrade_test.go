//go:build upgrade

package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

func TestUpgradeFromTheFirstReleaseWithAnEmptiedVoter(t *testing.T) {
	old := firstReleaseBroker(t)
	c := clustertest.New(t, threeNodes(t, "controller.quorum.founding.wait.ms=600000"))
	keeper, loser, behind := c.Node(1), c.Node(2), c.Node(3)
	keeper.Command, behind.Command = old, old
	startNodes(c.Nodes...)
	c.AwaitReady()
	c.CreateTopic("early", [][]int32{{1, 2, 3}})
	behind.Stop()
	c.Await(func() error { return keeper.SetConfig("early", "segment.ms", "1000000") })
	c.CreateTopic("late", [][]int32{{1}})
	clustertest.Kill(keeper, loser)
	loser.EmptyDir()

	startNodes(behind, loser)
	awaitLogged(c, loser, "the voters [1] to answer")
	require.Error(t, behind.Ready())
	keeper.Start()
	c.AwaitReady()
	c.AwaitState("late", 1, 1)
	awaitLogged(c, loser, "this voter has caught up")

	t.Log("it votes again, and the old release can take its directory back")
	clustertest.Kill(keeper)
	c.Await(func() error { return behind.SetConfig("late", "segment.ms", "1000001") })
	loser.Stop()
	loser.Command = old
	loser.Start()
	c.Await(func() error { return behind.SetConfig("late", "segment.ms", "1000002") })
}
