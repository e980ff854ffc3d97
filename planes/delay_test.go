package planes_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

func expectWakeReason(w *wire, id int32, want handlers.WakeReason) {
	w.t.Helper()
	require.Equal(w.t, []byte{byte(want)}, w.reply(id), "wake reason")
}

func TestDelayedCallsHoldNoWorkerOrQueueSlot(t *testing.T) {
	lot := newParkingLot()
	srv := serve(t, planes.Limits{Workers: 1, QueuedRequests: 1}, lot.route())
	calls := map[*wire]parkedCall{}
	for range 20 {
		w := srv.dial()
		w.send(request(parkKey, 1, ""), request(echoKey, 2, ""))
		calls[w] = receive(t, lot)
	}
	srv.dial().expectServed()
	for w, call := range calls {
		call.wake()
		expectWakeReason(w, 1, handlers.Woken)
		w.reply(2)
	}
}

func TestDelayedFunctionRunsOnceWhenWakesRaceTheTimeout(t *testing.T) {
	const calls = 500
	var runs atomic.Int64
	var wakers sync.WaitGroup
	w := serve(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		wake := c.Delay(time.Duration(c.CorrelationID()%50)*time.Microsecond, func(context.Context, handlers.WakeReason) error {
			runs.Add(1)
			return nil
		})
		for range 3 {
			wakers.Go(wake)
		}
		return nil
	})).dial()
	w.send(requests(testKey, calls))
	w.expectReplies(1, calls)
	w.expectServed()
	assert.EqualValues(t, calls, runs.Load())
	wakers.Wait()
}

func TestDelayTimesOutNoEarlierThanAsked(t *testing.T) {
	const timeout = 20 * time.Millisecond
	w := serve(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		c.Delay(timeout, func(_ context.Context, reason handlers.WakeReason) error {
			c.Append([]byte{byte(reason)})
			return nil
		})
		return nil
	})).dial()
	began := time.Now()
	w.send(requests(testKey, 2))
	expectWakeReason(w, 1, handlers.TimedOut)
	expectWakeReason(w, 2, handlers.TimedOut)
	assert.GreaterOrEqual(t, time.Since(began), 2*timeout)
}

func TestWakeDuringADelayedFunctionWakesTheNextDelay(t *testing.T) {
	w := serve(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		var wake func()
		wake = c.Delay(0, func(context.Context, handlers.WakeReason) error {
			wake()
			c.Delay(never, func(ctx context.Context, _ handlers.WakeReason) error { return echo(ctx, c) })
			return nil
		})
		return nil
	})).dial()
	w.send(request(testKey, 1, "still on loan"))
	assert.Equal(t, "still on loan", string(w.reply(1)))
}

func TestShutdownWakesDelayedCalls(t *testing.T) {
	lot := newParkingLot()
	srv := serve(t, planes.Limits{}, lot.route())
	w := srv.dial()
	w.send(requests(parkKey, 2))
	receive(t, lot)
	stopped := shutDownInBackground(t, srv.Server.Server)
	expectWakeReason(w, 1, handlers.ShuttingDown)
	expectWakeReason(w, 2, handlers.ShuttingDown)
	w.expectEOF()
	require.NoError(t, receive(t, stopped))
}

func TestResetCancelsADelayedCallAndItsLateWakeReachesNobody(t *testing.T) {
	lot := newParkingLot()
	srv := serve(t, planes.Limits{CloseGrace: never}, lot.route())
	w := srv.dial()
	w.send(request(parkKey, 1, ""))
	call := receive(t, lot)
	w.reset()
	assert.Equal(t, handlers.Abandoned, receive(t, call.done).Result)
	srv.awaitEmpty()

	heir := srv.dial() // likely to get the same descriptor
	heir.expectServed()
	call.wake()
	heir.expectServed()
	assert.Empty(t, call.done)
}

func TestDelayedReplyWithinTheCloseGraceIsSent(t *testing.T) {
	w := serve(t, planes.Limits{CloseGrace: never}, raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		c.Delay(shortDeadline, replyNow)
		return echo(ctx, c)
	})).dial()
	w.send(request(testKey, 1, "late"), request(echoKey, 2, ""))
	w.halfClose()
	assert.Equal(t, "late", string(w.reply(1)))
	w.reply(2)
	w.expectEOF()
}

func TestDelayedCallIsAbandonedAfterTheCloseGrace(t *testing.T) {
	lot := newParkingLot()
	srv := serve(t, planes.Limits{CloseGrace: shortDeadline}, lot.route())
	w := srv.dial()
	w.send(request(echoKey, 1, ""), request(parkKey, 2, ""), request(echoKey, 3, ""))
	call, closedAt := receive(t, lot), time.Now()
	w.halfClose()
	w.reply(1)
	w.expectEOF() // reply 3 would be taken for reply 2
	assert.GreaterOrEqual(t, time.Since(closedAt), shortDeadline)
	assert.Equal(t, handlers.Abandoned, receive(t, call.done).Result)
}

func TestDelayedFunctionsErrorClosesTheConnection(t *testing.T) {
	lot := newParkingLot()
	srv := serve(t, planes.Limits{}, lot.route())
	w := srv.dial()
	w.send(request(parkKey, 1, ""), request(echoKey, 2, ""))
	receive(t, lot).finish(errors.New("too late"))
	w.expectEOF()
	srv.awaitLog("too late")
}
