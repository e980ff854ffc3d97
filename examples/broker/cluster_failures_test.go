package main

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

// TestClusterFailureTable follows each path through the table in docs/running/cluster.md on a cluster of its own.
func TestClusterFailureTable(t *testing.T) {
	t.Parallel()
	type step = func(*scenario)
	paths := map[string][]step{
		"rows 1 2":       {row1, row2},
		"rows 1 3":       {row1, row3},
		"rows 1 4 5":     {row1, row4, row5},
		"rows 1 4 6":     {row1, row4, row6},
		"rows 1 4 7":     {row1, row4, row7},
		"rows 1 4 8 9":   {row1, row4, row8, row9},
		"rows 10 11 (0)": {row10, row11(0, 1)},
		"rows 10 11 (1)": {row10, row11(1, 0)},
	}
	if testing.Short() {
		paths = map[string][]step{"rows 1 4 5": paths["rows 1 4 5"]}
	}
	cases := map[string]step{}
	for name, steps := range paths {
		cases[name] = func(s *scenario) {
			for _, step := range steps {
				step(s)
			}
		}
	}
	runScenarios(t, cases, startScenario)
}

func runScenarios(t *testing.T, cases map[string]func(*scenario), start func(*testing.T) *scenario) {
	var running sync.WaitGroup // they mostly wait, so -parallel should not hold them back
	for name, run := range cases {
		running.Go(func() {
			t.Run(name, func(t *testing.T) { run(start(t)) })
		})
	}
	running.Wait()
}

const ledger = "ledger"

// scenario is one partition on brokers 0, 1 and 2, with min.insync.replicas=2.
type scenario struct {
	*clustertest.Cluster
	t   *testing.T
	log []string // what the leader should hold
}

// What the replicas hold at the start, and after row 1.
var (
	heldBy2 = []string{"on all three"}
	heldBy0 = []string{"on all three", "on 0 and 1", "also on 0 and 1"}
	heldBy1 = append(slices.Clip(heldBy0), "only on 1")
)

// startScenario leaves broker 2 running but behind, and unable to fetch.
func startScenario(t *testing.T) *scenario {
	s := &scenario{Cluster: clustertest.Start(t, oneController(t)), t: t}
	s.CreateTopic(ledger, [][]int32{{0, 1, 2}}, "min.insync.replicas=2")
	s.write(0, heldBy2[0])
	s.Node(2).Stop()
	s.Network.Cut(func(l clustertest.Link) bool { return l.From == 2 && l.Plane == clustertest.Data })
	s.AwaitState(ledger, 0, 0, 1)
	for _, value := range heldBy0[1:] {
		s.write(0, value)
	}
	s.restart(2)
	s.AwaitState(ledger, 0, 0, 1)
	s.requireAllReadable(0)
	return s
}

func row1(s *scenario) {
	clustertest.Kill(s.Node(0))
	s.AwaitState(ledger, 1, 1)
	s.requireTooFewReplicas(1)
	require.NoError(s.t, s.Node(1).Write(ledger, clustertest.AcksLeader, heldBy1[len(heldBy0)]))
	s.log = slices.Clone(heldBy1)
	// The follower learned the watermark of one write no later than it was sent the next.
	require.GreaterOrEqual(s.t, s.readUpToWatermark(1), len(heldBy0)-1)
}

func row2(s *scenario) {
	s.restart(0)
	s.AwaitState(ledger, 1, 0, 1)
	s.requireWritable(1)
	require.NoError(s.t, s.Node(2).ElectPreferred(clustertest.Data, ledger))
	s.AwaitState(ledger, 0, 0, 1)
	s.requireWritable(0)
}

func row3(s *scenario) { s.requireWritableAlone(1) }

func row4(s *scenario) {
	clustertest.Kill(s.Node(1))
	s.requireOffline(1)
}

func row5(s *scenario) {
	heal := s.Network.Cut(func(l clustertest.Link) bool { return l.From == 0 && l.Plane == clustertest.Data })
	s.restart(0, 1)
	s.AwaitState(ledger, 1, 1)
	s.readUpToWatermark(1)
	s.requireTooFewReplicas(1)
	heal()
	s.AwaitState(ledger, 1, 0, 1)
	s.requireWritable(1)
}

func row6(s *scenario) {
	s.restart(1)
	s.AwaitState(ledger, 1, 1)
	s.readUpToWatermark(1)
	s.requireTooFewReplicas(1)
	s.requireWritableAlone(1)
}

func row7(s *scenario) {
	s.restart(0)
	s.AwaitState(ledger, 0, 0)
	s.log = slices.Clone(heldBy0)
	s.readUpToWatermark(0)
	s.requireTooFewReplicas(0)
	s.requireWritableAlone(0)
}

func row8(s *scenario) { s.requireWaitingFor(0, 1) }

func row9(s *scenario) { s.electUncleanly(2, heldBy2) }

func row10(s *scenario) {
	clustertest.Kill(s.Node(0), s.Node(1))
	s.requireOffline(0, 1)
}

func row11(first, second int32) func(*scenario) {
	return func(s *scenario) {
		s.restart(first)
		s.AwaitState(ledger, first, first)
		s.readUpToWatermark(first)
		s.requireTooFewReplicas(first)
		s.restart(second)
		s.AwaitState(ledger, first, 0, 1)
		s.requireWritable(first)
	}
}

func (s *scenario) restart(ids ...int32) {
	for _, id := range ids {
		s.Node(id).Start()
	}
	for _, id := range ids {
		s.Node(id).AwaitReady()
	}
}

func (s *scenario) electUncleanly(leader int32, survivors []string) {
	require.NoError(s.t, s.Node(2).SetConfig(ledger, "unclean.leader.election.enable", "true"))
	s.AwaitState(ledger, leader, leader)
	s.log = slices.Clone(survivors)
	s.readUpToWatermark(leader)
	s.requireTooFewReplicas(leader)
	s.requireWritableAlone(leader)
}

func (s *scenario) write(leader int32, value string) {
	s.t.Helper()
	require.NoError(s.t, s.Node(leader).Write(ledger, clustertest.AcksAll, value))
	s.log = append(s.log, value)
}

func (s *scenario) requireWritable(leader int32) {
	s.t.Helper()
	s.write(leader, fmt.Sprint("record ", len(s.log)))
	s.requireAllReadable(leader)
}

func (s *scenario) requireWritableAlone(leader int32) {
	s.t.Helper()
	require.NoError(s.t, s.Node(leader).SetConfig(ledger, "min.insync.replicas", "1"))
	s.Await(func() error { // the watermark moves once the leader has the setting
		values, err := s.Node(leader).Read(ledger)
		if err == nil && len(values) < len(s.log) {
			err = fmt.Errorf("only %q can be read", values)
		}
		return err
	})
	s.Await(func() error { return s.Node(leader).Write(ledger, clustertest.AcksAll, "alone") })
	s.log = append(s.log, "alone")
	s.requireAllReadable(leader)
	s.AwaitState(ledger, leader, leader)
}

func (s *scenario) requireAllReadable(leader int32) {
	s.t.Helper()
	values, err := s.Node(leader).Read(ledger)
	require.NoError(s.t, err)
	require.Equal(s.t, s.log, values)
}

// readUpToWatermark requires a consumer to see nothing but a run of replicated records, and returns how many.
func (s *scenario) readUpToWatermark(leader int32) int {
	s.t.Helper()
	values, err := s.Node(leader).Read(ledger)
	require.NoError(s.t, err)
	require.LessOrEqual(s.t, len(values), len(heldBy0), "%q", values)
	require.True(s.t, slices.Equal(heldBy0[:len(values)], values), "%q", values)
	return len(values)
}

func (s *scenario) requireTooFewReplicas(leader int32) {
	s.t.Helper()
	require.ErrorIs(s.t, s.Node(leader).Write(ledger, clustertest.AcksAll, "refused"), kerr.NotEnoughReplicas)
}

func (s *scenario) requireOffline(isr ...int32) {
	s.t.Helper()
	s.AwaitState(ledger, -1, isr...)
	for id := range int32(3) {
		if n := s.Node(id); n.Addr(clustertest.Data) != "" {
			_, err := n.Read(ledger)
			require.ErrorIs(s.t, err, kerr.NotLeaderForPartition)
			require.ErrorIs(s.t, n.Write(ledger, clustertest.AcksAll, "refused"), kerr.NotLeaderForPartition)
		}
	}
}
