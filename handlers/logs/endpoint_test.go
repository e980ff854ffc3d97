package logs_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/handlers/logs/logstest"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/planes/planestest"
)

func TestMemory(t *testing.T) {
	store := new(logs.Memory)
	logstest.TestStore(t, func(*testing.T) logs.Store { return store })
}

func TestAStoreThatRefusesRepeatsKeepsTheContract(t *testing.T) {
	store := new(distant)
	logstest.TestStore(t, func(*testing.T) logs.Store { return store })
}

func (s server) commit(group string, offset int64, metadata string) {
	s.t.Helper()
	part := kmsg.OffsetCommitRequestTopicPartition{Offset: offset, LeaderEpoch: -1, Metadata: &metadata}
	resp := ask[*kmsg.OffsetCommitResponse](s, &kmsg.OffsetCommitRequest{
		Version: 8, Group: group, Generation: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: orders, Partitions: []kmsg.OffsetCommitRequestTopicPartition{part}}},
	})
	require.NoError(s.t, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))
}

func (s server) committed(group string) int64 {
	return ask[*kmsg.OffsetFetchResponse](s, &kmsg.OffsetFetchRequest{
		Version: 7, Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: orders, Partitions: []int32{0}}},
	}).Topics[0].Partitions[0].Offset
}

func (s server) deleteBefore(offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(orders, 0, offset, -1)
	deleted, err := kadm.NewClient(s.client()).DeleteRecords(s.t.Context(), offsets)
	require.NoError(s.t, err)
	require.NoError(s.t, deleted.Error())
}

func (s server) producerID() int64 {
	return ask[*kmsg.InitProducerIDResponse](s, &kmsg.InitProducerIDRequest{}).ProducerID
}

func TestEverythingSurvivesARestart(t *testing.T) {
	for _, clean := range []bool{true, false} {
		store := new(distant)
		s := serveOrders(t, store, logs.Options{}, map[string]string{"max.message.bytes": "500"})
		id := s.producerID()
		for sequence := range int32(4) {
			s.mustProduce(batchtest.Sequenced(t, id, 0, sequence, fmt.Sprint(sequence)))
			if sequence == 1 {
				s.deleteBefore(2)
			}
		}
		s.commit("readers", 3, "")
		before, err := kadm.NewClient(s.client()).Metadata(t.Context())
		require.NoError(t, err)
		if clean {
			require.NoError(t, s.kafka.Close(t.Context()))
			require.ErrorIs(t, s.kafka.Err(), logs.ErrClosed)
		}

		s = serve(t, store, logs.Options{})
		after, err := kadm.NewClient(s.client()).Metadata(t.Context())
		require.NoError(t, err)
		assert.Equal(t, before.Cluster, after.Cluster)
		assert.Equal(t, before.Topics, after.Topics)
		assert.Equal(t, []string{"2", "3"}, s.values(0))
		assert.EqualValues(t, 3, s.committed("readers"))
		assert.NotEqual(t, id, s.producerID())
		for sequence := range int32(5) { // four repeats, two of them of deleted records
			assert.EqualValues(t, sequence, s.mustProduce(batchtest.Sequenced(t, id, 0, sequence, fmt.Sprint(sequence))))
		}
		_, err = s.produceWithin(patience, plain(t, strings.Repeat("x", 500)))
		require.ErrorIs(t, err, kerr.MessageTooLarge)
	}
}

func TestStartUpDoesNotGrowWithHistory(t *testing.T) {
	t.Parallel()
	store := new(distant)
	s := serveOrders(t, store, logs.Options{}, nil)
	s.commit("once", 7, "")
	s.commit("deleted", 1, "")
	ask[*kmsg.DeleteGroupsResponse](s, &kmsg.DeleteGroupsRequest{Groups: []string{"deleted"}})
	large := plain(t, strings.Repeat("x", 1_000_000))
	for range 36 {
		_, err := s.kafka.Append(t.Context(), orders, 0, large)
		require.NoError(t, err)
	}
	for offset := range int64(900) {
		s.commit("often", offset, strings.Repeat("m", 4000))
	}
	require.Eventually(t, func() bool { return store.held()["groups"] < 1200<<10 }, patience, time.Millisecond)

	store.bytesRead.Store(0)
	s = serve(t, store, logs.Options{}) // as after a kill
	assert.Less(t, store.bytesRead.Load(), int64(12<<20))
	assert.EqualValues(t, 36, s.offsetAt(latest))
	assert.Equal(t, []int64{7, 899, -1}, []int64{s.committed("once"), s.committed("often"), s.committed("deleted")})
}

func TestRetentionFreesTheStoreAndKeepsTheEnd(t *testing.T) {
	store := new(distant)
	opts := logs.Options{RetentionCheck: 5 * time.Millisecond}
	s := serveOrders(t, store, opts, map[string]string{"retention.ms": "3600000"})
	var failed atomic.Bool
	store.intercept(func(_ context.Context, method string) error {
		if method == "Trim" && !failed.Swap(true) {
			return errInjected
		}
		return nil
	})
	s.mustProduce(batchtest.Plain(t, time.Now().Add(-2*time.Hour).UnixMilli(), "old", "old"))
	fresh := plain(t, "new")
	s.mustProduce(fresh)
	require.Eventually(t, func() bool { return store.heldInPartitions() == len(fresh) }, patience, time.Millisecond)
	assert.EqualValues(t, 2, s.offsetAt(earliest))
	_, err := s.fetch(0)
	require.ErrorIs(t, err, kerr.OffsetOutOfRange)

	_, err = kadm.NewClient(s.client()).AlterTopicConfigs(t.Context(),
		[]kadm.AlterConfig{{Name: "retention.bytes", Value: new("0")}}, orders)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return store.heldInPartitions() == 0 }, patience, time.Millisecond)
	assert.EqualValues(t, 3, serve(t, store, logs.Options{}).mustProduce(fresh))
}

func TestADeletedTopicLeavesNothingEvenIfTheProcessDies(t *testing.T) {
	store := new(distant)
	s := serveOrders(t, store, logs.Options{}, nil)
	s.mustProduce(plain(t, "a"))
	_, err := kadm.NewClient(s.client()).DeleteTopic(t.Context(), orders)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return store.heldInPartitions() == 0 }, patience, time.Millisecond)

	epoch, _ := store.Own(t.Context())
	orphan := logs.Chunk{Log: strings.Repeat("a", 32) + "-0", End: 1, Data: []byte("orphan")}
	foreign := logs.Chunk{Log: "of-a-later-release", End: 1, Data: []byte("?")}
	require.NoError(t, store.Append(t.Context(), epoch, []logs.Chunk{orphan, foreign}))
	s = serveOrders(t, store, logs.Options{}, nil)
	require.Eventually(t, func() bool { return store.heldInPartitions() == len(foreign.Data) }, patience, time.Millisecond)
	assert.Empty(t, s.values(0))
}

func TestASearchByTimeReadsLittleOfALongLog(t *testing.T) {
	store := new(distant)
	s := serveOrders(t, store, logs.Options{CacheBytes: 1}, map[string]string{"retention.ms": "-1"})
	const batches, hour = 600, 3_600_000 // more than there may be spans
	for i := range int64(batches) {
		timestamp := (i + 1) * hour
		if i == 300 {
			timestamp = 1000 * hour
		}
		_, err := s.kafka.Append(t.Context(), orders, 0, batchtest.Plain(t, timestamp, "a"))
		require.NoError(t, err)
	}
	for _, s := range []server{s, serve(t, store, logs.Options{})} {
		store.reads.Store(0)
		want := map[int64]int64{0: 0, hour + 1: 1, 200 * hour: 199, 500 * hour: 300, 1001 * hour: -1, largest: 300}
		for timestamp, offset := range want {
			assert.Equal(t, offset, s.offsetAt(timestamp), "at %d", timestamp)
		}
		assert.LessOrEqual(t, store.reads.Load(), int64(6))
	}
}

func TestWhatGathersGoesInOneAppendAndTheTailIsNotRead(t *testing.T) {
	const writers = 30
	store := new(distant)
	s := serve(t, store, logs.Options{})
	require.NoError(t, s.kafka.CreateTopic(t.Context(), orders, 3, nil))
	store.appends.Store(0)
	store.reads.Store(0)
	held, release := store.hold("Append")
	for i := range int32(writers) {
		ask[*kmsg.ProduceResponse](s, produceRequest(i%3, plain(t, strconv.Itoa(int(i))), time.Millisecond))
		if i == 0 {
			<-held
		}
	}
	release()
	require.Eventually(t, func() bool { return len(s.values(2)) == writers/3 }, patience, time.Millisecond)
	values, err := s.fetch(8)
	require.NoError(t, err)
	assert.Equal(t, []string{"24", "27"}, values)
	assert.EqualValues(t, 2, store.appends.Load())
	assert.Zero(t, store.reads.Load())
}

func TestClientsFollowALeaderThatMoves(t *testing.T) {
	const nodes = 3
	var ports sync.Map
	advertised := func(node int32, _ string) (string, int32) {
		port, _ := ports.Load(node)
		return "", port.(int32)
	}
	kafka, err := logs.Open(t.Context(), new(logs.Memory), logs.Options{Nodes: nodes, Advertised: advertised})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, kafka.Close(context.WithoutCancel(t.Context()))) })
	var servers []server
	for node := range int32(nodes) {
		servers = append(servers, server{planestest.Start(t, handlers.NewMux(kafka.NodeRoutes(node)...)), t, kafka})
		ports.Store(node, portOf(servers[node].Server))
	}
	require.NoError(t, kafka.CreateTopic(t.Context(), orders, 1, nil))
	client := servers[0].client(kgo.DefaultProduceTopic(orders), kgo.ConsumeTopics(orders))
	for leader := range int32(nodes) {
		require.NoError(t, kafka.MoveLeader(t.Context(), orders, 0, leader))
		_, err := servers[(leader+1)%nodes].produceWithin(patience, plain(t, "astray"))
		require.ErrorIs(t, err, kerr.NotLeaderForPartition)
		require.NoError(t, client.ProduceSync(t.Context(), kgo.StringRecord("a")).FirstErr())
		got := client.PollFetches(t.Context()).Records()
		require.Len(t, got, 1)
		assert.Equal(t, []int32{leader, leader + 1}, []int32{int32(got[0].Offset), got[0].LeaderEpoch})
	}
	require.ErrorContains(t, kafka.MoveLeader(t.Context(), orders, 0, nodes), "no node 3")
}

func TestBadOptionsAreNamed(t *testing.T) {
	for name, opts := range map[string]logs.Options{
		"Partitions":    {Partitions: -1},
		"retention.mss": {TopicDefaults: map[string]string{"retention.mss": "1"}},
		"Advertised":    {Nodes: 2},
		"CacheBytes":    {CacheBytes: -1},
	} {
		_, err := logs.Open(t.Context(), new(logs.Memory), opts)
		assert.ErrorContains(t, err, name)
	}
}
