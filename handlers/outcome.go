package handlers

import (
	"net"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/requestchannel"
)

// Result is how a call ended.
type Result uint8

const (
	// Replied means that the socket took the whole reply.
	Replied Result = iota
	// NotReplied means that the call succeeded and no reply was due.
	NotReplied
	// Failed means that the request was malformed, or its handler returned an error or panicked.
	Failed
	// Abandoned means that the connection ended before the reply could be made or written.
	Abandoned
)

// String returns the result as it appears in logs and metrics.
func (r Result) String() string {
	return [...]string{Replied: "replied", NotReplied: "no_reply", Failed: "failed", Abandoned: "abandoned"}[r]
}

// Outcome is the record of a finished call.
type Outcome struct {
	// Plane is "data" or "control".
	Plane string

	// These describe the connection, as [Conn]'s methods do.
	Listener                      string
	RemoteAddr                    net.Addr
	Principal                     Principal
	SoftwareName, SoftwareVersion string

	// API names the route. Unlike Key, it has a fixed set of values whatever clients send.
	API string

	// Key, Version, CorrelationID and ClientID are from the request's header.
	Key, Version  int16
	CorrelationID int32
	ClientID      string

	// Result is how the call ended, and Err the cause if it Failed.
	Result Result
	Err    error

	// ErrorCode is the first Kafka error code in a typed reply, or 0.
	ErrorCode int16

	// RequestBytes and ReplyBytes are the sizes of the two frames, with their length prefixes.
	RequestBytes, ReplyBytes int

	// Received is when the request's last byte was read.
	Received time.Time

	// The stages of the call, which add up to Total: waiting for a worker, running on one, parked,
	// waiting for earlier replies and for the writer, and being written.
	Queue, Local, Delayed, ResponseQueue, Send time.Duration
	Total                                      time.Duration

	// Throttle is how long the connection was paused for its quota after this call.
	Throttle time.Duration
}

// watch follows a call that somebody wants the outcome of. It outlives the Call's borrowed parts.
type watch struct {
	receipt  requestchannel.Receipt
	outcome  Outcome
	hooks    []func(Outcome)
	conn     *Conn
	stats    *routeStats
	received clock.Instant
	answered clock.Instant
}

var watches = sync.Pool{New: func() any { return new(watch) }}

func newWatch() *watch { return watches.Get().(*watch) }

// record notes everything that is known once the call's own code has finished.
func (w *watch) record(c *Call, now clock.Instant) {
	w.conn, w.stats, w.received, w.answered = c.conn, c.route.stats, c.received, now
	w.receipt.Holder = w
	o, conn := &w.outcome, c.conn
	o.Version, o.ErrorCode = c.version, c.route.errorCode(c.response)
	o.RequestBytes, o.ReplyBytes = int(c.requestBytes), int(c.replyBytes)
	o.Queue, o.Local, o.Delayed = c.started.Sub(c.received), c.local, now.Sub(c.started)-c.local
	if len(w.hooks)+len(conn.pool.observers) == 0 {
		return // the statistics need no more
	}
	o.Plane, o.Listener, o.RemoteAddr, o.Principal = conn.pool.plane, conn.Listener(), conn.RemoteAddr(), conn.principal
	o.SoftwareName, o.SoftwareVersion = conn.Software()
	o.API, o.Key, o.CorrelationID, o.ClientID = c.route.name, c.key, c.correlationID, c.clientID
	o.Received = c.received.Time()
}

// Settled implements requestchannel.ReceiptHolder.
func (w *watch) Settled(written bool, began clock.Instant) {
	now := clock.Now()
	if began != 0 {
		w.outcome.Send = now.Sub(max(began, w.answered))
	}
	if written {
		w.finish(Replied, nil, now)
	} else {
		w.finish(Abandoned, nil, now)
	}
}

func (w *watch) finish(result Result, err error, now clock.Instant) {
	o := &w.outcome
	o.Result, o.Err = result, err
	o.ResponseQueue = now.Sub(w.answered) - o.Send
	o.Total = now.Sub(w.received)
	if w.conn.pool.keepsStats {
		w.stats.add(o)
	}
	for _, hook := range w.hooks {
		w.conn.pipe.RunHook("OnDone", func() { hook(*o) })
	}
	for _, observe := range w.conn.pool.observers {
		w.conn.pipe.RunHook("an observer", func() { observe(*o) })
	}
	if len(w.hooks)+len(w.conn.pool.observers) > 0 {
		w.conn.noteHookPace(clock.Now().Sub(now))
	}
	*w = watch{}
	watches.Put(w)
}
