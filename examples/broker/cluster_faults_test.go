package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/examples/broker/internal/testkit/history"
)

var (
	faultSeed     = flag.Uint64("fault-seed", 1, "the first seed of TestClusterSurvivesFaults")
	faultRuns     = flag.Uint64("fault-runs", 8, "how many seeds its full form runs, each on a cluster of its own")
	faultSlowdown = flag.Int("fault-slowdown", 1, "what multiplies its timers and faults, for a busy machine")
)

// hastyTimers make a fault of a second or two long enough to be noticed.
var hastyTimers = []string{
	"broker.heartbeat.interval.ms=100", "broker.session.timeout.ms=700", "replica.lag.time.max.ms=800",
	"replica.fetch.wait.max.ms=200", "controller.quorum.election.timeout.ms=250", "leader.imbalance.check.interval.seconds=2",
}

func slowed(t *testing.T, timers []string) (slower []string) {
	for _, timer := range timers {
		name, value, _ := strings.Cut(timer, "=")
		length, err := strconv.Atoi(value)
		require.NoError(t, err)
		slower = append(slower, fmt.Sprint(name, "=", *faultSlowdown*length))
	}
	return slower
}

// smallCoordinators give the internal topics few partitions, and as many replicas as a workload's have.
var smallCoordinators = []string{
	"offsets.topic.num.partitions=2", "offsets.topic.replication.factor=3",
	"transaction.state.log.num.partitions=2", "transaction.state.log.replication.factor=3",
}

// Even seeds run with flush.messages=1.
func TestClusterSurvivesFaults(t *testing.T) {
	t.Parallel()
	runs, decks, longest := uint64(1), 1, time.Second
	if isFullRun() {
		runs, decks, longest = *faultRuns, 2, 2*time.Second
	}
	longest *= time.Duration(*faultSlowdown)
	for seed := *faultSeed; seed < *faultSeed+runs; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			surviveFaults(t, clustertest.Plan{Seed: seed, Decks: decks, Longest: longest, Flushed: seed%2 == 0})
		})
	}
}

func surviveFaults(t *testing.T, plan clustertest.Plan) {
	config := threeNodes(t, slices.Concat(slowed(t, hastyTimers), smallCoordinators)...)
	config.Brokers, config.FaultyDisks = append(config.Brokers, 4), true
	config.Lighter = *faultSlowdown * *faultSlowdown * *faultSlowdown // the load batches, so only a steep cut relieves it
	cluster := clustertest.Start(t, config)
	assignment := [][]int32{{1, 2, 3}, {2, 3, 4}, {3, 4, 1}, {4, 1, 2}}
	settings := []string{"min.insync.replicas=2", "segment.ms=3000"}
	if plan.Flushed {
		settings = append(settings, "flush.messages=1")
	}
	cluster.CreateTopic("events", assignment, settings...)

	workload := cluster.StartWorkload("events", assignment)
	workload.StartCopying(settings...)
	workload.AwaitProgress()
	tally := workload.InjectFaults(plan)
	t.Log("transactions:", workload.AwaitEveryEnding())
	acknowledged, err := workload.Finish()
	t.Logf("%+v; %+v; %d records acknowledged", tally, cluster.Upsets(), acknowledged)
	require.NoError(t, err)

	require.Len(t, tally.ByKind, clustertest.FaultKinds)
	require.Positive(t, tally.Overlapping)
	require.GreaterOrEqual(t, 3*(tally.OnController+tally.OnLeader), tally.Total)
}

// Each bug meets the same workload and the same fault as the real broker does.
func TestClusterCheckerCatchesAPlantedBug(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		bug      string
		settings []string
		fault    func(*testing.T, *clustertest.Cluster)
	}{
		{earlyAcknowledgement, nil, deposeTheLeader},
		{missingSync, []string{"flush.messages=1"}, loseAllPower},
		{trustedShortLog, nil, returnFirstWithShortLogs},
	} {
		run := func(t *testing.T, env ...string) error {
			t.Parallel()
			config := oneController(t, hastyTimers...)
			config.Command, config.FaultyDisks = nodeCommand(t, env...), true
			cluster := clustertest.Start(t, config)
			assignment := [][]int32{{0, 1, 2}}
			cluster.CreateTopic("events", assignment, append(c.settings, "min.insync.replicas=2")...)
			workload := cluster.StartWorkload("events", assignment)
			workload.AwaitProgress()
			c.fault(t, cluster)
			cluster.AwaitReady()
			_, err := workload.Finish()
			return err
		}
		t.Run("no "+c.bug, func(t *testing.T) { require.NoError(t, run(t)) })
		t.Run(c.bug, func(t *testing.T) { require.ErrorIs(t, run(t, plantedBug+"="+c.bug), history.ErrLost) })
	}
}

// The run without a bug is TestClusterSurvivesFaults.
func TestClusterCheckerCatchesABugInTransactions(t *testing.T) {
	t.Parallel()
	for bug, breach := range map[string]error{ignoredAbort: history.ErrDirty, lostMarker: history.ErrHanging} {
		t.Run(bug, func(t *testing.T) {
			if bug == lostMarker && !isFullRun() {
				t.Skip("a transaction is given a minute to end")
			}
			t.Parallel()
			config := threeNodes(t, smallCoordinators...)
			config.Command = nodeCommand(t, plantedBug+"="+bug)
			cluster := clustertest.Start(t, config)
			assignment := [][]int32{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}}
			cluster.CreateTopic("events", assignment)
			workload := cluster.StartWorkload("events", assignment)
			workload.StartCopying()
			cluster.Await(func() error {
				strikes := 0
				for _, n := range cluster.Nodes {
					strikes += strings.Count(n.Log(), bug)
				}
				if strikes < 4 { // a marker may be for a partition that was added and never written
					return fmt.Errorf("the bug has struck %d times", strikes)
				}
				return nil
			})
			_, err := workload.Finish()
			require.ErrorIs(t, err, breach)
		})
	}
}

func deposeTheLeader(_ *testing.T, cluster *clustertest.Cluster) {
	heal := cluster.Network.Cut(func(l clustertest.Link) bool { return l.Touches(0) && l.From != clustertest.Client })
	awaitPartition(cluster, cluster.Node(1), func(s clustertest.State) bool { return s.Leader > 0 })
	heal()
	cluster.AwaitInSync("events", 3)
}

func loseAllPower(_ *testing.T, cluster *clustertest.Cluster) {
	clustertest.LosePower(clustertest.DropAll, cluster.Nodes...)
	for _, n := range cluster.Nodes {
		n.Start()
	}
}

// Only broker 2 still has the records. The others' high watermarks go as if none had been saved yet,
// so that only their boot ids give the loss away.
func returnFirstWithShortLogs(t *testing.T, cluster *clustertest.Cluster) {
	short, controller := cluster.Nodes[:2], cluster.Node(9)
	clustertest.Kill(cluster.Nodes...)
	clustertest.LosePower(clustertest.DropAll, short...)
	controller.Start()
	awaitPartition(cluster, controller, func(s clustertest.State) bool { return s.Leader < 0 })
	for _, n := range short {
		require.NoError(t, os.RemoveAll(filepath.Join(n.Dir, "high-watermarks.json")))
		n.Start()
		n.AwaitReady()
	}
	awaitPartition(cluster, controller, func(s clustertest.State) bool { return s.Leader < 0 || len(s.ISR) == len(short) })
	cluster.Node(2).Start()
}

func awaitPartition(cluster *clustertest.Cluster, asked *clustertest.Node, wanted func(clustertest.State) bool) {
	cluster.Await(func() error {
		states, err := asked.States("events")
		if err == nil && !wanted(states[0]) {
			err = fmt.Errorf("node %d has %+v", asked.ID, states[0])
		}
		return err
	})
}
