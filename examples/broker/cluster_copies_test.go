package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

// TestClusterElectsAWholeCopy gives one replica of three a disk that is wrong, and the best chance to be elected.
func TestClusterElectsAWholeCopy(t *testing.T) {
	t.Parallel()
	cases := map[string]func(*scenario){
		"a flipped bit":                      flippedBit,
		"a flipped leader epoch":             flippedEpoch,
		"an emptied segment":                 emptiedSegment,
		"an emptied segment that goes first": emptiedSegmentGoesFirst,
		"a lost first segment":               lostFirstSegment,
		"a new disk":                         newDisk,
		"a log that cannot be opened":        unreadableLog,
		"an old copy with a clean marker":    oldCopy,
		"a machine that restarted":           restartedMachine,
		"damage in a sealed segment":         sealedDamage,
		"damage in a follower":               sealedDamageInAFollower,
		"a bit that flips under the leader":  func(s *scenario) { damageUnderLeader(s, flipLastByte) },
		"a file cut under the leader":        func(s *scenario) { damageUnderLeader(s, dropLastByte) },
		"damage in a lone leader's tail":     damagedTail,
		"a full disk under the leader":       func(s *scenario) { badDiskUnderLeader(s, s.Node(0).FillDisk) },
		"failing syncs under the leader":     func(s *scenario) { badDiskUnderLeader(s, s.Node(0).FailSyncs) },
	}
	if testing.Short() {
		cases = map[string]func(*scenario){"a flipped bit": flippedBit, "damage in a sealed segment": sealedDamage}
	}
	runScenarios(t, cases, func(t *testing.T) *scenario {
		config := oneController(t, "broker.session.timeout.ms=4000", "auto.leader.rebalance.enable=false")
		config.FaultyDisks = true
		s := &scenario{Cluster: clustertest.Start(t, config), t: t}
		s.CreateTopic(ledger, [][]int32{{0, 1, 2}}, "min.insync.replicas=2", "flush.messages=1")
		s.writeMany(20)
		return s
	})
}

// writeMany writes through node 0.
func (s *scenario) writeMany(count int) {
	for range count {
		s.write(0, fmt.Sprint("record ", len(s.log)))
	}
}

func (s *scenario) brokers() []*clustertest.Node {
	return []*clustertest.Node{s.Node(0), s.Node(1), s.Node(2)}
}

func (s *scenario) segment(id int32) string { return s.Node(id).Segments(ledger, 0)[0] }

// stopInTurn leaves the last of the brokers alone in the ISR.
func (s *scenario) stopInTurn(ids ...int32) {
	for _, id := range ids {
		s.Node(id).Stop()
	}
}

// requireNothingLost waits for all three to be in sync, and to hold all that was acknowledged.
func (s *scenario) requireNothingLost() {
	s.t.Helper()
	s.Await(func() error {
		states, err := s.Node(9).States(ledger)
		if err != nil || states[0].Leader < 0 || len(states[0].ISR) < 3 {
			return errors.Join(fmt.Errorf("the partition is %v", states), err)
		}
		values, err := s.Node(states[0].Leader).Read(ledger)
		if !slices.Equal(values, s.log) {
			return errors.Join(fmt.Errorf("%d of %d records can be read", len(values), len(s.log)), err)
		}
		for _, n := range s.brokers() {
			if !slices.Equal(n.Stored(ledger, 0), s.Node(0).Stored(ledger, 0)) {
				return fmt.Errorf("the logs of 0 and %d differ", n.ID)
			}
		}
		return nil
	})
}

func (s *scenario) requireWaitingFor(ids ...int32) {
	s.t.Helper()
	controller := s.Node(9)
	s.awaitLog(9, fmt.Sprintf(`waits for replicas that may hold more" partition=ledger-0 brokers=%s`, logged(ids)))
	for _, id := range ids {
		waiting, err := controller.Metric(fmt.Sprintf(`sluice_partitions_waiting{broker="%d"}`, id))
		require.NoError(s.t, err)
		assert.InDelta(s.t, 1, waiting, 0)
	}
	states, err := controller.States(ledger)
	require.NoError(s.t, err)
	require.EqualValues(s.t, -1, states[0].Leader)
}

func logged(ids []int32) string {
	if len(ids) == 1 {
		return fmt.Sprint(ids)
	}
	return fmt.Sprintf("%q", fmt.Sprint(ids))
}

func (s *scenario) awaitLog(id int32, text string) {
	s.t.Helper()
	s.Await(func() error {
		if !strings.Contains(s.Node(id).Log(), text) {
			return fmt.Errorf("node %d has not logged %s", id, text)
		}
		return nil
	})
}

func bytesAside(t *testing.T, dir string) (total int64) {
	paths, err := filepath.Glob(filepath.Join(dir, "aside", "*", "*.log"))
	require.NoError(t, err)
	for _, path := range paths {
		info, err := os.Stat(path)
		require.NoError(t, err)
		total += info.Size()
	}
	return total
}

func flippedBit(s *scenario) {
	clustertest.Kill(s.brokers()...)
	whole := len(s.Node(0).Stored(ledger, 0))
	s.Node(0).FlipBit(s.segment(0), 8*200)
	s.restart(0)
	s.requireWaitingFor(1, 2)
	assert.EqualValues(s.t, whole, int64(len(s.Node(0).Stored(ledger, 0)))+bytesAside(s.t, s.Node(0).Dir), "what is cut is kept")
	s.restart(1, 2)
	s.requireNothingLost()
}

// No checksum covers the epoch, and the log is cut after the batch that now claims the latest.
func flippedEpoch(s *scenario) {
	clustertest.Kill(s.brokers()...)
	const lowestEpochBit = 8 * 15
	s.Node(0).FlipBit(s.segment(0), lowestEpochBit+2)
	s.restart(0, 1, 2)
	s.requireNothingLost()
}

func emptiedSegment(s *scenario) {
	s.stopInTurn(1, 2)
	clustertest.Kill(s.Node(0))
	require.NoError(s.t, os.Truncate(s.segment(0), 0))
	s.restart(0, 1, 2)
	s.requireNothingLost()
}

// With no saved high watermark and no new boot, nothing tells broker 0 that its log is short. Broker 1 must object.
func emptiedSegmentGoesFirst(s *scenario) {
	s.stopInTurn(1, 2)
	clustertest.Kill(s.Node(0))
	require.NoError(s.t, os.Truncate(s.segment(0), 0))
	require.NoError(s.t, os.RemoveAll(filepath.Join(s.Node(0).Dir, "high-watermarks.json")))
	s.restart(0)
	s.AwaitState(ledger, 0, 0)
	s.restart(1)
	s.awaitLog(1, "keeping the committed records")
	s.requireWaitingFor(2)
	s.restart(2)
	s.requireNothingLost()
}

// The log looks as if retention had shortened it, and followers delete what their leader has.
func lostFirstSegment(s *scenario) {
	require.NoError(s.t, s.Node(0).SetConfig(ledger, "segment.ms", "1"))
	for len(s.Node(0).Segments(ledger, 0)) < 2 {
		s.writeMany(1)
	}
	s.stopInTurn(1, 2, 0)
	whole := s.Node(0).Stored(ledger, 0)
	require.NoError(s.t, os.Remove(s.segment(0)))
	s.restart(0, 1, 2)
	s.AwaitInSync(ledger, 3)
	for _, n := range s.brokers() {
		assert.Len(s.t, n.Stored(ledger, 0), len(whole), "node %d", n.ID)
	}
}

func newDisk(s *scenario) {
	s.stopInTurn(0, 1, 2)
	s.restart(0, 1)
	s.AwaitInSync(ledger, 2)
	s.Node(2).EmptyDir()
	s.restart(2)
	s.requireNothingLost()
}

func unreadableLog(s *scenario) {
	s.stopInTurn(1, 2, 0)
	require.NoError(s.t, os.WriteFile(filepath.Join(filepath.Dir(s.segment(0)), "checkpoint.json"), []byte("noise"), 0o644))
	s.restart(0)
	s.requireWaitingFor(0, 1, 2)
	s.restart(1, 2)
	s.requireNothingLost()
	assert.Positive(s.t, bytesAside(s.t, s.Node(0).Dir))
}

func oldCopy(s *scenario) {
	s.Node(2).Stop()
	restore := s.Node(2).Backup()
	s.restart(2)
	s.AwaitInSync(ledger, 3)
	s.writeMany(5)
	s.stopInTurn(0, 1, 2)
	restore()
	s.restart(2)
	s.requireWaitingFor(0, 1)
	s.restart(1)
	s.AwaitState(ledger, 1, 1, 2)
	s.restart(0)
	s.requireNothingLost()
}

func restartedMachine(s *scenario) {
	require.NoError(s.t, s.Node(0).SetConfig(ledger, "flush.messages", "1000000"))
	s.writeMany(5)
	clustertest.Kill(s.brokers()...)
	clustertest.LosePower(clustertest.DropAll, s.Node(0))
	s.restart(0)
	s.requireWaitingFor(1, 2)
	s.restart(1)
	s.AwaitInSync(ledger, 2)
	s.restart(2)
	s.requireNothingLost()
}

// Nobody reads a follower's log, and a start trusts the seal.
func sealedDamageInAFollower(s *scenario) {
	s.Node(1).Stop()
	s.Node(1).FlipBit(s.segment(1), 8*200)
	s.restart(1)
	s.awaitLog(1, "repairing a log from its leader")
	s.requireNothingLost()
}

// With no scrub, it is a consumer's read that finds the damage.
func sealedDamage(s *scenario) {
	s.Node(0).Stop()
	s.Node(0).Flags = append(s.Node(0).Flags, "--override", "log.scrub.bytes.per.second=0")
	s.Node(0).FlipBit(s.segment(0), 8*200)
	s.restart(0)
	s.AwaitInSync(ledger, 3)
	require.NoError(s.t, s.Node(0).ElectPreferred(clustertest.Control, ledger))
	s.AwaitState(ledger, 0, 0, 1, 2)
	_, _ = s.Node(0).Read(ledger) // it gets the batches before the damage
	s.awaitLog(0, "repairing a log from its leader")
	s.requireNothingLost()
	assert.Positive(s.t, bytesAside(s.t, s.Node(0).Dir))
}

func flipLastByte(data []byte) []byte {
	data[len(data)-1] ^= 1
	return data
}

func dropLastByte(data []byte) []byte { return data[:len(data)-1] }

// The leader wrote these bytes itself, and sends them without looking.
func damageUnderLeader(s *scenario, spoil func([]byte) []byte) {
	data, err := os.ReadFile(s.segment(0))
	require.NoError(s.t, err)
	require.NoError(s.t, os.WriteFile(s.segment(0), spoil(data), 0o644))
	s.Await(func() error {
		_, _ = clustertest.Call[*kmsg.FetchResponse](s.Node(0), clustertest.Data, &kmsg.FetchRequest{
			Version: 4, ReplicaID: -1, MaxBytes: 1 << 20,
			Topics: []kmsg.FetchRequestTopic{{Topic: ledger, Partitions: []kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: 1 << 20}}}},
		})
		if !strings.Contains(s.Node(0).Log(), "repairing a log from its leader") {
			return errors.New("node 0 has not given way")
		}
		return nil
	})
	s.requireNothingLost()
}

// A follower joins the ISR only once it has all that the leader was elected with, and none can copy that.
func damagedTail(s *scenario) {
	s.stopInTurn(2, 1)
	require.NoError(s.t, s.Node(0).Write(ledger, clustertest.AcksLeader, "never committed"))
	s.Node(0).Stop()
	s.Node(0).FlipBit(s.segment(0), 8*int64(len(s.Node(0).Stored(ledger, 0))-1))
	s.Node(0).Flags = append(s.Node(0).Flags, "--override", "log.scrub.bytes.per.second=0") // so that it is elected
	s.restart(0)
	s.AwaitState(ledger, 0, 0)
	s.restart(1, 2)
	s.requireNothingLost()
	assert.Positive(s.t, bytesAside(s.t, s.Node(0).Dir))
}

func badDiskUnderLeader(s *scenario, spoil func() (heal func())) {
	heal := spoil()
	const doubtful = "sent to a leader with a bad disk"
	require.Error(s.t, s.Node(0).Write(ledger, clustertest.AcksAll, doubtful))
	s.Await(func() error {
		err := s.Node(1).Write(ledger, clustertest.AcksAll, "taken by the next")
		require.NotErrorIs(s.t, err, kerr.NotEnoughReplicas)
		return err
	})
	values, err := s.Node(1).Read(ledger)
	require.NoError(s.t, err)
	require.Equal(s.t, append(s.log, "taken by the next"), slices.DeleteFunc(slices.Clone(values), func(v string) bool { return v == doubtful }))
	s.log = values
	heal()
	s.requireNothingLost()
}

func TestClusterGoesByOneMinISR(t *testing.T) {
	t.Parallel()
	cluster := clustertest.New(t, oneController(t))
	cluster.Node(2).Flags = append(cluster.Node(2).Flags, "--override", "min.insync.replicas=2")
	s := &scenario{Cluster: cluster, t: t}
	s.restart(9, 0, 1, 2)
	s.CreateTopic(ledger, [][]int32{{0, 1}})
	s.write(0, "on both")
	configs, err := kadm.NewClient(connect(t, s.Node(0).Advertised)).DescribeTopicConfigs(patience(t), ledger)
	require.NoError(t, err)
	assert.Equal(t, "2", valuesOf(configs[0].Configs)["min.insync.replicas"])
	s.Node(1).Stop()
	s.AwaitState(ledger, 0, 0)
	s.requireTooFewReplicas(0)
}
