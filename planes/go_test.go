package planes_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

// appendResult is a finish that answers with the work's result, or with the text of its error.
func appendResult(c *handlers.Call) func(context.Context, []byte, error) error {
	return func(_ context.Context, result []byte, err error) error {
		if err != nil {
			result = []byte(err.Error())
		}
		c.Append(result)
		return nil
	}
}

// chore is work that takes no notice of its context, and goes on until the test ends it.
type chore struct {
	id   int32
	ctx  context.Context
	body []byte
	end  func()
}

type chores chan chore

func (started chores) work(t *testing.T, c *handlers.Call) func(context.Context) ([]byte, error) {
	id, body := c.CorrelationID(), c.Body()
	return func(ctx context.Context) ([]byte, error) {
		ended, end := context.WithCancel(t.Context())
		started <- chore{id, ctx, body, end}
		<-ended.Done()
		return []byte("done"), context.Cause(ctx)
	}
}

func (started chores) route(t *testing.T, options ...handlers.GoOption) handlers.Route {
	return raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		if string(c.Body()) == "silent" {
			c.NoReply()
		}
		return handlers.Go(ctx, c, started.work(t, c), appendResult(c), options...)
	})
}

func (started chores) offloadRoute(t *testing.T) handlers.Route {
	return raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		return handlers.Offload(ctx, c, started.work(t, c), c.Append)
	})
}

func (s *server) awaitParked(count int) {
	s.t.Helper()
	s.await("parked calls", func(p planes.PlaneStats) bool { return p.ParkedCalls == count })
}

func TestGoKeepsAConnectionsOrderOnAnOverlappingRoute(t *testing.T) {
	started := make(chores, 5)
	srv := serve(t, planes.Limits{Workers: 1}, started.route(t).Overlapping())
	w := srv.dial()
	w.send(requests(testKey, 5))
	srv.awaitParked(5)
	for id := int32(1); id <= 5; id++ {
		write := receive(t, started)
		require.Equal(t, id, write.id)
		srv.dial().expectServed()
		require.Empty(t, started, "the next write waits for this one")
		write.end()
		assert.Equal(t, "done", string(w.reply(id)))
	}
}

func TestUnorderedWorkRunsTogether(t *testing.T) {
	started := make(chores, 5)
	w := serve(t, planes.Limits{}, started.route(t, handlers.Unordered).Overlapping()).dial()
	w.send(requests(testKey, 3))
	for _, read := range []chore{receive(t, started), receive(t, started), receive(t, started)} {
		read.end()
	}
	w.expectReplies(1, 3)
}

func TestWorkWaitsForAnEarlierCallOnlyUntilThatHasWorked(t *testing.T) {
	started, wakes := make(chores, 2), make(chan func(), 2)
	srv := serve(t, planes.Limits{}, started.route(t).Overlapping(),
		raw(otherKey, func(_ context.Context, c *handlers.Call) error {
			wakes <- c.Delay(never, func(ctx context.Context, _ handlers.WakeReason) error {
				return handlers.Go(ctx, c, started.work(t, c), func(context.Context, []byte, error) error {
					wakes <- c.Delay(never, replyNow)
					return nil
				})
			})
			return nil
		}).Overlapping())
	w := srv.dial()
	w.send(request(otherKey, 1, ""), request(testKey, 2, ""))
	srv.awaitParked(2)
	receive(t, wakes)()
	for id := int32(1); id <= 2; id++ {
		write := receive(t, started)
		require.Equal(t, id, write.id)
		write.end()
	}
	receive(t, wakes)()
	w.expectReplies(1, 2)
}

func TestSecondWorkOfAnEarlierCallWaitsForWorkThatIsRunning(t *testing.T) {
	started, wakes := make(chores, 3), make(chan func(), 1)
	srv := serve(t, planes.Limits{Workers: 1}, started.route(t).Overlapping(),
		raw(otherKey, func(ctx context.Context, c *handlers.Call) error {
			return handlers.Go(ctx, c, started.work(t, c), func(context.Context, []byte, error) error {
				wakes <- c.Delay(never, func(ctx context.Context, _ handlers.WakeReason) error {
					wakes <- nil
					return handlers.Go(ctx, c, started.work(t, c), appendResult(c))
				})
				return nil
			})
		}).Overlapping())
	w := srv.dial()
	w.send(request(otherKey, 1, ""), request(testKey, 2, ""))
	receive(t, started).end()
	later := receive(t, started)
	receive(t, wakes)()
	receive(t, wakes)
	srv.dial().expectServed()
	require.Empty(t, started)
	later.end()
	receive(t, started).end()
	w.expectReplies(1, 2)
}

func TestGoFailsAtTheEndAndLaterWorkNeverStarts(t *testing.T) {
	type work = func(context.Context) (int, error)
	type finish = func(context.Context, int, error) error
	ignore := func(context.Context, int, error) error { return nil }
	for cause, tc := range map[string]struct {
		work   work
		finish finish
	}{
		"in finish": {
			func(context.Context) (int, error) { return 0, nil },
			func(context.Context, int, error) error { return errors.New("in finish") },
		},
		"in work": {func(context.Context) (int, error) { return 0, errors.New("in work") }, nil},
		"blew up": {func(context.Context) (int, error) { panic("blew up") }, ignore},
		"Goexit":  {func(context.Context) (int, error) { runtime.Goexit(); return 0, nil }, ignore},
	} {
		started := make(chores, 1)
		srv := serve(t, planes.Limits{}, started.route(t).Overlapping(),
			raw(otherKey, func(ctx context.Context, c *handlers.Call) error {
				return handlers.Go(ctx, c, tc.work, tc.finish)
			}).Overlapping())
		w := srv.dial()
		w.send(request(otherKey, 1, ""), request(testKey, 2, ""))
		w.expectEOF()
		srv.awaitLog(cause)
		srv.awaitEmpty()
		assert.Empty(t, started, cause)
	}
}

func TestDrainLetsWorkFinishUnlessItIsInterruptible(t *testing.T) {
	started, polls := make(chores, 2), make(chores, 1)
	srv := serve(t, planes.Limits{}, started.route(t), raw(otherKey, func(ctx context.Context, c *handlers.Call) error {
		return handlers.Go(ctx, c, polls.work(t, c), appendResult(c), handlers.Interruptible)
	}))
	writer, poller := srv.dial(), srv.dial()
	writer.send(requests(testKey, 2))
	poller.send(requests(otherKey, 1))
	write, poll := receive(t, started), receive(t, polls)
	stopped := shutDownInBackground(t, srv.Server.Server)
	receive(t, poll.ctx.Done())
	poll.end()
	assert.Equal(t, handlers.ErrShuttingDown.Error(), string(poller.reply(1)))
	poller.expectEOF()
	write.end()
	receive(t, started).end()
	assert.Equal(t, "done", string(writer.reply(1)))
	assert.Equal(t, "done", string(writer.reply(2)))
	writer.expectEOF()
	assert.NoError(t, receive(t, stopped))
}

func TestShutdownWaitsForTheWorkOfAClientThatHasGone(t *testing.T) {
	started := make(chores, 1)
	for name, route := range map[string]handlers.Route{"Go": started.route(t), "Offload": started.offloadRoute(t)} {
		srv := serve(t, planes.Limits{}, route)
		w := srv.dial()
		w.send(request(testKey, 1, "on loan"))
		work := receive(t, started)
		w.reset()
		receive(t, work.ctx.Done())
		ctx, cancel := context.WithTimeout(t.Context(), shortDeadline)
		require.ErrorIs(t, srv.Shutdown(ctx), context.DeadlineExceeded, name)
		cancel()
		assert.Equal(t, "on loan", string(work.body), name)
		work.end()
		require.NoError(t, srv.Shutdown(t.Context()), name)
	}
}

func TestOffloadsAfterAResetStillTakeTurns(t *testing.T) {
	started := make(chores, 5)
	srv := serve(t, planes.Limits{Workers: 1, CloseGrace: patience}, started.offloadRoute(t))
	w := srv.dial()
	w.send(requests(testKey, 3))
	work := receive(t, started)
	w.reset()
	for id := int32(1); id < 3; id++ {
		receive(t, work.ctx.Done())
		srv.dial().expectServed()
		require.Empty(t, started)
		work.end()
		work = receive(t, started)
		require.Equal(t, id+1, work.id)
	}
	work.end()
}

func TestWorkThatExpectsNoReplyOutlastsItsClientButNotACut(t *testing.T) {
	started := make(chores, 2)
	srv := serve(t, planes.Limits{}, started.route(t).Overlapping())
	w := srv.dial()
	w.send(request(testKey, 1, "silent"), request(testKey, 2, "silent"))
	srv.awaitParked(2)
	w.reset()
	srv.dial().expectServed()
	receive(t, started).end()
	second := receive(t, started)
	require.NoError(t, second.ctx.Err())
	cut, cancel := context.WithCancel(t.Context())
	cancel()
	require.Error(t, srv.Shutdown(cut))
	receive(t, second.ctx.Done())
	second.end()
}

func TestHooksRunAfterAbandonedWork(t *testing.T) {
	started, events := make(chores, 1), make(chan string, 3)
	srv := serve(t, planes.Limits{Workers: 1}, raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		c.OnDone(func(o handlers.Outcome) { events <- o.Result.String() })
		c.Conn().OnClose(func() { events <- "closed" })
		return handlers.Go(ctx, c, started.work(t, c), func(context.Context, []byte, error) error {
			events <- "finish"
			return nil
		})
	}))
	w := srv.dial()
	w.send(requests(testKey, 1))
	work := receive(t, started)
	w.reset()
	receive(t, work.ctx.Done())
	srv.dial().expectServed()
	require.Empty(t, events)
	work.end()
	assert.Equal(t, []string{"abandoned", "closed"}, []string{receive(t, events), receive(t, events)})
}

func TestAwaitHandsOnToWork(t *testing.T) {
	for _, readyAtTry := range []int32{1, 2, 3} {
		var (
			list  handlers.Waitlist[string]
			tries atomic.Int32
		)
		w := serve(t, planes.Limits{}, raw(testKey, func(ctx context.Context, c *handlers.Call) error {
			return list.Await(ctx, c, []string{"a"}, never, func(ctx context.Context, _ bool) (bool, error) {
				list.Notify("a")
				if tries.Add(1) < readyAtTry {
					return false, nil
				}
				read := func(context.Context) ([]byte, error) { return []byte("read"), nil }
				return false, handlers.Go(ctx, c, read, appendResult(c))
			})
		})).dial()
		w.send(requests(testKey, 1))
		assert.Equal(t, "read", string(w.reply(1)))
		assert.Equal(t, readyAtTry, tries.Load())
	}
}

func TestFinishedAwaitDoesNotWakeALaterDelay(t *testing.T) {
	var list handlers.Waitlist[string]
	w := serve(t, planes.Limits{}, raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		tries := 0
		err := list.Await(ctx, c, []string{"a"}, never, func(context.Context, bool) (bool, error) {
			tries++
			list.Notify("a")
			return tries == 2, nil
		})
		c.Delay(shortDeadline, func(_ context.Context, why handlers.WakeReason) error {
			c.Append([]byte(strconv.FormatBool(why == handlers.TimedOut)))
			return nil
		})
		list.Notify("a")
		return err
	})).dial()
	w.send(requests(testKey, 1))
	assert.Equal(t, "true", string(w.reply(1)))
}

// A program may rely on such a hook to end work that does not watch its context.
func TestOffloadHoldsTheCloseHookOnlyForTheGrace(t *testing.T) {
	started, closed := make(chan struct{}), make(chan struct{})
	srv := serve(t, planes.Limits{CloseGrace: time.Millisecond}, raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		c.Conn().OnClose(func() { close(closed) })
		return handlers.Offload(ctx, c, func(context.Context) (int, error) {
			close(started)
			<-closed
			return 0, nil
		}, func(int) { assert.Fail(t, "finish ran") })
	}))
	w := srv.dial()
	w.send(request(testKey, 1, ""))
	receive(t, started)
	w.reset()
	receive(t, closed)
}
