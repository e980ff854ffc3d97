package recordapi

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/storage/commitlog"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/internal/seeded"
	"github.com/sluice/sluice/protocol/records"
)

func deleteRequest(version int16, from *metadata.Topic, offset int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{Version: version, TimeoutMillis: 60_000, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: from.Name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}},
	}}
}

func (f *fixture) deleteRecords(req *kmsg.DeleteRecordsRequest) kmsg.DeleteRecordsResponseTopicPartition {
	resp, err := req.RequestWith(context.Background(), f.server)
	require.NoError(f.t, err)
	return resp.Topics[0].Partitions[0]
}

func (f *fixture) awaitBounds(of *metadata.Topic, start, end int64) {
	f.t.Helper()
	require.EventuallyWithT(f.t, func(t *assert.CollectT) {
		assert.Equal(t, commitlog.Bounds{Start: start, End: end}, f.log(of, 0).Bounds())
	}, patience, glance)
}

// everything returns "offset:value" for each committed record of partition 0.
func (f *fixture) everything(of *metadata.Topic) (found []string) {
	for next := f.listOffsets(f.t, 7, of, earliest)[0].Offset; next < f.partition(of, 0).HighWatermark(); {
		got := f.fetch(f.t, fetchRequest(12, of, next))[0]
		requireCode(f.t, nil, got.ErrorCode)
		for _, r := range batchtest.Decode(f.t, got.RecordBatches) {
			if r.Offset >= next {
				found = append(found, fmt.Sprintf("%d:%s", r.Offset, r.Value))
			}
		}
		for b := range records.Batches(got.RecordBatches) {
			next = b.LastOffset() + 1
		}
	}
	return found
}

func TestDeleteRecords(t *testing.T) {
	c := newCluster(t)
	c.fetchWait = time.Minute // the follower must be woken
	b := c.startAll(2)
	b[0].eachVersion(t, kmsg.DeleteRecords, 0, func(t *testing.T, version int16) {
		orders := c.create(fmt.Sprint("orders", version), nil, []int32{0, 1})
		b[0].write(orders, batchtest.Plain(t, 10, "a", "b", "c"))
		for _, step := range []struct {
			offset, lowWatermark int64
			refusal              *kerr.Error
		}{{0, 0, nil}, {2, 2, nil}, {1, 2, nil}, {4, -1, kerr.OffsetOutOfRange}, {-2, -1, kerr.OffsetOutOfRange}} {
			got := b[0].deleteRecords(deleteRequest(version, orders, step.offset))
			requireCode(t, step.refusal, got.ErrorCode)
			assert.Equal(t, step.lowWatermark, got.LowWatermark)
		}
		assert.EqualValues(t, 2, b[1].log(orders, 0).Bounds().Start)
		assert.Equal(t, []string{"2:c"}, b[0].everything(orders))
		assert.EqualValues(t, 2, b[0].listOffsets(t, 7, orders, 0)[0].Offset)
		requireCode(t, kerr.OffsetOutOfRange, b[0].fetch(t, fetchRequest(12, orders, 1))[0].ErrorCode)
		assert.EqualValues(t, 3, b[0].deleteRecords(deleteRequest(version, orders, -1)).LowWatermark)
		requireCode(t, kerr.NotLeaderForPartition, b[1].deleteRecords(deleteRequest(version, orders, 0)).ErrorCode)
	})
	for refusal, topic := range map[*kerr.Error]*metadata.Topic{
		kerr.UnknownTopicOrPartition: strangerTopic,
		kerr.PolicyViolation:         c.create("table", map[string]string{"cleanup.policy": "compact"}, []int32{0}),
		kerr.InvalidTopicException:   c.create(offsetsTopic, nil, []int32{0}),
	} {
		requireCode(t, refusal, b[0].deleteRecords(deleteRequest(2, topic, 0)).ErrorCode)
	}
}

func TestADeletionWaitsForTheISRAndOneThatMissedItStaysOut(t *testing.T) {
	f := newFixture(t)
	one := f.newPuppet(1)
	orders := f.create("orders", nil, []int32{0, 1})
	f.fill(t, orders, 0, 0, "a")
	one.fetch(orders, 1)
	hasty := deleteRequest(2, orders, 1)
	hasty.TimeoutMillis = 20
	requireCode(t, kerr.RequestTimedOut, f.deleteRecords(hasty).ErrorCode)
	one.fence()
	assert.EqualValues(t, 1, f.deleteRecords(deleteRequest(2, orders, 1)).LowWatermark)

	f.do(&metadata.Command{Unfence: &one.BrokerRef})
	req := one.request(orders, 1)
	assert.EqualValues(t, 1, f.fetch(t, req)[0].LogStartOffset)
	assert.Zero(t, f.proposals.Load())
	req.Topics[0].Partitions[0].LogStartOffset = 1
	f.fetch(t, req)
	f.awaitISR(orders, 0, 1)
}

func TestAFollowerBehindTheLeadersStartRestartsThere(t *testing.T) {
	for start, want := range map[int64][]string{2: {"2:c", "3:d"}, 3: {"3:d"}, 4: nil} {
		c := newCluster(t)
		b := c.startAll(2)
		orders := c.create("orders", nil, []int32{0, 1})
		b[0].write(orders, batchtest.Plain(t, 0, "a"))
		b[1].stop()
		b[1].fence()
		b[0].write(orders, batchtest.Plain(t, 0, "b", "c"))
		b[0].write(orders, batchtest.Plain(t, 0, "d"))
		requireCode(t, nil, b[0].deleteRecords(deleteRequest(2, orders, start)).ErrorCode)

		b[1] = c.start(1, b[1].path)
		c.awaitISR(orders, 0, 1)
		b[0].stop()
		b[0].fence()
		assert.Equal(t, want, b[1].restart().everything(orders))
	}
}

// After a restart such a log knows no epoch, so neither side can check the other's.
func TestReplicasThatRetentionHasEmptiedCarryOn(t *testing.T) {
	c := newCluster(t)
	c.cleanEvery = glance
	b := c.startAll(2)
	orders := c.create("orders", nil, []int32{0, 1})
	b[0].write(orders, batchtest.Plain(t, 0, "from 1970"))
	for _, f := range b {
		f.awaitBounds(orders, 1, 1)
		require.Eventually(t, func() bool { return f.log(orders, 0).Size() == 0 }, patience, glance)
	}
	for i := range b {
		b[i] = b[i].restart()
		c.awaitISR(orders, 0, 1)
	}
	assert.EqualValues(t, 1, b[0].write(orders, batchtest.Plain(t, time.Now().UnixMilli(), "new")))
	b[1].awaitBounds(orders, 1, 2)
}

func TestAFollowerThatStartsPastAnUncleanLeadersEndCopiesItAgain(t *testing.T) {
	c := newCluster(t)
	b := c.startAll(2)
	orders := c.create("orders", map[string]string{"unclean.leader.election.enable": "true"}, []int32{0, 1})
	b[0].write(orders, batchtest.Plain(t, 0, "both"))
	b[1].stop()
	b[1].fence()
	b[0].write(orders, batchtest.Plain(t, 0, "lost", "lost"))
	b[0].deleteRecords(deleteRequest(2, orders, 3))
	b[0].stop()
	b[0].fence()

	b[1], b[0] = c.start(1, b[1].path), c.start(0, b[0].path)
	c.awaitISR(orders, 0, 1)
	b[0].awaitBounds(orders, 0, 1)
	assert.Equal(t, b[1].segment(orders), b[0].segment(orders))
}

func TestANewReplicaCopiesACompactedLog(t *testing.T) {
	c := newCluster(t)
	c.cleanEvery = glance
	b := c.startAll(2)
	b[1].stop()
	b[1].fence()
	table := c.create("table", map[string]string{
		"cleanup.policy": "compact", "segment.ms": "15", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0",
	}, []int32{0, 1})
	requireCode(t, kerr.InvalidRecord, b[0].produce(t, produceRequest(9, table, batchtest.Plain(t, 0, "no key")))[0].ErrorCode)
	var last records.Batch
	for i, r := range []kmsg.Record{
		{Key: []byte("a"), Value: []byte("old")}, {Key: []byte("b"), Value: []byte("old")}, {Key: []byte("c"), Value: []byte("old")},
		{Key: []byte("a"), Value: []byte("new")}, {Key: []byte("b")}, {Key: []byte("c"), Value: []byte("new")}, {Key: []byte("d"), Value: []byte("active")},
	} {
		r.TimestampDelta64 = int64(10 * i)
		sent := batchtest.New(t, records.Gzip, []kmsg.Record{r})
		if i < 3 { // all that this producer wrote is replaced
			sent.ProducerID, sent.ProducerEpoch, sent.FirstSequence = 7, 0, int32(i)
			last = batchtest.Encode(sent)
		}
		b[0].write(table, batchtest.Encode(sent))
	}
	want := []string{"3:new", "5:new", "6:active"}
	require.Eventually(t, func() bool { return slices.Equal(want, b[0].everything(table)) }, patience, glance)

	b[1] = c.start(1, b[1].path)
	c.awaitISR(table, 0, 1)
	b[0].stop()
	b[0].fence()
	f := b[1].restart()
	assert.Equal(t, want, f.everything(table))
	assert.EqualValues(t, 2, f.write(table, last), "the producer is still known")
}

func TestADamagedBatchIsRefusedAndCanBeDeleted(t *testing.T) {
	f := newFixture(t)
	orders := f.newTopic(1)
	for range 3 {
		f.fill(t, orders, 0, 0, fmt.Sprintf("%5000s", "value"))
	}
	f.stop()
	f.fence()
	data := f.segment(orders)
	data[len(data)/2]++
	require.NoError(t, os.WriteFile(filepath.Join(f.logPath(orders), "00000000000000000000.log"), data, 0o644))

	f = f.start(f.id, f.path)
	assert.Equal(t, data[:len(data)/3], f.fetch(t, fetchRequest(12, orders, 0))[0].RecordBatches)
	requireCode(t, kerr.CorruptMessage, f.fetch(t, fetchRequest(12, orders, 1))[0].ErrorCode)
	f.deleteRecords(deleteRequest(2, orders, 2))
	assert.Len(t, f.everything(orders), 1)
}

func TestTheLargestTimestampIsACommittedOne(t *testing.T) {
	f := newFixture(t)
	one := f.newPuppet(1)
	orders := f.create("orders", nil, []int32{0, 1})
	f.fill(t, orders, 0, 10, "committed")
	f.fill(t, orders, 0, 20, "not yet")
	one.fetch(orders, 1)
	assert.EqualValues(t, 10, f.listOffsets(t, 7, orders, largestTimestamp)[0].Timestamp)
}

func TestManyPartitionsNeedFewDescriptors(t *testing.T) {
	partitions := 600
	if os.Getenv("SLUICE_FULL") != "" {
		partitions = 10_000
	}
	var usual unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &usual))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 400, Max: usual.Max}))
	t.Cleanup(func() { assert.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &usual)) })
	c := newCluster(t)
	c.openSegments = 100
	f := c.start(0, seeded.QuickDir(t))
	wide := f.create("wide", map[string]string{"flush.messages": "1"}, slices.Repeat([][]int32{{0}}, partitions)...)
	for _, got := range f.produce(t, produceRequest(9, wide, slices.Repeat([]records.Batch{batchtest.Plain(t, 0, "x")}, partitions)...)) {
		requireCode(t, nil, got.ErrorCode)
	}

	f = f.restart()
	for _, got := range f.fetch(t, fetchRequest(12, wide, make([]int64, partitions)...)) {
		require.Equal(t, []string{"x"}, batchtest.Values(t, got.RecordBatches), "one fetch serves them all")
	}
}
