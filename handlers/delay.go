package handlers

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/requestchannel"
)

// WakeReason says why a delayed function is running.
type WakeReason uint8

const (
	// Woken means that the wake function was called.
	Woken WakeReason = iota
	// TimedOut means that the timeout has passed, or the call's deadline. A call is told of its deadline once.
	TimedOut
	// ShuttingDown means that the server is stopping, and the call should answer with what it has.
	// A call is told so once. If it delays again, Shutdown waits for it.
	ShuttingDown
)

// Delay puts off the reply and frees the worker. After the handler has returned nil, the first of
// wake, the timeout and shutdown has fn run, once, on a worker. Like a handler, fn completes the
// reply, returns an error or calls Delay again. Its context has the values and the deadline that
// middleware gave the handler's.
//
// Wake may be called from anywhere, at any time and any number of times, and never blocks. Every
// Delay of one call returns an equivalent wake, and one that arrives while fn is running wakes the
// next Delay, so none is lost.
//
// If the connection is reset or cut by the server, or the client has closed it and the plane's
// CloseGrace runs out, fn is skipped. Clean up in [Call.OnDone], which runs either way. A call that
// expects no reply, such as an acks=0 write, does not need its client and so outlasts it.
//
// Later requests on the connection wait, unless they and this one are on [Route.Overlapping] routes.
// Delay panics if an earlier delay has not run yet.
func (c *Call) Delay(timeout time.Duration, fn func(context.Context, WakeReason) error) (wake func()) {
	return c.delayUntil(clock.Now().Add(timeout), fn).wake
}

func (c *Call) delayUntil(deadline clock.Instant, fn func(context.Context, WakeReason) error) *delay {
	d := c.ensureDelay()
	if fn == nil || d.fn != nil {
		panic("handlers: Delay needs a function, and may be called once before it runs")
	}
	d.fn, d.deadline = fn, deadline
	if c.deadline != 0 && !d.toldOfDeadline {
		d.deadline = min(deadline, c.deadline)
	}
	return d
}

func (c *call) delayed() bool { return c.delay != nil && c.delay.fn != nil }

func (c *Call) ensureDelay() *delay {
	if c.delay == nil {
		c.delay = &delay{pipe: c.conn.pipe}
	}
	return c.delay
}

// delay is the waiting state of a call. Only wake may be used off the connection's worker.
type delay struct {
	pipe     *requestchannel.Conn
	woken    atomic.Bool
	fn       func(context.Context, WakeReason) error // nil unless a delay is pending
	deadline clock.Instant
	resumed  resumedContext

	job       *job    // if set, fn waits for it and for nothing else
	waiter    *waiter // its place on a Waitlist
	watchCost int32   // charged to the budget for that

	wantedBytes int // if set, fn waits for a reservation and for nothing else

	toldOfShutdown bool
	toldOfDeadline bool
	hasWorked      bool // a job of the call's has finished
}

func (d *delay) wake() {
	if !d.woken.Load() && !d.woken.Swap(true) {
		d.pipe.WakeWorker()
	}
}

// dueAt returns when the function should run. Zero means at once.
func (d *delay) dueAt(draining bool) clock.Instant {
	switch {
	case d.job != nil && (d.job.abandoned || !d.job.returned.Load()):
		return clock.Never
	case d.job != nil, d.wantedBytes > 0, d.woken.Load(), draining && !d.toldOfShutdown:
		return 0
	case d.waiter != nil && d.waiter.notified.Load():
		return 0
	default:
		return d.deadline
	}
}

// take ends a delay that is due.
func (d *delay) take(draining bool) (func(context.Context, WakeReason) error, WakeReason) {
	fn := d.fn
	d.fn = nil
	if d.job != nil {
		d.job, d.hasWorked = nil, true
		return fn, Woken
	}
	if d.wantedBytes > 0 {
		d.wantedBytes = 0
		return fn, Woken
	}
	woken := d.woken.Swap(false)
	notified := d.waiter != nil && d.waiter.notified.Swap(false)
	switch {
	case woken || notified:
		return fn, Woken
	case draining && !d.toldOfShutdown:
		d.toldOfShutdown = true
		return fn, ShuttingDown
	default:
		return fn, TimedOut
	}
}

// resume returns the handler that runs a call's delayed function, which must be due.
func resume(draining bool) Handler {
	return func(_ context.Context, c *Call) error {
		fn, reason := c.delay.take(draining)
		if reason == TimedOut && c.delay.deadline == c.deadline {
			c.delay.toldOfDeadline = true
		}
		return fn(c.laterContext(), reason)
	}
}

func (d *delay) stopWatching() {
	if d.waiter != nil {
		d.waiter.leave()
		d.waiter = nil
	}
}

func (d *delay) end() {
	d.woken.Store(true) // so that late wakes do nothing
	d.fn = nil
	d.stopWatching()
	d.resumed.end()
	if d.job != nil {
		d.job.end()
		d.job = nil
	}
}
