package recordapi

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/internal/seeded"
	"github.com/sluice/sluice/protocol/records"
)

// onFetch shows each Fetch to f before it is served.
func onFetch(f func(*handlers.Call, *kmsg.FetchRequest)) []handlers.Middleware {
	return []handlers.Middleware{func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			if req, ok := c.Request().(*kmsg.FetchRequest); ok {
				f(c, req)
			}
			return next(ctx, c)
		}
	}}
}

// widePair starts two brokers, and gives the first a topic to lead.
func (c *cluster) widePair(partitions int) (leader *fixture, wide *metadata.Topic) {
	leader = c.start(0, seeded.QuickDir(c.t))
	c.start(1, seeded.QuickDir(c.t))
	return leader, c.create("wide", nil, slices.Repeat([][]int32{{0, 1}}, partitions)...)
}

// writeToAll uses acks=all.
func (f *fixture) writeToAll(to *metadata.Topic) {
	batches := slices.Repeat([]records.Batch{batchtest.Plain(f.t, 0, "x")}, len(to.Partitions))
	for _, got := range f.produce(f.t, produceRequest(13, to, batches...)) {
		requireCode(f.t, nil, got.ErrorCode)
	}
}

func TestReplicationCostsOnlyWhatChanged(t *testing.T) {
	const partitions, writes = 500, 10
	var entries, idle, largest atomic.Int64
	c := newCluster(t)
	c.fetchWait = time.Minute
	c.middleware = onFetch(func(c *handlers.Call, req *kmsg.FetchRequest) {
		if size := int64(len(c.Body())); size > largest.Load() {
			largest.Store(size)
		}
		for _, topic := range req.Topics {
			entries.Add(int64(len(topic.Partitions)))
			for _, p := range topic.Partitions {
				idle.Add(min(p.HighWatermark, 1))
			}
		}
	})
	leader, wide := c.widePair(partitions)
	leader.writeToAll(wide)
	require.Eventually(t, func() bool { return idle.Load() >= partitions }, patience, glance, "each has heard of its high watermark")

	entries.Store(0)
	for range writes {
		leader.write(wide, batchtest.Plain(t, 0, "y"))
	}
	leader.write(c.create("late", nil, []int32{0, 1}), batchtest.Plain(t, 0, "z"))
	assert.Less(t, entries.Load(), int64(partitions/parallelFetchers))
	assert.Less(t, largest.Load(), int64(8<<10))
}

func TestAFollowerNeedsNoSession(t *testing.T) {
	var fetches atomic.Int32
	for name, spoil := range map[string]func(*kmsg.FetchRequest){
		"the leader makes none": func(req *kmsg.FetchRequest) { req.SessionEpoch = -1 },
		"the leader loses some": func(req *kmsg.FetchRequest) {
			if fetches.Add(1)%10 == 0 {
				req.SessionID++
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.middleware = onFetch(func(_ *handlers.Call, req *kmsg.FetchRequest) { spoil(req) })
			leader, wide := c.widePair(70)
			for range 10 {
				leader.writeToAll(wide)
			}
		})
	}
}

// resume sends the next request of a follower's session, which names nothing.
func (p puppet) resume(id, epoch int32) *kmsg.FetchResponse {
	req := p.request(strangerTopic, 0)
	req.SessionID, req.SessionEpoch, req.Topics = id, epoch, nil
	resp, err := req.RequestWith(p.leader.t.Context(), p.leader.server)
	require.NoError(p.leader.t, err)
	requireCode(p.leader.t, nil, resp.ErrorCode)
	return resp
}

func (f *fixture) openSession(req *kmsg.FetchRequest) (id int32) {
	req.SessionEpoch, req.MaxWaitMillis = 0, 0
	resp, err := req.RequestWith(f.t.Context(), f.server)
	require.NoError(f.t, err)
	require.NotZero(f.t, resp.SessionID)
	return resp.SessionID
}

func TestAFollowerJoinsWithoutNamingThePartitionAgain(t *testing.T) {
	f := newFixture(t)
	orders, one := outOfSync(t, f)
	id := f.openSession(one.request(orders, 1)) // caught up, but fenced
	one.resume(id, 1)
	one.resume(id, 2)
	f.do(&metadata.Command{Unfence: &one.BrokerRef})
	one.resume(id, 3)
	f.awaitISR(orders, 0, 1)
}

func TestAFollowersLagCountsFromTheFirstWriteThatItLacks(t *testing.T) {
	c := newCluster(t)
	c.maxLag = 200 * time.Millisecond
	f := c.start(0, t.TempDir())
	one := f.newPuppet(1)
	orders := f.create("orders", nil, []int32{0, 1})
	one.fetch(orders, 0)
	if f.proposals.Load() > 0 {
		t.Skip("the machine was too slow for the first fetch to be in time")
	}
	time.Sleep(c.maxLag) // as a session is silent about an idle partition
	written := time.Now()
	f.fill(t, orders, 0, 0, "a")
	c.awaitISR(orders, 0)
	assert.GreaterOrEqual(t, time.Since(written), c.maxLag)
}

func TestASessionHearsOfEveryChange(t *testing.T) {
	type answer = kmsg.FetchResponseTopicPartition
	for name, tc := range map[string]struct {
		change func(*fixture, *metadata.Topic)
		heard  func(answer) bool
	}{
		"retention": {
			func(f *fixture, topic *metadata.Topic) { f.configure(topic, "retention.ms", "1") },
			func(got answer) bool { return got.LogStartOffset == 1 },
		},
		"election": {
			func(f *fixture, _ *metadata.Topic) { f.fence() },
			func(got answer) bool { return got.ErrorCode == kerr.NotLeaderForPartition.Code },
		},
		"deletion": {
			func(f *fixture, topic *metadata.Topic) { f.do(&metadata.Command{DeleteTopics: [][16]byte{topic.ID}}) },
			func(got answer) bool { return got.ErrorCode == kerr.UnknownTopicID.Code },
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.cleanEvery = 20 * time.Millisecond
			f := c.start(0, seeded.QuickDir(t))
			orders := f.newTopic(1)
			f.fill(t, orders, 0, time.Now().UnixMilli(), "a")
			req := fetchRequest(13, orders, 1)
			req.SessionID, req.Topics = f.openSession(req), nil
			next := func() bool {
				req.SessionEpoch++
				resp, err := req.RequestWith(t.Context(), f.server)
				return assert.NoError(t, err) && len(resp.Topics) == 1 && tc.heard(resp.Topics[0].Partitions[0])
			}
			require.False(t, next())
			tc.change(f, orders)
			require.Eventually(t, next, patience, glance)
		})
	}
}
