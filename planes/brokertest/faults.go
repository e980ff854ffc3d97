package brokertest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
)

// Every takes the place of a request's number, and chooses all the requests of an API.
const Every = -1

var errDropped = errors.New("the test asked for this request to be dropped")

// Fail answers the nth request of an API with an error, and does not serve it. Requests are counted from
// 1, from now and across all nodes. Cause is a *kerr.Error, or wraps one. Undo withdraws the fault.
func (b *Broker) Fail(api kmsg.Key, nth int, cause error) (undo func()) {
	b.t.Helper()
	if code, _ := errors.AsType[*kerr.Error](cause); code == nil {
		b.t.Fatalf("brokertest: Fail needs an error from package kerr, and was given %v", cause)
	}
	return b.Intercept(api, nth, func(handlers.Handler) handlers.Handler {
		return func(_ context.Context, c *handlers.Call) error { return c.Refuse(cause) }
	})
}

// Drop closes the connection in place of serving a request, which is chosen as for [Broker.Fail].
func (b *Broker) Drop(api kmsg.Key, nth int) (undo func()) {
	b.t.Helper()
	return b.Intercept(api, nth, func(handlers.Handler) handlers.Handler {
		return func(context.Context, *handlers.Call) error { return errDropped }
	})
}

// DropReply serves a request and then closes the connection, so the client cannot tell that it took effect.
// The request is chosen as for [Broker.Fail].
func (b *Broker) DropReply(api kmsg.Key, nth int) (undo func()) {
	b.t.Helper()
	return b.Intercept(api, nth, func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			c.BeforeReply(func() error { return errDropped })
			return next(ctx, c)
		}
	})
}

// Delay waits before serving a request, which is chosen as for [Broker.Fail]. Later requests on its
// connection wait behind it. Undo also ends the waits that have begun, as does the end of the test.
func (b *Broker) Delay(api kmsg.Key, nth int, wait time.Duration) (undo func()) {
	b.t.Helper()
	undone, release := context.WithCancel(context.Background())
	withdraw := b.Intercept(api, nth, func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			return b.faults.after(ctx, c, next, func(ctx context.Context) {
				select {
				case <-time.After(wait):
				case <-undone.Done():
				case <-ctx.Done():
				}
			})
		}
	})
	return func() {
		withdraw()
		release()
	}
}

// Intercept passes a request, chosen as for [Broker.Fail], through middleware of your own, which can
// look into it or refuse some of its topics. Where faults choose the same request, the first added is outermost.
func (b *Broker) Intercept(api kmsg.Key, nth int, middleware handlers.Middleware) (undo func()) {
	b.t.Helper()
	if nth < 1 && nth != Every {
		b.t.Fatalf("brokertest: there is no request number %d; count from 1, or use brokertest.Every", nth)
	}
	return b.faults.add(&fault{api: api, remaining: nth, middleware: middleware})
}

// Requests returns how many requests of an API have reached the nodes, failed and dropped ones included.
func (b *Broker) Requests(api kmsg.Key) int {
	b.faults.mu.Lock()
	defer b.faults.mu.Unlock()
	return b.faults.counts[api]
}

type fault struct {
	api        kmsg.Key
	remaining  int // requests up to and including the chosen one, or Every
	middleware handlers.Middleware
}

type faults struct {
	held handlers.Local[int] // a connection's calls that are in after

	mu     sync.Mutex
	armed  []*fault
	counts map[kmsg.Key]int
}

func (f *faults) add(added *fault) (undo func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.armed = append(f.armed, added)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.armed = slices.DeleteFunc(f.armed, func(other *fault) bool { return other == added })
	}
}

// count notes a request, and returns the faults that choose it.
func (f *faults) count(api kmsg.Key) (chosen []handlers.Middleware) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.counts[api]++
	for _, armed := range f.armed {
		if armed.api != api {
			continue
		}
		if armed.remaining != Every {
			armed.remaining--
		}
		if armed.remaining <= 0 {
			chosen = append(chosen, armed.middleware)
		}
	}
	f.armed = slices.DeleteFunc(f.armed, func(armed *fault) bool { return armed.remaining == 0 })
	return chosen
}

func (f *faults) inject(next handlers.Handler) handlers.Handler {
	return func(ctx context.Context, c *handlers.Call) error {
		serve := next
		for _, wrap := range slices.Backward(f.count(kmsg.Key(c.Key()))) {
			serve = wrap(serve)
		}
		if *f.held.Of(c.Conn()) > 0 { // or a pipelined write would overtake one that is delayed
			return f.after(ctx, c, serve, func(context.Context) {})
		}
		return serve(ctx, c)
	}
}

// after serves a call once wait has returned, in its connection's order.
func (f *faults) after(
	ctx context.Context, c *handlers.Call, serve handlers.Handler, wait func(context.Context),
) error {
	held := f.held.Of(c.Conn())
	*held++
	return handlers.Go(ctx, c, func(ctx context.Context) (struct{}, error) {
		wait(ctx)
		return struct{}{}, nil
	}, func(ctx context.Context, _ struct{}, _ error) error {
		*held--
		return serve(ctx, c)
	}, handlers.Interruptible)
}
