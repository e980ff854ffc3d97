package brokertest_test

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/planes/brokertest"
	"github.com/sluice/sluice/protocol/records"
)

func patience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func connect(t *testing.T, broker *brokertest.Broker, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(broker.Bootstrap()), kgo.DefaultProduceTopic("orders"), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(10 * time.Millisecond), kgo.FetchMaxWait(50 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return time.Millisecond }),
	}, options...)...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func send(t *testing.T, client *kgo.Client, value string) error {
	return client.ProduceSync(patience(t), kgo.StringRecord(value)).FirstErr()
}

func poll(t *testing.T, client *kgo.Client, count int) (values []string) {
	for ctx := patience(t); len(values) < count; {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	return values
}

func TestManyBrokersKeepTheirOwnRecordsAndGroups(t *testing.T) {
	for i := range 32 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			broker := brokertest.Start(t)
			broker.Seed("orders", 0, "seeded")
			client := connect(t, broker, kgo.ConsumerGroup("readers"), kgo.ConsumeTopics("orders"))
			require.NoError(t, send(t, client, t.Name()))
			assert.Equal(t, []string{"seeded", t.Name()}, poll(t, client, 2))
			assert.Equal(t, []string{"seeded", t.Name()}, broker.Values("orders"))

			require.NoError(t, client.CommitUncommittedOffsets(patience(t)))
			offsets, err := kadm.NewClient(client).FetchOffsets(patience(t), "readers")
			require.NoError(t, err)
			assert.EqualValues(t, 2, offsets["orders"][0].At)
		})
	}
}

func TestRecordsAreReadBackWhole(t *testing.T) {
	broker := brokertest.Start(t)
	assert.Empty(t, broker.Values("orders"))
	large := strings.Repeat("x", 700<<10)
	broker.Seed("orders", 1, large, "")
	broker.Seed("orders", 1, large)
	broker.Seed("orders", 1, large)
	broker.SeedRecords("orders", 0, records.Record{Key: []byte("gone"), Timestamp: 7})
	assert.Equal(t, []string{"", large, "", large, large}, broker.Values("orders"))
	assert.NotNil(t, broker.Records("orders", 1)[1].Value, "an empty value is not a tombstone")

	broker.Records("orders", 0)[0].Key[0] = 'b'
	tombstone := broker.Records("orders", 0)[0]
	assert.Equal(t, "gone", string(tombstone.Key))
	assert.Nil(t, tombstone.Value)
	assert.EqualValues(t, 7, tombstone.Timestamp)
}

func TestClientsFollowALeaderRoundTheNodes(t *testing.T) {
	broker := brokertest.StartWith(t, logs.Options{Nodes: 3})
	broker.CreateTopic("orders", 1)
	client := connect(t, broker, kgo.ConsumeTopics("orders"))
	for _, node := range []int32{1, 2, 0} {
		broker.MoveLeader("orders", 0, node)
		require.NoError(t, send(t, client, fmt.Sprint(node)))
		assert.Equal(t, []string{fmt.Sprint(node)}, poll(t, client, 1))

		described, err := kmsg.NewPtrMetadataRequest().RequestWith(patience(t), client)
		require.NoError(t, err)
		assert.Equal(t, node, described.Topics[0].Partitions[0].Leader)
		leader := described.Brokers[node]
		assert.Equal(t, broker.Addrs()[node], net.JoinHostPort(leader.Host, fmt.Sprint(leader.Port)))

		req := kmsg.NewPtrListOffsetsRequest()
		first := []kmsg.ListOffsetsRequestTopicPartition{kmsg.NewListOffsetsRequestTopicPartition()}
		req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: "orders", Partitions: first}}
		refused, err := req.RequestWith(patience(t), client.Broker(int(node+1)%3))
		require.NoError(t, err)
		assert.Equal(t, kerr.NotLeaderForPartition.Code, refused.Topics[0].Partitions[0].ErrorCode)
	}
}

func TestNothingIsLeftAfterATestThatLeavesRequestsWaiting(t *testing.T) {
	before := goleak.IgnoreCurrent()
	var client *kgo.Client
	t.Run("careless", func(t *testing.T) {
		broker := brokertest.StartWith(t, logs.Options{Nodes: 2})
		broker.CreateTopic("orders", 1)
		broker.Delay(kmsg.Produce, brokertest.Every, time.Hour)
		var err error
		client, err = kgo.NewClient(kgo.SeedBrokers(broker.Bootstrap()), kgo.ConsumeTopics("orders"))
		require.NoError(t, err)
		client.Produce(context.Background(), &kgo.Record{
			Topic: "orders",
		}, nil) //nolint:usetesting // it outlasts the test
		awaitRequests(t, broker, kmsg.Produce, 1)
		awaitRequests(t, broker, kmsg.Fetch, 1)
	})
	client.Close()
	goleak.VerifyNone(t, before)
}

func awaitRequests(t *testing.T, broker *brokertest.Broker, api kmsg.Key, count int) {
	require.Eventually(t, func() bool { return broker.Requests(api) >= count }, time.Minute, time.Millisecond)
}

// A fatalRecorder stands in for a test that is meant to fail.
type fatalRecorder struct {
	testing.TB
	message chan string
}

func (r fatalRecorder) Fatalf(format string, args ...any) {
	r.message <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestMistakesFailTheTestAndSayWhy(t *testing.T) {
	recorder := fatalRecorder{t, make(chan string)}
	broker := brokertest.Start(recorder)
	broker.CreateTopic("orders", 1)
	for wanted, mistake := range map[string]func(){
		"TOPIC_ALREADY_EXISTS":    func() { broker.CreateTopic("orders", 1) },
		`partition 1 of "orders"`: func() { broker.Seed("orders", 1, "value") },
		"INVALID_TOPIC":           func() { broker.Seed("no spaces", 0, "value") },
		"no node 1":               func() { broker.MoveLeader("orders", 0, 1) },
		"no request number 0":     func() { broker.Drop(kmsg.Produce, 0) },
		"package kerr":            func() { broker.Fail(kmsg.Produce, 1, assert.AnError) },
		"Options.Nodes":           func() { brokertest.StartWith(recorder, logs.Options{Nodes: -1}) },
	} {
		go func() {
			mistake()
			recorder.message <- "nothing failed"
		}()
		assert.Contains(t, <-recorder.message, wanted)
	}
}
