package brokertest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes/brokertest"
)

func TestAProducerRetriesThroughEachFault(t *testing.T) {
	drop := func(b *brokertest.Broker) { b.Drop(kmsg.Produce, 1) }
	dropReply := func(b *brokertest.Broker) { b.DropReply(kmsg.Produce, 1) }
	plain := []kgo.Opt{kgo.DisableIdempotentWrite()}
	for name, c := range map[string]struct {
		fault   func(*brokertest.Broker)
		options []kgo.Opt
		stored  []string
	}{
		"a refusal": {
			func(b *brokertest.Broker) { b.Fail(kmsg.Produce, 1, kerr.NotEnoughReplicas) }, plain, []string{"a", "b"},
		},
		"a lost request":              {drop, plain, []string{"a", "b"}},
		"a lost reply":                {dropReply, plain, []string{"a", "b", "b"}},
		"a lost reply and a sequence": {dropReply, nil, []string{"a", "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := brokertest.Start(t)
			broker.CreateTopic("orders", 1)
			client := connect(t, broker, c.options...)
			require.NoError(t, send(t, client, "a"))
			c.fault(broker)
			require.NoError(t, send(t, client, "b"))
			assert.Equal(t, c.stored, broker.Values("orders"))
			assert.Equal(t, 3, broker.Requests(kmsg.Produce))
		})
	}
}

func TestEveryRequestFailsUntilThatIsUndone(t *testing.T) {
	broker := brokertest.Start(t)
	admin := kadm.NewClient(connect(t, broker))
	undo := broker.Fail(kmsg.CreateTopics, brokertest.Every, fmt.Errorf("not today: %w", kerr.PolicyViolation))
	for range 3 {
		created, err := admin.CreateTopic(patience(t), 1, 1, nil, "orders")
		require.ErrorIs(t, err, kerr.PolicyViolation)
		assert.Equal(t, "not today", created.ErrMessage)
	}
	undo()
	_, err := admin.CreateTopic(patience(t), 1, 1, nil, "orders")
	require.NoError(t, err)
}

func TestADelayedWriteIsNotOvertaken(t *testing.T) {
	broker := brokertest.Start(t)
	broker.CreateTopic("orders", 1)
	client := connect(t, broker, kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(5))
	require.NoError(t, send(t, client, "first")) // after which the client pipelines
	release := broker.Delay(kmsg.Produce, 1, time.Hour)
	for i, value := range []string{"a", "b", "c"} {
		client.Produce(patience(t), kgo.StringRecord(value), nil)
		awaitRequests(t, broker, kmsg.Produce, i+2)
	}
	assert.Equal(t, []string{"first"}, broker.Values("orders"))
	release()
	require.NoError(t, client.Flush(patience(t)))
	assert.Equal(t, []string{"first", "a", "b", "c"}, broker.Values("orders"))
}

func TestADelayEndsByItself(t *testing.T) {
	const wait = 50 * time.Millisecond
	broker := brokertest.Start(t)
	broker.CreateTopic("orders", 1)
	client := connect(t, broker)
	require.NoError(t, send(t, client, "a"))
	broker.Delay(kmsg.Produce, 1, wait)
	began := time.Now()
	require.NoError(t, send(t, client, "b"))
	assert.GreaterOrEqual(t, time.Since(began), wait)
}

func TestAClientIsRefusedOneTopicAndServedTheOther(t *testing.T) {
	for name, versions := range map[string]*kversion.Versions{"by name": kversion.V2_1_0(), "by id": kversion.Tip()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := brokertest.Start(t)
			broker.Seed("orders", 0, "open")
			broker.Seed("payroll", 0, "secret")
			guard := func(next handlers.Handler) handlers.Handler {
				return func(ctx context.Context, c *handlers.Call) error {
					rest, err := c.RefuseTopics(broker.TopicName, func(topic string) error {
						if topic == "payroll" {
							return kerr.TopicAuthorizationFailed
						}
						return nil
					})
					if !rest {
						return err
					}
					return next(ctx, c)
				}
			}
			broker.Intercept(kmsg.Produce, brokertest.Every, guard)
			broker.Intercept(kmsg.Fetch, brokertest.Every, guard)

			client := connect(t, broker, kgo.MaxVersions(versions), kgo.ConsumeTopics("orders", "payroll"))
			sent := client.ProduceSync(patience(t),
				&kgo.Record{Topic: "orders", Value: []byte("more")}, &kgo.Record{Topic: "payroll"})
			errs := map[string]error{}
			for _, result := range sent {
				errs[result.Record.Topic] = result.Err
			}
			require.NoError(t, errs["orders"])
			require.ErrorIs(t, errs["payroll"], kerr.TopicAuthorizationFailed)
			assert.Equal(t, []string{"secret"}, broker.Values("payroll"))

			var values []string
			var refusal error
			for ctx := patience(t); len(values) < 2 || refusal == nil; require.NoError(t, ctx.Err()) {
				fetches := client.PollFetches(ctx)
				fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
				fetches.EachError(func(_ string, _ int32, err error) { refusal = err })
			}
			assert.Equal(t, []string{"open", "more"}, values)
			require.ErrorIs(t, refusal, kerr.TopicAuthorizationFailed)

			broker.Intercept(kmsg.Metadata, brokertest.Every, guard)
			listed, err := kadm.NewClient(connect(t, broker, kgo.MaxVersions(versions))).ListTopics(patience(t))
			require.NoError(t, err)
			assert.Equal(t, []string{"orders"}, listed.Names())
		})
	}
}
