package planes_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

func receiveCalls(t *testing.T, lot parkingLot, first, last int32) (calls []parkedCall) {
	t.Helper()
	for id := first; id <= last; id++ {
		call := receive(t, lot)
		require.Equal(t, id, call.id, "handlers start in request order")
		calls = append(calls, call)
	}
	return calls
}

// expectNoMoreStarted needs a server with one worker: by the time it has served another connection
// twice, it has ended the run that could have started another call.
func expectNoMoreStarted(srv *server, lot parkingLot) {
	srv.t.Helper()
	other := srv.dial()
	other.expectServed()
	other.expectServed()
	require.Empty(srv.t, lot)
}

func TestOverlappingCallsWaitTogetherAndReplyInOrder(t *testing.T) {
	lot := newParkingLot()
	w := serve(t, planes.Limits{}, lot.route().Overlapping(), raw(testKey, echo).Overlapping()).dial()
	w.send(requests(parkKey, 5), request(testKey, 6, ""), request(parkKey, 7, ""))
	calls := append(receiveCalls(t, lot, 1, 5), receive(t, lot))
	for _, call := range slices.Backward(calls) {
		call.wake()
	}
	w.expectReplies(1, 7)
}

func TestOverlapStopsAtItsCap(t *testing.T) {
	lot := newParkingLot()
	srv := serve(t, planes.Limits{Workers: 1, MaxOverlappingRequests: 3}, lot.route().Overlapping())
	w := srv.dial()
	w.send(requests(parkKey, 6))
	calls := receiveCalls(t, lot, 1, 3)
	calls[1].wake() // finished, but unanswered until the first is
	expectNoMoreStarted(srv, lot)
	calls[0].wake()
	w.expectReplies(1, 2)
	receiveCalls(t, lot, 4, 5)
	expectNoMoreStarted(srv, lot)
	w.reset()
}

func TestOverlapNeedsBothRoutesMarked(t *testing.T) {
	const overlapping, plain = parkKey, testKey
	for name, keys := range map[string][2]int16{"neither": {plain, plain}, "first": {overlapping, plain}, "second": {plain, overlapping}} {
		t.Run(name, func(t *testing.T) {
			lot := newParkingLot()
			srv := serve(t, planes.Limits{Workers: 1}, lot.route().Overlapping(), raw(plain, lot.park))
			w := srv.dial()
			w.send(request(keys[0], 1, ""), request(keys[1], 2, ""))
			first := receive(t, lot)
			expectNoMoreStarted(srv, lot)
			first.wake()
			receive(t, lot).wake()
			w.expectReplies(1, 2)
		})
	}
}

func TestOverlapFailureSendsEarlierRepliesAndDropsLaterOnes(t *testing.T) {
	lot := newParkingLot()
	w := serve(t, planes.Limits{}, lot.route().Overlapping()).dial()
	w.send(requests(parkKey, 5))
	calls := receiveCalls(t, lot, 1, 5)
	calls[3].wake()
	calls[2].finish(errors.New("failed in the middle"))
	assert.Equal(t, handlers.Failed, receive(t, calls[2].done).Result)
	assert.Equal(t, handlers.Abandoned, receive(t, calls[3].done).Result)
	assert.Equal(t, handlers.Abandoned, receive(t, calls[4].done).Result)
	calls[1].wake()
	calls[0].wake()
	w.expectReplies(1, 2)
	w.expectEOF()
}

func TestOverlappingCodeOfOneConnectionNeverRunsAtOnce(t *testing.T) {
	const calls = 1000
	var steps handlers.Local[int] // unguarded, for the race detector
	total := make(chan int, 1)
	w := serve(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		count := steps.Of(c.Conn())
		if *count++; *count == 1 {
			c.Conn().OnClose(func() { total <- *count })
		}
		wake := c.Delay(never, func(context.Context, handlers.WakeReason) error {
			*count++
			return nil
		})
		time.AfterFunc(time.Duration(c.CorrelationID()*37%200)*time.Microsecond, wake)
		return nil
	}).Overlapping()).dial()
	w.send(requests(testKey, calls))
	w.expectReplies(1, calls)
	require.NoError(t, w.Close())
	assert.Equal(t, 2*calls, receive(t, total))
}

// Only the first call's function can free the reply that waits behind it.
func TestWokenCallRunsThoughTheRepliesBehindItOverdrawTheBudget(t *testing.T) {
	const budget = 1 << 20
	lot, large := newParkingLot(), replyWithZeros(2*budget)
	w := serve(t, planes.Limits{BudgetBytes: budget}, lot.route().Overlapping(), raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		(<-lot).wake()
		return large(ctx, c)
	}).Overlapping()).dial()
	w.send(request(parkKey, 1, ""), request(testKey, 2, ""))
	w.reply(1)
	assert.Len(t, w.reply(2), 2*budget)
}

// The first call's route has large replies, so it must wait for memory that only the second can free.
func TestWokenCallRunsThoughOneAheadOfItWaitsForMemory(t *testing.T) {
	done := func(context.Context, handlers.WakeReason) error { return nil }
	var wakeFirst func()
	first := func(_ context.Context, c *handlers.Call) error {
		if c.CorrelationID() == 0 {
			c.Append(make([]byte, 100<<10))
		} else {
			wakeFirst = c.Delay(never, done)
		}
		return nil
	}
	second := func(_ context.Context, c *handlers.Call) error {
		c.Append(make([]byte, 400<<10))
		wakeFirst()
		c.Delay(never, done)()
		return nil
	}
	w := serve(t, planes.Limits{BudgetBytes: 1 << 20}, raw(testKey, first).Overlapping(), raw(otherKey, second).Overlapping()).dial()
	w.send(request(testKey, 0, ""))
	w.reply(0)
	w.send(request(testKey, 1, string(make([]byte, 130<<10))), request(otherKey, 2, ""))
	w.reply(1)
	w.reply(2)
}
