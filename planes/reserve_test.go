package planes_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

// reserveAndBuild reserves what the request asks for, and builds that reply off the workers once g is open.
func reserveAndBuild(g *gate) handlers.Handler {
	return func(ctx context.Context, c *handlers.Call) error {
		bytes := askedBytes(c)
		return c.Reserve(ctx, bytes, func(ctx context.Context) error {
			return handlers.Go(ctx, c, func(ctx context.Context) ([]byte, error) {
				return make([]byte, bytes), g.block(ctx, nil)
			}, func(_ context.Context, reply []byte, err error) error {
				c.Append(reply)
				return err
			})
		})
	}
}

func (s *server) awaitInLine(count int) {
	s.t.Helper()
	s.await("calls wait for a reservation", func(p planes.PlaneStats) bool { return p.Waiting["reply_memory"] == count })
}

func TestReservationsBoundRepliesBuiltOffTheWorkers(t *testing.T) {
	const clients = 12
	for name, tc := range map[string]struct{ replyBytes, atOnce int }{"large": {5 << 20, 3}, "small": {1 << 20, 4}} {
		t.Run(name, func(t *testing.T) {
			g := newGate(t)
			srv := serve(t, planes.Limits{BudgetBytes: fairBudget, Workers: 1}, raw(testKey, reserveAndBuild(g)))
			var crowd []*wire
			for i := range clients {
				crowd = append(crowd, srv.dial())
				crowd[i].send(sized(testKey, 1, tc.replyBytes))
			}
			srv.awaitInLine(clients - tc.atOnce)
			srv.dial().expectMebibyteEchoed()
			assert.Len(t, g.entered, tc.atOnce)
			assert.GreaterOrEqual(t, srv.Snapshot().Data.BudgetUsedBytes, tc.atOnce*tc.replyBytes)
			g.open()
			readAll(t, crowd, tc.replyBytes)
		})
	}
}

func TestCallLeavesTheLineWithItsClientOrAtItsDeadline(t *testing.T) {
	g := newGate(t)
	build := reserveAndBuild(g)
	srv := serve(t, planes.Limits{BudgetBytes: fairBudget},
		raw(testKey, build), raw(otherKey, handlers.Timeout(time.Millisecond)(build)))
	holder, leaver, late, next := srv.dial(), srv.dial(), srv.dial(), srv.dial()
	holder.send(sized(testKey, 1, largeBytes))
	receive(t, g.entered)
	leaver.send(sized(testKey, 1, largeBytes))
	srv.awaitInLine(1)
	late.send(sized(otherKey, 1, largeBytes))
	late.expectEOF()
	srv.awaitLog("deadline exceeded")
	next.send(sized(testKey, 1, 2<<20))
	srv.awaitInLine(2)
	leaver.reset()
	receive(t, g.entered)
	g.open()
	require.Len(t, holder.reply(1), largeBytes)
	require.Len(t, next.reply(1), 2<<20)
	assert.Empty(t, g.entered, "nothing was built for those that left")
}

// Were a later call to hold a reservation, the earlier one could never get its own.
func TestOverlappingCallsReserveInRequestOrder(t *testing.T) {
	wakes := make(chan func(), 2)
	srv := serve(t, planes.Limits{BudgetBytes: fairBudget}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		wakes <- c.Delay(never, func(ctx context.Context, _ handlers.WakeReason) error {
			wakes <- nil
			return c.Reserve(ctx, askedBytes(c), func(ctx context.Context) error { return replyAsAsked(ctx, c) })
		})
		return nil
	}).Overlapping())
	w := srv.dial()
	w.send(sized(testKey, 1, largeBytes), sized(testKey, 2, largeBytes))
	first, second := receive(t, wakes), receive(t, wakes)
	second()
	receive(t, wakes)
	first()
	w.expectReplies(1, 2)
}

func TestFetchHoldsWhatItSendsAndNotWhatItReserved(t *testing.T) {
	const reserved, recordBytes = 4 * beyondSocketBuffers, beyondSocketBuffers
	fetch := func(ctx context.Context, c *handlers.Call, _ *kmsg.FetchRequest, resp *kmsg.FetchResponse) error {
		return c.Reserve(ctx, reserved, func(context.Context) error {
			partitions := []kmsg.FetchResponseTopicPartition{{RecordBatches: make([]byte, recordBytes)}}
			resp.Topics = []kmsg.FetchResponseTopic{{Topic: "orders", Partitions: partitions}}
			return nil
		})
	}
	srv := serve(t, planes.Limits{}, handlers.Typed(11, 11, fetch))
	srv.dial().send(encoded(&kmsg.FetchRequest{Version: 11}, 1))
	srv.awaitBlockedWrite()
	assert.InDelta(t, recordBytes, srv.Snapshot().Data.BudgetUsedBytes, 64<<10)
}

func TestReservationIsAtMostTheLargestFrame(t *testing.T) {
	g := newGate(t)
	srv := serve(t, planes.Limits{}, raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		return c.Reserve(ctx, math.MaxInt, func(ctx context.Context) error { return g.block(ctx, c) })
	}))
	srv.dial().send(request(testKey, 1, ""))
	receive(t, g.entered)
	assert.InDelta(t, math.MaxInt32, srv.Snapshot().Data.BudgetUsedBytes, 64<<10)
}

func TestOneUnderestimateDoesNotPutNewcomersBehindLargeRepliesForGood(t *testing.T) {
	g := newGate(t)
	srv := serve(t, planes.Limits{BudgetBytes: fairBudget}, raw(otherKey, reserveAndBuild(g)),
		raw(testKey, func(ctx context.Context, c *handlers.Call) error {
			return c.Reserve(ctx, 100, func(ctx context.Context) error { return replyAsAsked(ctx, c) })
		}))
	askAsNewcomer := func(replyBytes int) {
		w := srv.dial()
		w.send(sized(testKey, 1, replyBytes))
		require.Len(t, w.reply(1), replyBytes)
	}
	askAsNewcomer(2 << 20)
	askAsNewcomer(100)
	srv.dial().send(sized(otherKey, 1, fairBudget/2))
	receive(t, g.entered)
	askAsNewcomer(100)
}
