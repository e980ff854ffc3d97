package txnstore

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	rules "github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/reactor/client"
)

// echoing starts a broker that gives each partition its own index as its code, if before lets it.
func echoing(t *testing.T, before func() error) (*courier[rules.Verification], peer) {
	server := planestest.Start(t, handlers.NewMux(handlers.Typed(4, 5, func(ctx context.Context, c *handlers.Call,
		req *kmsg.AddPartitionsToTxnRequest, resp *kmsg.AddPartitionsToTxnResponse,
	) error {
		type answer = kmsg.AddPartitionsToTxnResponseTransactionTopicPartition
		for _, asked := range req.Transactions {
			var topics []kmsg.AddPartitionsToTxnResponseTransactionTopic
			for _, topic := range asked.Topics {
				var answers []answer
				for _, index := range topic.Partitions {
					answers = append(answers, answer{Partition: index, ErrorCode: int16(index)})
				}
				topics = append(topics, kmsg.AddPartitionsToTxnResponseTransactionTopic{Partitions: answers})
			}
			resp.Transactions = append(resp.Transactions, kmsg.AddPartitionsToTxnResponseTransaction{Topics: topics})
		}
		return handlers.Go(ctx, c, func(context.Context) (struct{}, error) { return struct{}{}, before() }, nil)
	})))
	c := newCourier(client.Dialer{}.Dial, sendVerifications)
	t.Cleanup(c.close)
	return c, peer{1, server.Bootstrap()}
}

func verify(t *testing.T, c *courier[rules.Verification], to peer, n int32) (delivered bool) {
	partitions := []rules.TopicPartition{{Topic: "a", Partition: n}, {Topic: "b"}, {Topic: "b", Partition: n + 1}}
	codes, ok := c.deliver(t.Context(), to, rules.Verification{TransactionalID: fmt.Sprint(n), Partitions: partitions}, 3)
	return ok && assert.Equal(t, []int16{int16(n), 0, int16(n + 1)}, codes)
}

func TestErrandsThatWaitShareARequest(t *testing.T) {
	var requests atomic.Int64
	gate := make(chan struct{})
	c, to := echoing(t, func() error {
		requests.Add(1)
		<-gate
		return nil
	})
	const waiting = 50
	var callers sync.WaitGroup
	for n := range int32(maxSenders + waiting) {
		callers.Go(func() { assert.True(t, verify(t, c, to, n)) })
		if n < maxSenders {
			require.Eventually(t, func() bool { return requests.Load() > int64(n) }, time.Minute, time.Millisecond)
		}
	}
	require.Eventually(t, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.lanes[to.id].queue) == waiting
	}, time.Minute, time.Millisecond)
	close(gate)
	callers.Wait()
	assert.EqualValues(t, maxSenders+1, requests.Load())
}

func TestACourierRedialsOnceAndFollowsABrokerThatMoves(t *testing.T) {
	var failures atomic.Int64
	c, to := echoing(t, func() error {
		if failures.Add(-1) >= 0 {
			return errMismatch
		}
		return nil
	})
	require.True(t, verify(t, c, to, 1))
	failures.Store(1)
	assert.True(t, verify(t, c, to, 2))
	failures.Store(2)
	assert.False(t, verify(t, c, to, 3))
	require.True(t, verify(t, c, to, 4))

	failures.Store(100)
	_, moved := echoing(t, func() error { return nil })
	assert.True(t, verify(t, c, moved, 5))
	assert.EqualValues(t, 100, failures.Load(), "the old address was used")
	assert.False(t, verify(t, c, peer{id: 2}, 6))
}
