package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

func TestClusterFormsInAnyOrderAndOutlivesItsProcesses(t *testing.T) {
	t.Parallel()
	config := threeNodes(t, "controller.quorum.founding.wait.ms=500")
	config.Brokers = append(config.Brokers, 4)
	cluster := clustertest.New(t, config)
	cluster.Node(4).Start()
	cluster.Node(3).Start()
	require.Error(t, cluster.Node(3).Ready(), "one voter of three is no quorum")

	held := make(chan error, 1)
	go func() { held <- cluster.Node(4).DeleteTopic(clustertest.Data, "absent") }()
	cluster.Node(1).Start()
	require.ErrorContains(t, <-held, "UNKNOWN_TOPIC_OR_PARTITION", "a request sent too early is answered once the cluster forms")
	cluster.Node(2).Start()
	cluster.AwaitReady()

	cluster.CreateTopic("kept", [][]int32{{4, 2, 1}}, "min.insync.replicas=3")
	require.NoError(t, cluster.Node(4).Write("kept", clustertest.AcksAll, "before"))
	clustertest.Kill(cluster.Nodes...)
	for _, n := range cluster.Nodes {
		n.Start()
	}
	cluster.AwaitReady()
	cluster.AwaitInSync("kept", 3)

	states, err := cluster.Node(3).States("kept")
	require.NoError(t, err)
	leader := cluster.Node(states[0].Leader)
	require.NoError(t, leader.Write("kept", clustertest.AcksAll, "after"))
	values, err := leader.Read("kept")
	require.NoError(t, err)
	require.Equal(t, []string{"before", "after"}, values)
}

// With sessions that never run out, only a controlled shutdown can move the leaderships.
func TestClusterRollingRestart(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t, threeNodes(t, "broker.session.timeout.ms=600000"))
	assignment := [][]int32{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}}
	cluster.CreateTopic("events", assignment, "min.insync.replicas=2")
	workload := cluster.StartWorkload("events", assignment)
	for _, n := range cluster.Nodes {
		awaitStoppable(t, cluster, n.ID)
		n.Stop()
		workload.AwaitProgress()
		n.Start()
		n.AwaitReady()
	}
	_, err := workload.Finish()
	require.NoError(t, err)
}
