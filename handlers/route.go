// Package handlers is where a server's own code meets Sluice: routes, middleware, delayed replies
// and the IO workers that run them.
//
// On one connection, handlers start in request order, one at a time, and replies leave in request
// order. Handlers for different connections run concurrently, on a fixed pool of workers. A handler
// that waits holds its worker, so anything slower than a disk write belongs in [Call.Delay], [Go] or
// [Waitlist.Await].
package handlers

import (
	"context"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/internal/refusal"
	"github.com/sluice/sluice/protocol"
)

// Handler answers one request. Returning nil sends the reply, unless the handler called
// [Call.Delay] or [Call.NoReply]. Returning an error, or panicking, closes the connection once the
// earlier replies have been sent, and costs nothing else. Kafka error codes go in the reply.
//
// The context ends when the reply can no longer be delivered.
type Handler func(ctx context.Context, c *Call) error

// Middleware wraps every route of a [Mux]. It runs after a typed request has been decoded, and may
// answer by filling in the reply and not calling next. It does not wrap delayed functions; use
// [Call.OnDone] to see how a call ended.
//
// The values and the deadline of the context that it passes to next follow the call through every
// wait. Cancelling that context when next returns does not disturb a call that is waiting.
type Middleware func(next Handler) Handler

// Route ties an API to its handler. Make one with [Typed], [Decoded], [Raw] or [Fallback].
type Route struct {
	api         protocol.API
	handler     Handler
	decodes     bool // it is typed
	maxBytes    int
	overlaps    bool
	nonBlocking bool
	fallback    bool
	headerless  bool           // its frames are not Kafka requests
	advertised  []protocol.API // by a fallback
	features    []Feature
	quotas      *LiveQuotas
	guard       Middleware
}

// Typed routes the Kafka request that fn takes, in versions minVersion to maxVersion. The request
// arrives decoded, and the response with its version and defaults set; fn fills it in.
//
// Both structs, and the buffer that byte fields such as produced records point into, are reused once
// fn and its delayed functions have returned. Copy what must last longer, or call [Call.Keep].
//
// Requests may be 1 MiB long, except that Produce may be as long as the plane allows and have
// 100,000 topics, partitions and tagged fields. Produce with acks=0 sends no reply, and closes the
// connection if the response holds an error, as Kafka does.
//
// Null records in a Fetch response are sent as empty. Unlike in Kafka, a request's null array or bytes
// arrive as empty where the schema allows no null. A string above 32,767 bytes closes the connection.
func Typed[T any, Req interface {
	*T
	kmsg.Request
	RequestWith(context.Context, kmsg.Requestor) (Resp, error)
}, Resp kmsg.Response](minVersion, maxVersion int16, fn func(context.Context, *Call, Req, Resp) error) Route {
	var h Handler
	if fn != nil {
		h = func(ctx context.Context, c *Call) error { return fn(ctx, c, c.request.(Req), c.response.(Resp)) }
	}
	return Decoded(protocol.API{Key: Req(new(T)).Key(), MinVersion: minVersion, MaxVersion: maxVersion}, h)
}

// Decoded is [Typed] for a Kafka API that is chosen at run time, as in a proxy's table of them.
// The handler finds the messages in [Call.Request] and [Call.Response].
func Decoded(api protocol.API, h Handler) Route {
	r := Route{api: api, handler: h, decodes: true, maxBytes: refusal.MaxDecodedBytes}
	if api.Key == int16(kmsg.Produce) {
		r.maxBytes = math.MaxInt32
	}
	return r
}

// Raw routes an API whose bodies the handler reads with [Call.Body] and writes with [Call.Append].
// Sluice deals with both headers. Requests may be as long as the plane allows.
func Raw(api protocol.API, h Handler) Route {
	return Route{api: api, handler: h, maxBytes: math.MaxInt32}
}

// Fallback routes every key that has no route of its own, in any version, as [Raw] does. It is for
// proxies. ApiVersions lists the given APIs for it. A key that neither they nor Kafka describe is
// taken to have headers without tagged fields.
func Fallback(h Handler, advertised ...protocol.API) Route {
	r := Raw(protocol.API{}, h)
	r.fallback, r.advertised = true, advertised
	return r
}

// Overlapping returns the route marked so that its delayed replies do not hold back later requests
// on overlapping routes. Five acks=all writes can then wait for replication together. Handlers
// still start in order and one at a time, and replies still leave in order.
func (r Route) Overlapping() Route {
	r.overlaps = true
	return r
}

// NonBlocking returns the route marked with a promise: its handler, and all the Mux's middleware,
// return within microseconds and never wait for a disk, the network or a contended lock. When none
// of a connection's requests is ahead of it, such a request of up to 4 KiB runs on the processor
// that read it, which saves the hand-off to a worker. Breaking the promise stalls that processor's
// connections.
//
// Order, limits and quotas are as on any route. The handler may call [Call.Delay] and attach file
// regions: delayed functions and file reads still run on workers.
func (r Route) NonBlocking() Route {
	r.nonBlocking = true
	return r
}

// Timeout returns the route with a deadline for each of its calls, as the middleware [Timeout] gives.
func (r Route) Timeout(d time.Duration) Route {
	if r.handler != nil {
		r.handler = Timeout(d)(r.handler)
	}
	return r
}

// Guarded returns the route with middleware that runs after all of the Mux's, just before the handler. Routes
// of the same Mux that have no guard share that of the first one that has. So routes that need a check,
// such as of their clients' rights, cannot be served without it, or beside a route that lacks it.
func (r Route) Guarded(guard Middleware) Route {
	r.guard = guard
	return r
}

// MaxRequestBytes returns the route with another cap on its frames, header included. A larger
// request closes its connection. Decoding a typed request other than Produce can allocate 128
// times its size, so raise that cap with care.
func (r Route) MaxRequestBytes(n int) Route {
	r.maxBytes = n
	return r
}
