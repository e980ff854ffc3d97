package handlers

import (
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
	// API names the route. Unlike Key, it has a fixed set of values whatever clients send.
	API string

	// Key, Version, CorrelationID and ClientID are from the request's header.
	Key, Version  int16
	CorrelationID int32
	ClientID      string

	// Result is how the call ended, and Err the cause if it Failed.
	Result Result
	Err    error

	// RequestBytes and ReplyBytes are the sizes of the two frames, with their length prefixes.
	RequestBytes, ReplyBytes int

	// Received is when the request's last byte was read.
	Received time.Time

	// The stages of the call, which add up to Total: waiting for a worker, running on one, parked,
	// waiting for earlier replies and for the writer, and being written.
	Queue, Local, Delayed, ResponseQueue, Send time.Duration
	Total                                      time.Duration
}

// watch follows a call that somebody wants the outcome of. It outlives the Call's borrowed parts.
type watch struct {
	receipt  requestchannel.Receipt
	outcome  Outcome
	hooks    []func(Outcome)
	conn     *Conn
	received clock.Instant
	answered clock.Instant
}

// record notes everything that is known once the call's own code has finished.
func (w *watch) record(c *Call, now clock.Instant) {
	w.conn, w.received, w.answered = c.conn, c.received, now
	w.receipt.Holder = w
	w.outcome = Outcome{
		API: c.route.name, Key: c.key, Version: c.version, CorrelationID: c.correlationID, ClientID: c.clientID,
		RequestBytes: int(c.requestBytes), ReplyBytes: int(c.replyBytes),
		Received: c.received.Time(),
		Queue:    c.started.Sub(c.received),
		Local:    c.local,
		Delayed:  now.Sub(c.started) - c.local,
	}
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
	for _, hook := range w.hooks {
		w.conn.pipe.RunHook("OnDone", func() { hook(*o) })
	}
}
