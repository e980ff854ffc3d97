package planes_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

type traceKey struct{}

// traced is middleware as people write it: a value, a timeout and a deferred cancel.
func traced(timeout time.Duration) handlers.Middleware {
	return func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			ctx, cancel := context.WithTimeout(context.WithValue(ctx, traceKey{}, "trace"), timeout)
			defer cancel()
			return next(ctx, c)
		}
	}
}

func describeContext(ctx context.Context) []byte {
	_, hasDeadline := ctx.Deadline()
	return fmt.Appendf(nil, "%v %t %v", ctx.Value(traceKey{}), hasDeadline, ctx.Err())
}

// everyWait returns a handler for each way to wait, which answers with the context that it has
// afterwards. The wait ends after the given time, unless the context does first.
func everyWait(wait time.Duration) map[string]handlers.Handler {
	var list handlers.Waitlist[int]
	work := func(ctx context.Context) ([]byte, error) { //nolint:unparam // the signature is Go's
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
		return describeContext(ctx), nil
	}
	return map[string]handlers.Handler{
		"Delay": func(_ context.Context, c *handlers.Call) error {
			c.Delay(wait, func(ctx context.Context, _ handlers.WakeReason) error {
				c.Append(describeContext(ctx))
				return nil
			})
			return nil
		},
		"Await": func(ctx context.Context, c *handlers.Call) error {
			return list.Await(ctx, c, []int{1}, wait, func(ctx context.Context, last bool) (bool, error) {
				if last {
					c.Append(describeContext(ctx))
				}
				return false, nil
			})
		},
		"Offload": func(ctx context.Context, c *handlers.Call) error { return handlers.Offload(ctx, c, work, c.Append) },
		"Go": func(ctx context.Context, c *handlers.Call) error {
			return handlers.Go(ctx, c, work, appendResult(c))
		},
		"finish": func(ctx context.Context, c *handlers.Call) error {
			return handlers.Go(ctx, c, work, func(ctx context.Context, _ []byte, _ error) error {
				c.Append(describeContext(ctx))
				return nil
			})
		},
		"Go after Delay": func(_ context.Context, c *handlers.Call) error {
			c.Delay(0, func(ctx context.Context, _ handlers.WakeReason) error {
				return handlers.Go(ctx, c, work, appendResult(c))
			})
			return nil
		},
	}
}

func askThrough(t *testing.T, route handlers.Route, middleware ...handlers.Middleware) string {
	mux := handlers.NewMux(route)
	mux.Use(middleware...)
	w := serveConfig(t, planes.Config{Data: planes.Plane{Mux: mux}}).dial()
	defer w.Close()
	w.send(requests(testKey, 1))
	return string(w.reply(1))
}

func TestMiddlewaresContextFollowsEveryWaitAndItsCancelDoesNot(t *testing.T) {
	for name, h := range everyWait(5 * time.Millisecond) {
		assert.Equal(t, "trace true <nil>", askThrough(t, raw(testKey, h), traced(never)), name)
	}
}

func TestDeadlineEndsEveryWait(t *testing.T) {
	const soon, passed = 5 * time.Millisecond, " true context deadline exceeded"
	for name, h := range everyWait(never) {
		route := raw(testKey, h)
		assert.Equal(t, "trace"+passed, askThrough(t, route, traced(soon)), name)
		assert.Equal(t, "trace"+passed, askThrough(t, route, handlers.Timeout(soon), traced(never)), name)
		assert.Equal(t, "<nil>"+passed, askThrough(t, route.Timeout(soon)), name)
	}
}

func TestCallIsToldOfItsDeadlineOnce(t *testing.T) {
	route := raw(testKey, func(_ context.Context, c *handlers.Call) error {
		c.Delay(never, func(context.Context, handlers.WakeReason) error {
			began := time.Now()
			c.Delay(shortDeadline, func(context.Context, handlers.WakeReason) error {
				c.Append(fmt.Append(nil, time.Since(began) >= shortDeadline))
				return nil
			})
			return nil
		})
		return nil
	})
	assert.Equal(t, "true", askThrough(t, route.Timeout(time.Millisecond)))
}

func TestDeadlineGivenToOneStepDoesNotBindTheNext(t *testing.T) {
	route := raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		ctx, cancel := context.WithTimeout(context.WithValue(ctx, traceKey{}, "step"), time.Millisecond)
		defer cancel()
		stall := func(ctx context.Context) (int, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		}
		return handlers.Go(ctx, c, stall, func(ctx context.Context, _ int, err error) error {
			c.Append(fmt.Appendf(nil, "%v, then %s", err, describeContext(ctx)))
			return nil
		})
	})
	assert.Equal(t, "context deadline exceeded, then step false <nil>", askThrough(t, route))
}

func TestOffloadStillEndsWithItsOwnContext(t *testing.T) {
	started, cancels := make(chores, 1), make(chan context.CancelCauseFunc, 1)
	srv := serve(t, planes.Limits{Workers: 1}, raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		ctx, cancel := context.WithCancelCause(ctx)
		cancels <- cancel
		return handlers.Offload(ctx, c, started.work(t, c), c.Append)
	}))
	srv.dial().send(requests(testKey, 1))
	work := receive(t, started)
	srv.dial().expectServed() // so the handler has returned
	cause := errors.New("no longer wanted")
	receive(t, cancels)(cause)
	receive(t, work.ctx.Done())
	assert.Equal(t, cause, context.Cause(work.ctx))
}

func TestOffloadThatShedsItsContextShedsTheDeadlineToo(t *testing.T) {
	offload := everyWait(time.Millisecond)["Offload"]
	route := raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		return offload(context.WithoutCancel(ctx), c)
	})
	assert.Equal(t, "trace false <nil>", askThrough(t, route, traced(never)))
}

func TestContextFollowsACallThatMiddlewareHasHeldBack(t *testing.T) {
	hold := func(next handlers.Handler) handlers.Handler {
		return func(_ context.Context, c *handlers.Call) error {
			c.Delay(0, func(ctx context.Context, _ handlers.WakeReason) error { return next(ctx, c) })
			return nil
		}
	}
	for name, h := range everyWait(time.Millisecond) {
		reply := askThrough(t, raw(testKey, h), handlers.Timeout(never), hold, traced(never))
		assert.Equal(t, "trace true <nil>", reply, name)
	}
}
