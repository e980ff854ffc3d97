package logs_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/planes/planestest"
)

type place struct {
	topic     string
	partition int32
}

// fetchOf reads from the offsets, and does not wait.
func fetchOf(id, epoch int32, offsets map[place]int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.SessionID, req.SessionEpoch = 12, id, epoch
	for at, offset := range offsets {
		part := kmsg.NewFetchRequestTopicPartition()
		part.Partition, part.FetchOffset, part.PartitionMaxBytes = at.partition, offset, 200
		req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: at.topic, Partitions: []kmsg.FetchRequestTopicPartition{part}})
	}
	return req
}

func answersOf(resp *kmsg.FetchResponse) map[place]kmsg.FetchResponseTopicPartition {
	answers := map[place]kmsg.FetchResponseTopicPartition{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			answers[place{t.Topic, p.Partition}] = p
		}
	}
	return answers
}

func TestASessionSeesExactlyWhatFullFetchesSee(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { compareWithFullFetches(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func compareWithFullFetches(t *testing.T, random *rand.Rand) {
	s := serve(t, new(logs.Memory), logs.Options{Nodes: 2, Advertised: func(int32, string) (string, int32) { return "", 0 }})
	anchor := place{"a", 0} // is never forgotten, as an empty session ends
	offsets := map[place]int64{anchor: 0}
	opening := ask[*kmsg.FetchResponse](s, fetchOf(0, 0, offsets))
	known := answersOf(opening)
	var recordsSeen, errorsSeen int

	for epoch := int32(1); epoch <= 150; epoch++ {
		moved := map[place]int64{}
		var forgotten []kmsg.FetchRequestForgottenTopic
		at := place{string(rune('a' + random.IntN(2))), random.Int32N(3)}
		switch random.IntN(6) {
		case 0:
			moved[at] = random.Int64N(3)
		case 1, 2:
			moved[at] = max(known[at].HighWatermark, 0)
		case 3:
			if at != anchor {
				forgotten = []kmsg.FetchRequestForgottenTopic{{Topic: at.topic, Partitions: []int32{at.partition}}}
				delete(offsets, at)
				delete(known, at)
			}
		}
		for at, offset := range moved {
			offsets[at] = offset
		}
		for range random.IntN(3) {
			s.disturb(random)
		}

		req := fetchOf(opening.SessionID, epoch, moved)
		req.ForgottenTopics = forgotten
		resp := ask[*kmsg.FetchResponse](s, req)
		require.NoError(t, kerr.ErrorForCode(resp.ErrorCode))
		for at, last := range known { // of a partition that is left out, only the offsets still hold
			last.RecordBatches, last.ErrorCode = []byte{}, 0
			known[at] = last
		}
		for at, answer := range answersOf(resp) {
			require.NotEqual(t, known[at], answer, "%v is in the reply with no news", at)
			known[at] = answer
			recordsSeen += min(len(answer.RecordBatches), 1)
			errorsSeen += min(int(answer.ErrorCode), 1)
		}
		require.Equal(t, answersOf(ask[*kmsg.FetchResponse](s, fetchOf(0, -1, offsets))), known, "epoch %d", epoch)
	}
	assert.Positive(t, recordsSeen)
	assert.Positive(t, errorsSeen)
}

// disturb makes one change, which may well be refused.
func (s server) disturb(random *rand.Rand) {
	ctx, topic, partition := s.t.Context(), string(rune('a'+random.IntN(2))), random.Int32N(3)
	switch n := random.IntN(30); {
	case n == 0:
		ask[*kmsg.DeleteTopicsResponse](s, &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: 60_000, TopicNames: []string{topic}})
	case n < 6:
		_ = s.kafka.CreateTopic(ctx, topic, 3, nil)
	case n < 12:
		_ = s.kafka.MoveLeader(ctx, topic, partition, random.Int32N(4)/3)
	case n < 15:
		ask[*kmsg.DeleteRecordsResponse](s, &kmsg.DeleteRecordsRequest{TimeoutMillis: 60_000, Topics: []kmsg.DeleteRecordsRequestTopic{{
			Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: latest}},
		}}})
	default:
		_, _ = s.kafka.Append(ctx, topic, partition, plain(s.t, "x"))
	}
}

func TestARepeatInASessionsFirstFetchLeavesNothingToTell(t *testing.T) {
	s := serveOrders(t, new(logs.Memory), logs.Options{}, nil)
	opening := fetchOf(0, 0, map[place]int64{{orders, 0}: 0})
	opening.Topics = append(opening.Topics, opening.Topics[0])
	first := ask[*kmsg.FetchResponse](s, opening)
	require.Zero(t, first.Topics[0].Partitions[0].ErrorCode)

	next := ask[*kmsg.FetchResponse](s, fetchOf(first.SessionID, 1, nil))
	require.Zero(t, next.ErrorCode)
	assert.Empty(t, next.Topics)
}

func TestMiddlewareKeepsATopicFromASession(t *testing.T) {
	for name, guard := range map[string]func(*handlers.Call, func(string) error) (bool, error){
		"RefuseTopics": func(c *handlers.Call, decide func(string) error) (bool, error) { return c.RefuseTopics(nil, decide) },
		"RefusePartitions": func(c *handlers.Call, decide func(string) error) (bool, error) {
			return c.RefusePartitions(nil, func(topic string, _ int32) error { return decide(topic) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			var forbidden atomic.Bool
			s := serveGuarded(t, func(c *handlers.Call) (bool, error) {
				return guard(c, func(topic string) error {
					if topic == "secret" && forbidden.Load() {
						return kerr.TopicAuthorizationFailed
					}
					return nil
				})
			})
			open, secret := map[place]int64{{orders, 0}: 0}, map[place]int64{{"secret", 0}: 0}
			both := map[place]int64{{orders, 0}: 0, {"secret", 0}: 0}
			holding := ask[*kmsg.FetchResponse](s, fetchOf(0, 0, both)).SessionID
			innocent := ask[*kmsg.FetchResponse](s, fetchOf(0, 0, open)).SessionID
			forbidden.Store(true)
			_, err := s.kafka.Append(t.Context(), "secret", 0, plain(t, "x"))
			require.NoError(t, err)

			assert.Equal(t, innocent, ask[*kmsg.FetchResponse](s, fetchOf(innocent, 1, nil)).SessionID)
			for _, req := range []*kmsg.FetchRequest{fetchOf(holding, 1, nil), fetchOf(innocent, 2, secret)} {
				resp := ask[*kmsg.FetchResponse](s, req)
				assert.Equal(t, kerr.FetchSessionIDNotFound.Code, resp.ErrorCode)
				assert.Empty(t, resp.Topics)
			}
			full := ask[*kmsg.FetchResponse](s, fetchOf(0, 0, both))
			assert.Zero(t, full.SessionID)
			assert.Equal(t, kerr.TopicAuthorizationFailed.Code, answersOf(full)[place{"secret", 0}].ErrorCode)
		})
	}
}

func TestMiddlewareThatListsTopicsSeesEveryOneThatIsRead(t *testing.T) {
	var listing atomic.Bool
	s := serveGuarded(t, func(c *handlers.Call) (bool, error) {
		if !listing.Load() {
			return true, nil
		}
		if _, err := c.Topics(nil); err != nil {
			return false, c.Refuse(err)
		}
		return true, nil
	})
	secret := map[place]int64{{"secret", 0}: 0}
	id := ask[*kmsg.FetchResponse](s, fetchOf(0, 0, secret)).SessionID
	listing.Store(true)
	assert.Equal(t, kerr.FetchSessionIDNotFound.Code, ask[*kmsg.FetchResponse](s, fetchOf(id, 1, nil)).ErrorCode)
	assert.Zero(t, ask[*kmsg.FetchResponse](s, fetchOf(0, 0, secret)).SessionID)
}

func serveGuarded(t *testing.T, guard func(*handlers.Call) (rest bool, err error)) server {
	s := serveOrders(t, new(logs.Memory), logs.Options{}, nil)
	require.NoError(t, s.kafka.CreateTopic(t.Context(), "secret", 1, nil))
	mux := handlers.NewMux(s.kafka.Routes()...)
	mux.Use(func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			if rest, err := guard(c); !rest {
				return err
			}
			return next(ctx, c)
		}
	})
	s.Server = planestest.Start(t, mux)
	return s
}

func TestOneFetchServesManyPartitionsOfADistantStore(t *testing.T) {
	const partitions = 300
	s := serve(t, new(distant), logs.Options{CacheBytes: 1})
	require.NoError(t, s.kafka.CreateTopic(t.Context(), orders, partitions, nil))
	offsets, write := map[place]int64{}, produceRequest(0, nil, patience)
	write.Topics[0].Partitions = nil
	for i := range int32(partitions) {
		offsets[place{orders, i}] = 0
		write.Topics[0].Partitions = append(write.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: i, Records: plain(t, "x")})
	}
	ask[*kmsg.ProduceResponse](s, write)
	answers := answersOf(ask[*kmsg.FetchResponse](s, fetchOf(0, -1, offsets)))
	for at := range offsets {
		require.NotEmpty(t, answers[at].RecordBatches, at)
	}
}
