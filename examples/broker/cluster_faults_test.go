package main

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/clustertest"
	"github.com/sluice/sluice/examples/broker/internal/history"
)

var faultSeed = flag.Uint64("fault-seed", 1, "the seed of TestClusterSurvivesFaults")

// hastyTimers make a fault of a second or two long enough to be noticed.
var hastyTimers = []string{
	"broker.heartbeat.interval.ms=100", "broker.session.timeout.ms=700", "replica.lag.time.max.ms=800",
	"replica.fetch.wait.max.ms=200", "controller.quorum.election.timeout.ms=250", "leader.imbalance.check.interval.seconds=2",
}

func TestClusterSurvivesFaults(t *testing.T) {
	t.Parallel()
	count := clustertest.FaultKinds
	if isFullRun() {
		count = 200
	}
	config := threeNodes(t, hastyTimers...)
	config.Brokers = append(config.Brokers, 4)
	cluster := clustertest.Start(t, config)
	assignment := [][]int32{{1, 2, 3}, {2, 3, 4}, {3, 4, 1}, {4, 1, 2}}
	cluster.CreateTopic("events", assignment, "min.insync.replicas=2", "segment.bytes=1048576")

	workload := cluster.StartWorkload("events", assignment)
	workload.AwaitProgress()
	tally := workload.InjectFaults(*faultSeed, count, 2*time.Second)
	acknowledged, err := workload.Finish()
	t.Logf("seed %d: %+v; %+v; %d records acknowledged", *faultSeed, tally, cluster.Upsets(), acknowledged)
	require.NoError(t, err)

	require.Len(t, tally.ByKind, clustertest.FaultKinds)
	require.Positive(t, tally.Overlapping)
	require.GreaterOrEqual(t, 3*(tally.OnController+tally.OnLeader), tally.Total)
}

// The same workload and the same fault, against the real broker and against one that acknowledges too early.
func TestClusterCheckerCatchesAPlantedBug(t *testing.T) {
	t.Parallel()
	run := func(t *testing.T, env ...string) error {
		config := oneController(t, hastyTimers...)
		config.Command = nodeCommand(t, env...)
		cluster := clustertest.Start(t, config)
		assignment := [][]int32{{0, 1, 2}}
		cluster.CreateTopic("events", assignment, "min.insync.replicas=2")
		workload := cluster.StartWorkload("events", assignment)
		workload.AwaitProgress()

		heal := cluster.Network.Cut(func(l clustertest.Link) bool { return l.Touches(0) && l.From != clustertest.Client })
		cluster.Await(func() error {
			states, err := cluster.Node(1).States("events")
			if err == nil && states[0].Leader <= 0 {
				err = fmt.Errorf("the leader is %d", states[0].Leader)
			}
			return err
		})
		heal()
		cluster.AwaitInSync("events", 3)
		_, err := workload.Finish()
		return err
	}
	t.Run("sound", func(t *testing.T) { require.NoError(t, run(t)) })
	t.Run("planted", func(t *testing.T) { require.ErrorIs(t, run(t, withPlantedBug+"=1"), history.ErrLost) })
}
