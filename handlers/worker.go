package handlers

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/spin"
	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/requestchannel"
)

// A run is one turn of a connection on a worker. It ends at either bound, so that one busy
// connection cannot starve the others.
const (
	runCalls = 64
	runTime  = time.Millisecond
)

// A body that could decode to more than this takes its turn at the decode gate and is charged
// straight away. Smaller ones are bounded by the number of workers, and charged if they park.
const gatedDecodeBytes = 1 << 20

type worker struct {
	pool  *Pool
	taker *requestchannel.Taker // nil for a processor's stand-in

	// holding is the connection whose replies wait, unwritten, while more of its code runs.
	holding atomic.Pointer[requestchannel.Conn]

	now       clock.Instant // read after each call
	yieldedAt clock.Instant
	runStart  clock.Instant
	calls     int   // in this run
	active    *Call // whose code is running
	spares    spares
}

var (
	errGoexit       = errors.New("the handler called runtime.Goexit")
	errLoginExpired = errors.New("the login has expired and was not renewed")
)

func (w *worker) work() {
	defer func() {
		if w.active != nil {
			w.failActive()
			w.pool.goroutines.Go(w.work)
		}
	}()
	for {
		pipe, waited := w.taker.Take()
		if pipe == nil {
			w.pool.forget(w)
			return
		}
		if w.now = clock.Now(); waited {
			w.yieldedAt = w.now
		}
		w.run(w.pool.connOf(pipe))
		w.yieldIfDue()
	}
}

// failActive ends the run of a handler that has ended its goroutine, as t.FailNow does.
func (w *worker) failActive() {
	call := w.active
	w.active = nil
	call.conn.settle(call, errGoexit, clock.Now())
	w.endRun(call.conn, true)
}

func (w *worker) run(c *Conn) {
	c.worker = w
	flags := c.pipe.Flags()
	c.noticeDeparture(flags, w.now)
	if flags&requestchannel.Aborted != 0 {
		c.close(w.now)
		return
	}
	w.runCalls(c)
}

func (w *worker) runCalls(c *Conn) {
	w.calls, w.runStart = 0, w.now
	for w.calls < runCalls && w.now.Sub(w.runStart) < runTime {
		if !w.step(c) {
			return
		}
	}
	w.endRun(c, true)
}

// step runs one delayed function or handler. If none can run, it ends the run and returns false.
func (w *worker) step(c *Conn) bool {
	if c.backlogged {
		w.flush(c)
	}
	flags := c.pipe.Flags()
	c.noticeDeparture(flags, w.now)
	draining := flags&requestchannel.Draining != 0
	if call := c.nextDue(draining, w.now); call != nil && !w.standsIn() {
		w.invoke(call, resume(draining))
		return true
	}
	if open := flags&requestchannel.Refusing == 0 && c.admits(nil); !open || c.backlogged {
		w.endRun(c, open) // whose flush may yet clear the backlog
		return false
	}
	frame, ok := c.pipe.Peek()
	startable := ok && (!w.standsIn() || c.runsOnProcessor(frame))
	if startable && w.start(c, frame) {
		return true
	}
	w.endRun(c, !startable)
	return false
}

func (w *worker) flush(c *Conn) {
	if c.backlogged && w.standsIn() { // the output may include a file region
		c.pipe.Wake()
		return
	}
	c.backlogged = !c.pipe.Flush()
}

func (w *worker) endRun(c *Conn, hungry bool) {
	if w.calls > 1 {
		w.holding.Store(nil)
	}
	w.spares.dropMessages()
	c.tendWork(c.pipe.Flags()&requestchannel.Draining != 0, w.now)
	w.flush(c)
	c.setAlarm(c.pipe.Flags(), w.now)
	c.pipe.Return(hungry && !c.backlogged, c.pending.Len() > 0, w.now)
}

// start runs or refuses the request in frame. It returns false if the request has to wait, in
// which case whatever it waits for wakes the connection.
func (w *worker) start(c *Conn, frame []byte) bool {
	r, flexible, err := c.route(frame)
	if err != nil {
		c.pipe.Refuse(requestchannel.BadRequest, err)
		return true
	}
	if !c.admits(r) || !c.mayStart(r, len(frame)) {
		return false
	}
	header, body := protocol.RequestHeader{Key: r.api.Key}, frame
	if !r.headerless {
		header, body, err = protocol.ParseRequestHeader(frame, flexible)
	}
	if err != nil {
		c.pipe.Refuse(requestchannel.BadRequest, fmt.Errorf("%s: %w", r.name, err))
		return true
	}
	if c.throttled(header.ClientID, w.now) {
		c.awaitQuota(w.now)
		return false
	}
	cost := 0
	if r.decodes {
		cost, err = protocol.DecodeCost(header.Key, header.Version, body)
	}
	gated := cost > gatedDecodeBytes
	if gated && !c.pipe.BeginDecode(cost) {
		return false
	}

	call := c.newCall(r, header, flexible, len(body), w.now)
	if r.decodes && err == nil {
		err = call.decode(gated)
	}
	if gated {
		c.pipe.EndDecode()
	}
	switch {
	case err != nil:
		c.fail(call, requestchannel.BadRequest, err, w.now)
	case c.expired(call):
		c.fail(call, requestchannel.LoginExpired, errLoginExpired, w.now)
	default:
		if c.quota != nil {
			call.meter(c.quota)
		}
		w.invoke(call, r.handler)
	}
	return true
}

// newCall uses up the connection's next frame.
func (c *Conn) newCall(r *route, h protocol.RequestHeader, flexible bool, bodyBytes int, now clock.Instant) *Call {
	if c.origin == nil || c.origin.clientID != string(h.ClientID) {
		c.origin = &origin{conn: c, clientID: string(h.ClientID)}
	}
	call := c.worker.spares.newCall()
	call.origin, call.correlationID, call.key, call.version = c.origin, h.CorrelationID, h.Key, h.Version
	call.route, call.frame, call.started, call.flexible = r, c.pipe.Next(), now, flexible
	call.received = min(call.frame.Received(), now)
	call.bodyAt = int32(len(call.frame.Bytes) - bodyBytes)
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
	if w.calls++; w.calls > 1 && !w.standsIn() {
		w.pool.flusher.watch(w, call.conn.pipe)
	}
	began := w.now
	w.active = call
	err := protect(h, call)
	w.active = nil
	w.now = clock.Now()
	call.local += w.now.Sub(began)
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
			spin.Yield() // after a long run, the control plane's threads may be waiting for the CPU itself
		}
		runtime.Gosched()
		w.yieldedAt = clock.Now()
	}
}
