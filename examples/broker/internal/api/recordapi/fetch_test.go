package recordapi

import (
	"context"
	"fmt"
	"math"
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
	"github.com/sluice/sluice/internal/seeded"
	"github.com/sluice/sluice/protocol/records"
)

// fetchRequest reads partition n from the nth offset. It waits for a byte for
// longer than the test client will, so a wait that should not happen shows.
func fetchRequest(version int16, from *metadata.Topic, offsets ...int64) *kmsg.FetchRequest {
	asked := kmsg.FetchRequestTopic{Topic: from.Name, TopicID: from.ID}
	for i, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(i), offset, math.MaxInt32
		asked.Partitions = append(asked.Partitions, p)
	}
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.MaxWaitMillis, req.Topics = version, 1, math.MaxInt32, []kmsg.FetchRequestTopic{asked}
	return req
}

func (f *fixture) fetch(t testing.TB, req *kmsg.FetchRequest) []kmsg.FetchResponseTopicPartition {
	resp, err := req.RequestWith(t.Context(), f.server)
	require.NoError(t, err)
	require.Len(t, resp.Topics, 1)
	require.Len(t, resp.Topics[0].Partitions, len(req.Topics[0].Partitions))
	return resp.Topics[0].Partitions
}

func TestFetch(t *testing.T) {
	f := newFixture(t)
	orders := f.newTopic(3)
	f.fill(t, orders, 0, 0, "a")
	f.fill(t, orders, 0, 0, "b", "c")
	f.fill(t, orders, 0, 0, "d")
	f.eachVersion(t, kmsg.Fetch, 4, func(t *testing.T, version int16) {
		got := f.fetch(t, fetchRequest(version, orders, 2, 0, 1, 0))
		requireCode(t, nil, got[0].ErrorCode)
		assert.Equal(t, []string{"b", "c", "d"}, batchtest.Values(t, got[0].RecordBatches), "the whole batch that holds the offset")
		assert.EqualValues(t, 4, got[0].HighWatermark)
		assert.EqualValues(t, 4, got[0].LastStableOffset)
		assert.Equal(t, since[int64](version, 5, -1, 0), got[0].LogStartOffset)
		assert.EqualValues(t, -1, got[0].PreferredReadReplica)
		requireCode(t, nil, got[1].ErrorCode)
		requireCode(t, kerr.OffsetOutOfRange, got[2].ErrorCode)
		requireCode(t, kerr.UnknownTopicOrPartition, got[3].ErrorCode)
		for _, p := range got[1:] {
			assert.Equal(t, []byte{}, p.RecordBatches, "empty and not null")
		}

		got = f.fetch(t, fetchRequest(version, strangerTopic, 0))
		requireCode(t, since(version, 13, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID), got[0].ErrorCode)

		req := fetchRequest(version, orders, 0, 0)
		req.Topics[0].Partitions[0].CurrentLeaderEpoch = 1
		req.Topics[0].Partitions[1].CurrentLeaderEpoch = -2
		got = f.fetch(t, req)
		requireCode(t, since(version, 9, nil, kerr.UnknownLeaderEpoch), got[0].ErrorCode)
		assert.Zero(t, got[1].ErrorCode, "every negative epoch means none")
	})
}

func TestFetchSizeLimits(t *testing.T) {
	f := newFixture(t)
	orders := f.newTopic(3)
	for partition := range int32(2) {
		f.fill(t, orders, 1+partition, 0, "a")
		f.fill(t, orders, 1+partition, 0, "b")
	}
	size := int32(len(batchtest.Plain(t, 0, "a")))
	for _, tc := range []struct {
		total, each int32
		want        []int32
	}{
		{total: 1, each: 1 << 20, want: []int32{0, size, 0}},
		{total: 1 << 20, each: 1, want: []int32{0, size, 0}},
		{total: -1, each: -1, want: []int32{0, size, 0}},
		{total: 3 * size, each: 1 << 20, want: []int32{0, 2 * size, size}},
		{total: 1 << 20, each: size, want: []int32{0, size, size}},
	} {
		req := fetchRequest(12, orders, 0, 0, 0)
		req.MaxBytes, req.MinBytes = tc.total, math.MaxInt32
		var sizes []int32
		for i := range req.Topics[0].Partitions {
			req.Topics[0].Partitions[i].PartitionMaxBytes = tc.each
		}
		for _, p := range f.fetch(t, req) {
			sizes = append(sizes, int32(len(p.RecordBatches)))
		}
		assert.Equal(t, tc.want, sizes, "%+v", tc)
	}
}

func TestFetchRepliesAreCappedWhateverTheClientAsks(t *testing.T) {
	f := newFixture(t)
	wide := f.newTopic(2)
	req := fetchRequest(12, wide, 0, 0)
	req.Topics[0].Partitions[1].Partition = 0
	requireCode(t, kerr.InvalidRequest, f.fetch(t, req)[1].ErrorCode)

	deep := f.newTopic(1)
	for range maxFetchBytes>>20 + 1 {
		f.fill(t, deep, 0, 0, strings.Repeat("x", 1<<20))
	}
	assert.Len(t, f.fetch(t, fetchRequest(12, deep, 0))[0].RecordBatches, maxFetchBytes)
}

func TestOneFetchServesMorePartitionsThanItMayOpenFiles(t *testing.T) {
	for name, tc := range map[string]struct{ openSegments, partitions int }{
		"by the reply's limit":  {1024, 257},
		"by the broker's limit": {16, 40},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.openSegments = tc.openSegments
			f := c.start(0, seeded.QuickDir(t))
			wide := f.newTopic(tc.partitions)
			for partition := range int32(tc.partitions) {
				f.fill(t, wide, partition, 0, fmt.Sprint(partition))
			}
			answers := f.fetch(t, fetchRequest(12, wide, make([]int64, tc.partitions)...))
			require.Len(t, answers, tc.partitions)
			for partition, got := range answers {
				require.Equal(t, []string{fmt.Sprint(partition)}, batchtest.Values(t, got.RecordBatches))
			}
		})
	}
}

func TestFetchWaitsUntilItsDeadline(t *testing.T) {
	f := newFixture(t)
	orders := f.newTopic(1)
	f.fill(t, orders, 0, 0, "too little")
	req := fetchRequest(12, orders, 0)
	req.MinBytes, req.MaxWaitMillis = 1000, 50
	began := time.Now()
	got := f.fetch(t, req)
	assert.GreaterOrEqual(t, time.Since(began), 50*time.Millisecond)
	assert.Equal(t, []string{"too little"}, batchtest.Values(t, got[0].RecordBatches))
}

func TestWaitingFetchesHoldNoWorkerAndWakeAtMinBytes(t *testing.T) {
	const consumers = 32 // more than there are workers
	returned := make(chan struct{}, consumers)
	f := newFixture(t, func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			if c.Key() == kmsg.Fetch.Int16() {
				defer func() { returned <- struct{}{} }()
			}
			return next(ctx, c)
		}
	})
	orders := f.newTopic(1)
	first, second := batchtest.Plain(t, 0, "a"), batchtest.Plain(t, 0, "b")
	req := fetchRequest(12, orders, 0)
	req.MinBytes = int32(len(first) + len(second))
	var group errgroup.Group
	var replies [consumers]*kmsg.FetchResponse
	for i := range replies {
		conn := f.server.Dial()
		group.Go(func() (err error) {
			replies[i], err = req.RequestWith(t.Context(), conn)
			return err
		})
		<-returned
	}
	for _, b := range []records.Batch{first, second} {
		requireCode(t, nil, f.produce(t, produceRequest(9, orders, b))[0].ErrorCode)
	}
	require.NoError(t, group.Wait())
	for _, resp := range replies {
		assert.Equal(t, []string{"a", "b"}, batchtest.Values(t, resp.Topics[0].Partitions[0].RecordBatches))
	}
}
