package recordapi

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/protocol/records"
)

// write produces to partition 0 with acks=all, and returns the offset.
func (f *fixture) write(to *metadata.Topic, b records.Batch) int64 {
	f.t.Helper()
	got := f.produce(f.t, produceRequest(9, to, b))[0]
	requireCode(f.t, nil, got.ErrorCode)
	return got.BaseOffset
}

func (f *fixture) segment(of *metadata.Topic) []byte {
	data, err := os.ReadFile(filepath.Join(f.logPath(of), "00000000000000000000.log"))
	require.NoError(f.t, err)
	return data
}

func (f *fixture) awaitHighWatermark(of *metadata.Topic, want int64) {
	p := f.partition(of, 0)
	require.Eventually(f.t, func() bool { return p.HighWatermark() == want }, patience, glance)
}

func TestFollowersCopyEveryPartitionWithoutWaitingOutAFetch(t *testing.T) {
	c := newCluster(t)
	c.fetchWait = time.Minute // longer than a client waits
	b := c.startAll(3)
	for _, partitions := range []int{1, 1, 121} { // each joins a fetcher that is waiting; the last needs a second
		topic := c.create(fmt.Sprint("topic", c.current().Version), nil, slices.Repeat([][]int32{{0, 1, 2}}, partitions)...)
		batches := make([]records.Batch, partitions)
		for i := range batches {
			batches[i] = batchtest.Plain(t, 0, "a", "b")
		}
		for i, got := range b[0].produce(t, produceRequest(13, topic, batches...)) {
			requireCode(t, nil, got.ErrorCode)
			require.EqualValues(t, 2, b[2].log(topic, int32(i)).Bounds().End)
		}
		assert.Equal(t, b[0].segment(topic), b[1].segment(topic))
		b[1].awaitHighWatermark(topic, 2)

		requireCode(t, kerr.NotLeaderForPartition, b[1].produce(t, produceRequest(9, topic, batches[0]))[0].ErrorCode)
		requireCode(t, kerr.NotLeaderForPartition, b[1].fetch(t, fetchRequest(12, topic, 0))[0].ErrorCode)
		c.do(&metadata.Command{DeleteTopics: [][16]byte{c.create("passing", nil, []int32{0, 1}).ID}})
	}
}

func TestProducersAndEpochsSurviveFailoverAndRestart(t *testing.T) {
	c := newCluster(t)
	b := c.startAll(2)
	orders := c.create("orders", nil, []int32{0, 1})
	first, second := batchtest.Sequenced(t, 7, 0, 0, "a", "b"), batchtest.Sequenced(t, 7, 0, 2, "c")
	b[0].write(orders, first)
	b[0].stop()
	b[0].fence()
	assert.Zero(t, b[1].write(orders, first))
	assert.EqualValues(t, 2, b[1].write(orders, second))

	f := b[1].restart() // in epoch 3, as nobody led epoch 2
	assert.EqualValues(t, 2, f.write(orders, second))
	gap := batchtest.Sequenced(t, 7, 0, 4, "e")
	requireCode(t, kerr.OutOfOrderSequenceNumber, f.produce(t, produceRequest(9, orders, gap))[0].ErrorCode)
	assert.Equal(t, []string{"a", "b", "c"}, f.committed(orders))

	f.eachVersion(t, kmsg.OffsetForLeaderEpoch, 2, func(t *testing.T, version int16) {
		ask := func(current, epoch int32) kmsg.OffsetForLeaderEpochResponseTopicPartition {
			resp, err := (&kmsg.OffsetForLeaderEpochRequest{Version: version, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
				Topic: "orders", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: current, LeaderEpoch: epoch}},
			}}}).RequestWith(t.Context(), f.server)
			require.NoError(t, err)
			return resp.Topics[0].Partitions[0]
		}
		for epoch, want := range map[int32][2]int64{-1: {-1, -1}, 0: {0, 2}, 1: {1, 3}, 2: {1, 3}, 3: {3, 3}, 4: {-1, -1}} {
			got := ask(3, epoch)
			assert.Equal(t, want, [2]int64{int64(got.LeaderEpoch), got.EndOffset}, "epoch %d", epoch)
		}
		requireCode(t, kerr.FencedLeaderEpoch, ask(2, 0).ErrorCode)
		requireCode(t, kerr.UnknownLeaderEpoch, ask(4, 0).ErrorCode)
	})
}

func TestADeposedLeaderCutsWhatItAloneHeld(t *testing.T) {
	c := newCluster(t)
	b := c.startAll(2)
	orders := c.create("orders", nil, []int32{0, 1})
	b[0].write(orders, batchtest.Plain(t, 0, "both"))
	b[0].cutOff.Store(true)
	b[0].fence()
	await := b[0].startProduce(orders, batchtest.Plain(t, 0, "lost", "lost"))
	b[1].write(orders, batchtest.Plain(t, 0, "kept"))

	b[0].reconnect()
	requireCode(t, kerr.NotLeaderForPartition, await().ErrorCode)
	c.do(&metadata.Command{Unfence: &metadata.BrokerRef{ID: 0, Epoch: b[0].epoch}})
	c.awaitISR(orders, 0, 1)
	assert.Equal(t, b[1].segment(orders), b[0].segment(orders))
	assert.Equal(t, []string{"both", "kept"}, batchtest.Values(t, b[0].segment(orders)))
}

// Each broker leads every other epoch and never sees the other's records, so one round is not enough (KIP-279).
func TestLogsConvergeAfterUncleanElections(t *testing.T) {
	c := newCluster(t)
	b := c.startAll(2)
	orders := c.create("orders", map[string]string{"unclean.leader.election.enable": "true"}, []int32{0, 1})
	b[0].write(orders, batchtest.Plain(t, 0, "both"))
	b[1].stop()
	b[1].fence()
	for turn := range int32(4) {
		leader, next := b[turn%2], b[1-turn%2]
		leader.write(orders, batchtest.Plain(t, 0, fmt.Sprint(turn)))
		leader.stop()
		leader.fence()
		b[next.id] = c.start(next.id, next.path)
	}
	b[1] = c.start(1, b[1].path)
	c.awaitISR(orders, 0, 1)
	assert.Equal(t, b[0].segment(orders), b[1].segment(orders))
	assert.Equal(t, []string{"both", "0", "2"}, b[0].committed(orders))
}

func TestARestartedLeaderKeepsItsHighWatermarkAndSaysWhenItMayTrail(t *testing.T) {
	f := newFixture(t)
	one := f.newPuppet(1)
	orders := f.create("orders", map[string]string{"min.insync.replicas": "2"}, []int32{0, 1})
	f.fill(t, orders, 0, 0, "committed")
	f.fill(t, orders, 0, 0, "in doubt")
	one.fetch(orders, 1)
	one.fence()

	f = f.restart()
	assert.Equal(t, []string{"committed"}, f.committed(orders))
	requireCode(t, kerr.OffsetNotAvailable, f.listOffsets(t, 5, orders, latest)[0].ErrorCode)
	requireCode(t, kerr.LeaderNotAvailable, f.listOffsets(t, 4, orders, latest)[0].ErrorCode)
	requireCode(t, nil, f.listOffsets(t, 5, orders, earliest)[0].ErrorCode)
}

func TestDeletedTopicsLeaveNoRecordsEvenOnABrokerThatWasDown(t *testing.T) {
	c := newCluster(t)
	b := c.startAll(2)
	old := c.create("orders", nil, []int32{0, 1})
	b[0].write(old, batchtest.Plain(t, 0, "old"))
	b[1].stop()
	b[1].fence()
	c.do(&metadata.Command{DeleteTopics: [][16]byte{old.ID}})
	orders := c.create("orders", nil, []int32{0, 1})
	assert.Zero(t, b[0].write(orders, batchtest.Plain(t, 0, "new")))

	b[1] = c.start(1, b[1].path)
	c.awaitISR(orders, 0, 1)
	for _, f := range b {
		assert.Equal(t, []string{"new"}, batchtest.Values(t, f.segment(orders)))
		assert.NoDirExists(t, f.logPath(old))
		require.Eventually(t, func() bool {
			left, err := os.ReadDir(filepath.Join(f.path, "trash"))
			return err == nil && len(left) == 0
		}, patience, glance)
	}
}

func TestFlushMessagesSyncsEveryReplicaBeforeTheAcknowledgement(t *testing.T) {
	c := newCluster(t)
	b := c.startAll(2)
	orders := c.create("orders", nil, []int32{0, 1})
	b[0].write(orders, batchtest.Plain(t, 0, "a"))
	assert.Zero(t, b[0].log(orders, 0).Synced())

	c.configure(orders, "flush.messages", "1")
	var group errgroup.Group
	for range 8 {
		conn, req := b[0].server.Dial(), produceRequest(9, orders, batchtest.Plain(t, 0, "b"))
		group.Go(func() error {
			resp, err := req.RequestWith(t.Context(), conn)
			if err != nil {
				return err
			}
			got := resp.Topics[0].Partitions[0]
			for _, f := range b {
				assert.Greater(t, f.log(orders, 0).Synced(), got.BaseOffset)
			}
			return kerr.ErrorForCode(got.ErrorCode)
		})
	}
	require.NoError(t, group.Wait())
}

func TestAFollowerWithAFailingDiskLeavesTheISRAndReturns(t *testing.T) {
	c := newCluster(t)
	c.maxLag = 200 * time.Millisecond
	b := c.startAll(2)
	orders := c.create("orders", nil, []int32{0, 1})
	obstacle := filepath.Dir(b[1].logPath(orders))
	require.NoError(t, os.WriteFile(obstacle, nil, 0o644))
	b[0].write(orders, batchtest.Plain(t, 0, "a"))
	c.awaitISR(orders, 0)

	require.NoError(t, os.Remove(obstacle))
	c.awaitISR(orders, 0, 1)
	assert.Equal(t, b[0].segment(orders), b[1].segment(orders))
}

func TestFollowersHaveNoQuota(t *testing.T) {
	c := newCluster(t)
	c.plane.Quotas = []handlers.Quota{{ClientID: handlers.Each, BytesOut: 10 << 10}}
	b := c.startAll(2)
	orders := c.create("orders", nil, []int32{0, 1})
	for range 8 { // more than ten minutes' worth
		b[0].write(orders, batchtest.Plain(t, 0, strings.Repeat("x", 1_000_000)))
	}
	assert.EqualValues(t, 8, b[1].log(orders, 0).Bounds().End)
}

// The follower starts only once all the writes wait for it, which they could not if they kept their frames.
func TestWaitingWritesOfFourTimesTheByteBudgetDoNotKeepOutTheFollower(t *testing.T) {
	const budget, connections, inFlight, each = 4 << 20, 16, 4, 256 << 10
	c := newCluster(t)
	c.maxLag = 2 * patience // half of it may pass before the follower starts
	c.plane.Limits.BudgetBytes, c.plane.Limits.MaxRequestBytes = budget, 1<<20
	b := c.startAll(2)
	b[1].cutOff.Store(true)
	orders := c.create("orders", nil, []int32{0, 1})
	req := produceRequest(8, orders, batchtest.Plain(t, 0, strings.Repeat("x", each)))
	frames := slices.Repeat(new(kmsg.RequestFormatter).AppendRequest(nil, req, 0), inFlight)

	var group errgroup.Group
	for range connections {
		conn, err := net.Dial("tcp", b[0].server.Bootstrap())
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, conn.SetDeadline(time.Now().Add(3*patience)))
		group.Go(func() error { return writeAndCheckReplies(conn, frames, inFlight) })
	}
	log := b[0].log(orders, 0)
	require.Eventually(t, func() bool { return log.Bounds().End == 4*budget/each }, patience, glance)
	b[1].reconnect()
	require.NoError(t, group.Wait())
	assert.Zero(t, b[0].proposals.Load(), "the ISR did not shrink")
}

func writeAndCheckReplies(conn net.Conn, frames []byte, replies int) error {
	if _, err := conn.Write(frames); err != nil {
		return err
	}
	for range replies {
		var size int32
		if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
			return err
		}
		frame, resp := make([]byte, size), kmsg.ProduceResponse{Version: 8}
		if _, err := io.ReadFull(conn, frame); err != nil {
			return err
		}
		if err := resp.ReadFrom(frame[4:]); err != nil { // after the correlation id
			return err
		}
		if err := kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode); err != nil {
			return err
		}
	}
	return nil
}
