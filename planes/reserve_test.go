package planes_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
