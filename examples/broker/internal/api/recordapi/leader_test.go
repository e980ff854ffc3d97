package recordapi

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/protocol/records"
)

// A puppet is a registered broker whose fetches the test sends itself.
type puppet struct {
	metadata.BrokerRef
	leader *fixture
}

func (f *fixture) newPuppet(id int32) puppet {
	p := puppet{metadata.BrokerRef{ID: id, Epoch: f.register(id, "")}, f}
	f.do(&metadata.Command{Unfence: &p.BrokerRef})
	return p
}

func (p puppet) fence() { p.leader.do(&metadata.Command{Fence: []metadata.BrokerRef{p.BrokerRef}}) }

// request is from a log that was all written in epoch 0.
func (p puppet) request(from *metadata.Topic, offset int64) *kmsg.FetchRequest {
	req := fetchRequest(18, from, offset)
	req.MaxWaitMillis, req.ReplicaState.ID, req.ReplicaState.Epoch = 0, p.ID, p.Epoch
	asked := &req.Topics[0].Partitions[0]
	if asked.CurrentLeaderEpoch = 0; offset > 0 {
		asked.LastFetchedEpoch = 0
	}
	return req
}

func (p puppet) fetch(from *metadata.Topic, offset int64) kmsg.FetchResponseTopicPartition {
	return p.leader.fetch(p.leader.t, p.request(from, offset))[0]
}

// startProduce sends a batch to partition 0 with acks=all, and returns once it is in the log.
func (f *fixture) startProduce(to *metadata.Topic, b records.Batch) (await func() kmsg.ProduceResponseTopicPartition) {
	log, conn, replies := f.log(to, 0), f.server.Dial(), make(chan *kmsg.ProduceResponse, 1)
	before := log.Bounds().End
	go func() {
		resp, _ := produceRequest(9, to, b).RequestWith(context.Background(), conn)
		replies <- resp
	}()
	require.Eventually(f.t, func() bool { return log.Bounds().End > before }, patience, glance)
	return func() kmsg.ProduceResponseTopicPartition {
		resp := <-replies
		require.NotNil(f.t, resp)
		return resp.Topics[0].Partitions[0]
	}
}

// committed returns what a consumer sees of partition 0.
func (f *fixture) committed(of *metadata.Topic) []string {
	req := fetchRequest(12, of, 0)
	req.MaxWaitMillis = 0
	got := f.fetch(f.t, req)[0]
	requireCode(f.t, nil, got.ErrorCode)
	return batchtest.Values(f.t, got.RecordBatches)
}

func (f *fixture) awaitProposals(n int32) {
	require.Eventually(f.t, func() bool { return f.proposals.Load() >= n }, patience, glance)
}

func TestRecordsAreCommittedOnceTheWholeISRHasThem(t *testing.T) {
	f := newFixture(t)
	one, two := f.newPuppet(1), f.newPuppet(2)
	orders := f.create("orders", nil, []int32{0, 1, 2})
	await := f.startProduce(orders, batchtest.Plain(t, 5, "a"))
	f.fill(t, orders, 0, 6, "b")

	assert.Equal(t, []string{"a", "b"}, batchtest.Values(t, one.fetch(orders, 0).RecordBatches))
	assert.Zero(t, one.fetch(orders, 2).HighWatermark)
	assert.Empty(t, f.committed(orders))
	assert.Zero(t, f.listOffsets(t, 7, orders, latest)[0].Offset)
	assert.EqualValues(t, -1, f.listOffsets(t, 7, orders, 5)[0].Offset)

	assert.EqualValues(t, 1, two.fetch(orders, 1).HighWatermark)
	requireCode(t, nil, await().ErrorCode)
	assert.Equal(t, []string{"a"}, f.committed(orders))
	assert.EqualValues(t, 1, two.fetch(orders, 0).HighWatermark, "it never falls")

	hasty := produceRequest(9, orders, batchtest.Plain(t, 0, "c"))
	hasty.TimeoutMillis = 1
	requireCode(t, kerr.RequestTimedOut, f.produce(t, hasty)[0].ErrorCode)
}

func TestBelowMinISRNothingIsCommitted(t *testing.T) {
	f := newFixture(t)
	one := f.newPuppet(1)
	orders := f.create("orders", map[string]string{"min.insync.replicas": "2"}, []int32{0, 1})
	await := f.startProduce(orders, batchtest.Plain(t, 0, "a"))
	one.fence()
	requireCode(t, kerr.NotEnoughReplicasAfterAppend, await().ErrorCode)

	req := produceRequest(9, orders, batchtest.Plain(t, 0, "b"))
	requireCode(t, kerr.NotEnoughReplicas, f.produce(t, req)[0].ErrorCode)
	req.Acks = 1
	assert.EqualValues(t, 1, f.produce(t, req)[0].BaseOffset)
	assert.Empty(t, f.committed(orders))

	f.configure(orders, "min.insync.replicas", "1")
	assert.Equal(t, []string{"a", "b"}, f.committed(orders))
}

func TestWaitingWritesHearOfLostLeadership(t *testing.T) {
	for name, event := range map[string]func(*fixture, *metadata.Topic){
		"election": func(f *fixture, _ *metadata.Topic) { f.fence() },
		"deletion": func(f *fixture, topic *metadata.Topic) { f.do(&metadata.Command{DeleteTopics: [][16]byte{topic.ID}}) },
		"shutdown": func(f *fixture, _ *metadata.Topic) { f.stop() },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.newPuppet(1)
			orders := f.create("orders", nil, []int32{0, 1})
			await := f.startProduce(orders, batchtest.Plain(t, 0, "a"))
			event(f, orders)
			got := await()
			requireCode(t, kerr.NotLeaderForPartition, got.ErrorCode)
			assert.EqualValues(t, -1, got.BaseOffset)
		})
	}
}

func TestOnlyAFollowersOwnFetchCounts(t *testing.T) {
	f := newFixture(t)
	one, outsider := f.newPuppet(1), f.newPuppet(2)
	orders := f.create("orders", nil, []int32{0, 1})
	f.fill(t, orders, 0, 0, "a")
	one.fetch(orders, 0)

	resp, err := one.request(orders, 1).RequestWith(t.Context(), f.server.DialListener("public"))
	require.NoError(t, err)
	requireCode(t, kerr.ClusterAuthorizationFailed, resp.Topics[0].Partitions[0].ErrorCode)
	requireCode(t, kerr.NotLeaderForPartition, outsider.fetch(orders, 1).ErrorCode)
	predecessor := one
	predecessor.Epoch--
	requireCode(t, kerr.NotLeaderForPartition, predecessor.fetch(orders, 1).ErrorCode)
	old := one.request(orders, 1)
	old.Version, old.ReplicaID = 12, 1
	requireCode(t, kerr.UnsupportedVersion, f.fetch(t, old)[0].ErrorCode)
	ahead := one.fetch(orders, 2)
	assert.EqualValues(t, 1, ahead.DivergingEpoch.EndOffset)
	assert.Empty(t, ahead.RecordBatches)

	assert.Empty(t, f.committed(orders))
	assert.EqualValues(t, 1, one.fetch(orders, 1).HighWatermark)
}

func TestALaggardIsDroppedOnlyOnceTheControllerAgrees(t *testing.T) {
	c := newCluster(t)
	c.maxLag = 40 * time.Millisecond
	f := c.start(0, t.TempDir())
	f.newPuppet(1)
	orders := f.create("orders", nil, []int32{0, 1})
	f.cutOff.Store(true)
	await := f.startProduce(orders, batchtest.Plain(t, 0, "a"))
	f.awaitProposals(2)
	assert.Empty(t, f.committed(orders), "a leader that is cut off cannot commit alone")

	f.reconnect()
	requireCode(t, nil, await().ErrorCode)
	c.awaitISR(orders, 0)
}

// outOfSync returns a topic with one committed record, and a follower that is not in its ISR.
func outOfSync(t *testing.T, f *fixture) (*metadata.Topic, puppet) {
	one := f.newPuppet(1)
	one.fence()
	orders := f.create("orders", nil, []int32{0, 1})
	f.fill(t, orders, 0, 0, "a")
	return orders, one
}

func TestAFollowerJoinsOnceItIsEligibleAndCaughtUp(t *testing.T) {
	f := newFixture(t)
	orders, one := outOfSync(t, f)
	one.fetch(orders, 1) // caught up, but fenced
	f.fill(t, orders, 0, 0, "b")
	assert.Len(t, f.committed(orders), 2)
	f.do(&metadata.Command{Unfence: &one.BrokerRef})
	one.fetch(orders, 1) // eligible, but behind
	f.fill(t, orders, 0, 0, "c")
	assert.Len(t, f.committed(orders), 2, "the high watermark waits for one that is closing in")
	assert.Zero(t, f.proposals.Load())
	one.fetch(orders, 2)
	f.awaitISR(orders, 0, 1)
}

func TestAJoinerCountsWhileTheControllersAnswerIsLost(t *testing.T) {
	c := newCluster(t)
	c.maxLag = time.Millisecond // so that closing in explains nothing
	f := c.start(0, t.TempDir())
	orders, one := outOfSync(t, f)
	f.do(&metadata.Command{Unfence: &one.BrokerRef})
	f.unanswered.Store(true)
	one.fetch(orders, 1)
	f.awaitProposals(2) // the second is refused, because the first took effect
	f.awaitISR(orders, 0, 1)
	f.fill(t, orders, 0, 0, "b")
	assert.Equal(t, []string{"a"}, f.committed(orders), "the controller could elect a replica that lacks b")
}

func TestARefusedJoinerStopsCounting(t *testing.T) {
	f := newFixture(t)
	orders, one := outOfSync(t, f)
	f.do(&metadata.Command{Unfence: &one.BrokerRef})
	f.cutOff.Store(true)
	one.fetch(orders, 1)
	f.awaitProposals(1)
	one.fence()
	await := f.startProduce(orders, batchtest.Plain(t, 0, "b"))
	f.reconnect()
	requireCode(t, nil, await().ErrorCode)
	assert.EqualValues(t, 1, f.current().Topic("orders").Partitions[0].PartitionEpoch, "the unanswered attempt can no longer take effect")
}

func TestARepeatedBatchWaitsForItsOriginal(t *testing.T) {
	f := newFixture(t)
	one := f.newPuppet(1)
	orders := f.create("orders", nil, []int32{0, 1})
	req := produceRequest(9, orders, batchtest.Sequenced(t, 7, 0, 0, "a"))
	req.TimeoutMillis = 1
	for range 2 {
		requireCode(t, kerr.RequestTimedOut, f.produce(t, req)[0].ErrorCode)
	}
	one.fetch(orders, 1)
	got := f.produce(t, req)[0]
	requireCode(t, nil, got.ErrorCode)
	assert.Zero(t, got.BaseOffset)
	assert.EqualValues(t, 1, f.log(orders, 0).Bounds().End)
}

func TestInitProducerID(t *testing.T) {
	brokers := newCluster(t).startAll(2)
	given := map[int64]bool{}
	brokers[0].eachVersion(t, kmsg.InitProducerID, 0, func(t *testing.T, version int16) {
		for _, f := range brokers {
			resp, err := (&kmsg.InitProducerIDRequest{Version: version}).RequestWith(t.Context(), f.server)
			require.NoError(t, err)
			requireCode(t, nil, resp.ErrorCode)
			assert.NotContains(t, given, resp.ProducerID)
			assert.Zero(t, resp.ProducerEpoch)
			given[resp.ProducerID] = true
		}
	})
	resp, err := (&kmsg.InitProducerIDRequest{TransactionalID: new("t")}).RequestWith(t.Context(), brokers[0].server)
	require.NoError(t, err)
	requireCode(t, kerr.InvalidRequest, resp.ErrorCode)
}

func TestInitProducerIDWaitsForTheController(t *testing.T) {
	f := newFixture(t)
	f.cutOff.Store(true)
	replies := make(chan *kmsg.InitProducerIDResponse)
	go func() {
		resp, _ := new(kmsg.InitProducerIDRequest).RequestWith(t.Context(), f.server)
		replies <- resp
	}()
	f.awaitProposals(1)
	f.reconnect()
	resp := <-replies
	require.NotNil(t, resp)
	requireCode(t, nil, resp.ErrorCode)
}
