package handlers

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/machine"
	"github.com/sluice/sluice/internal/waiting"
	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/requestchannel"
)

// A run is one turn of a connection on a worker. It ends at either bound, so that one busy
// connection cannot starve the others.
const (
	runCalls = 64
	runTime  = time.Millisecond
)

type worker struct {
	pool  *Pool
	taker *requestchannel.Taker // nil for a processor's stand-in
	loan  loan

	// holding is the connection whose replies wait, unwritten, while more of its code runs.
	holding atomic.Pointer[requestchannel.Conn]

	now       clock.Instant // read after each call
	yieldedAt clock.Instant
	runStart  clock.Instant
	calls     int   // in this run
	active    *Call // whose code is running
	spares    spares
	situation situation
	request   parsedRequest
}

var (
	errGoexit       = errors.New("the handler called runtime.Goexit")
	errLoginExpired = errors.New("the login has expired and was not renewed")
)

func (w *worker) work() {
	dismissed := false
	defer func() {
		if !dismissed { // user code has ended the goroutine, as t.FailNow does
			w.failActive()
			w.pool.goroutines.Go(w.work)
		}
	}()
	for {
		pipe, waited := w.taker.Take()
		if pipe == nil {
			dismissed = true
			w.pool.forget(w)
			return
		}
		w.now, w.loan = clock.Now(), loan{}
		if waited {
			w.yieldedAt = w.now
		}
		w.run(w.pool.connOf(pipe))
		w.yieldIfDue()
	}
}

// failActive ends the run of a handler that has ended its goroutine, if one has.
func (w *worker) failActive() {
	call := w.active
	if call == nil {
		return
	}
	w.active = nil
	c := call.conn
	c.settle(call, errGoexit, clock.Now())
	w.endRun(c, step{wait: waiting.State{For: waiting.Worker}, until: w.now})
}

func (w *worker) run(c *Conn) {
	c.worker = w
	flags := c.pipe.Flags()
	if flags&requestchannel.Aborted != 0 {
		c.noticeDeparture(flags, w.now)
		c.close(w.now)
		return
	}
	w.endRun(c, w.runCalls(c))
}

// runCalls takes a connection's steps until it has to wait, and returns that last one.
func (w *worker) runCalls(c *Conn) step {
	w.calls, w.runStart = 0, w.now
	for {
		if c.backlogged {
			w.flush(c)
		}
		flags := c.pipe.Flags()
		c.noticeDeparture(flags, w.now)
		w.observe(c, flags)
		next := w.situation.next(c.pipe)
		switch next.action {
		case resumeCall:
			w.resume(c.pending.At(next.call), w.situation.calls[next.call], flags&requestchannel.Draining != 0)
		case startRequest:
			w.start(c)
		case wait:
			return next
		}
	}
}

func (w *worker) resume(call *Call, seen pendingCall, draining bool) {
	expired := seen.expiresAt != 0 && seen.expiresAt <= w.now
	if seen.replyBytes > 0 && !expired {
		call.reservation = reservation{bytes: seen.replyBytes, guessed: call.delay.wantedBytes == 0}
	}
	w.invoke(call, resume(draining))
}

// start runs the request that observe has described.
func (w *worker) start(c *Conn) {
	granted, err := w.situation.request.demand, w.request.malformed
	call := c.newCall(&w.request, w.now)
	call.reservation = reservation{bytes: granted.replyBytes, guessed: granted.replyBytes > 0}
	if call.route.decodes && err == nil {
		err = call.decode(granted.decodeBytes > 0)
	}
	c.pipe.EndDecode()
	switch {
	case err != nil:
		c.fail(call, requestchannel.BadRequest, err, w.now)
	case c.expired(call):
		c.fail(call, requestchannel.LoginExpired, errLoginExpired, w.now)
	default:
		if c.quota != nil {
			call.meter(c.quota)
		}
		w.invoke(call, call.route.handler)
	}
}

func (w *worker) flush(c *Conn) {
	if c.backlogged && w.onProcessor() { // the output may include a file region
		c.pipe.WakeWorker()
		return
	}
	c.backlogged = !c.pipe.Flush()
}

// endRun writes the run's replies, and leaves the connection waiting as the last step says.
func (w *worker) endRun(c *Conn, last step) {
	if w.calls > 1 {
		w.holding.Store(nil)
	}
	w.spares.dropMessages()
	w.request.header.ClientID = nil // which would keep its frame alive
	c.tendWork(c.pipe.Flags()&requestchannel.Draining != 0, w.now)

	wasBacklogged := c.backlogged
	w.flush(c)
	state := last.wait
	state.Unanswered = c.pending.Len() > 0
	state.Writing = state.Unanswered && c.pending.At(0).key == int16(kmsg.Produce)
	if c.backlogged {
		state.For, state.TakesRequests = waiting.Socket, false
	}
	switch state.For {
	case waiting.ReplyMemory, waiting.DecodeMemory, waiting.Worker: // it is on its way to using any reservation
	case waiting.Quota:
		c.awaitQuota(w.now)
		fallthrough
	default:
		if c.pending.Len() == 0 || c.pending.At(0).reservation.bytes == 0 {
			c.pipe.Unreserve()
		}
	}
	if last.until <= w.now || (wasBacklogged && !c.backlogged) {
		c.pipe.WakeWorker()
	} else {
		c.alarm.Set(w.now, last.until, c.pipe)
	}
	c.pipe.EndRun(state, w.now)
}

// newCall uses up the connection's next frame.
func (c *Conn) newCall(r *parsedRequest, now clock.Instant) *Call {
	h := &r.header
	if c.origin == nil || c.origin.clientID != string(h.ClientID) {
		c.origin = &origin{conn: c, clientID: string(h.ClientID)}
	}
	call := c.worker.spares.newCall()
	call.origin, call.correlationID, call.key, call.version = c.origin, h.CorrelationID, h.Key, h.Version
	call.route, call.flexible, call.started = r.route, r.flexible, now
	call.frame = c.pipe.Next()
	call.received = min(call.frame.Received(), now)
	call.bodyAt = int32(len(call.frame.Bytes) - r.bodyBytes)
	call.requestBytes = int32(protocol.PrefixBytes + len(call.frame.Bytes))
	call.noReply = !protocol.ExpectsReply(h.Key, h.Version, call.Body())
	if c.pool.keepsStats || len(c.pool.observers) > 0 {
		call.watch = newWatch()
	}
	return call
}

func (c *Call) decode(charge bool) error {
	req, resp := c.conn.worker.spares.messages(c.key, c.version)
	if err := protocol.DecodeRequest(req, c.Body()); err != nil {
		return err
	}
	c.request, c.response = req, resp
	if charge {
		c.recharge(&c.requestCost, protocol.Footprint(req))
	}
	return nil
}

// invoke runs a call's code and acts on what it returns.
func (w *worker) invoke(call *Call, h Handler) {
	w.calls++
	if w.calls > 1 && !w.standsIn() {
		w.pool.flusher.watch(w, call.conn.pipe)
	}
	began := w.now
	w.active = call
	err := protect(h, call)
	w.active = nil
	w.now = clock.Now()
	call.local += w.now.Sub(began)
	w.notePace(call, w.now.Sub(began))
	call.conn.settle(call, err, w.now)
}

func protect(h Handler, call *Call) (err error) {
	defer recoverInto(&err)
	if err := h(call.conn.ctx, call); err != nil || call.delayed() {
		return err
	}
	for _, hook := range slices.Backward(call.beforeReply) {
		if err := hook(); err != nil {
			return err
		}
	}
	call.beforeReply = nil
	return nil
}

// recoverInto, when deferred, turns a panic into an error that costs one connection.
func recoverInto(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
	}
}

// yieldIfDue lets other goroutines run. A worker with a backlog never blocks, and the scheduler
// would otherwise leave the control plane waiting 10 ms behind each of them.
func (w *worker) yieldIfDue() {
	if after := w.pool.channel.Limits().YieldAfter; after >= 0 && w.now.Sub(w.yieldedAt) >= after {
		if w.now.Sub(w.runStart) >= after {
			machine.YieldThread() // after a long run, the control plane's threads may be waiting for the CPU itself
		}
		runtime.Gosched()
		w.yieldedAt = clock.Now()
	}
}
