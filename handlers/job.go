package handlers

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/clock"
)

// ErrShuttingDown is the cause that ends the context of [Interruptible] work when the server is
// stopping but the reply can still be sent.
var ErrShuttingDown = errors.New("the server is shutting down")

// GoOption changes how [Go] runs its work.
type GoOption uint8

const (
	// Unordered work starts at once, and later work does not wait for it. It matters only on
	// [Route.Overlapping] routes, and suits reads.
	Unordered GoOption = iota + 1

	// Interruptible work has its context ended, with the cause [ErrShuttingDown], when its
	// connection begins to drain. It suits a long poll, which would hold up a shutdown.
	Interruptible
)

// Go is for work that blocks, such as a write to a database or a call to another server. It frees
// the worker, and runs work on a goroutine once the handler has returned. Finish then gets work's
// results, on a worker. Like a handler it completes the reply, returns an error or waits again. If
// finish is nil, work's error is the call's. A panic in either closes the connection.
//
// The call lasts until work has returned, so work may read the request and fill in the response.
// It must not call the Call's methods. Shutdown waits for it, as do the OnDone and OnClose hooks.
//
// A connection's work runs one at a time, in request order, on overlapping routes too: it starts
// when each earlier call has been answered, or has finished its own work and waits for something else.
//
// Work's context has the values and the deadline of ctx, but cancelling ctx does not end it. It
// ends when the call is abandoned, or when a Shutdown runs out of time, and work must then return
// soon. Finish is skipped in those cases, as is work that has not begun.
//
// A handler or a delayed function returns Go's result. The rules of [Call.Delay] apply.
func Go[T any](ctx context.Context, c *Call,
	work func(context.Context) (T, error),
	finish func(ctx context.Context, result T, err error) error,
	options ...GoOption,
) error {
	var (
		result T
		err    error
	)
	j := &job{
		work:          func(ctx context.Context) { result, err = work(ctx) },
		unordered:     slices.Contains(options, Unordered),
		interruptible: slices.Contains(options, Interruptible),
	}
	c.delayFor(ctx, j, func(ctx context.Context) error {
		if finish == nil {
			return err
		}
		return finish(ctx, result, err)
	})
	return nil
}

// job is a call's work on a goroutine. Only crash and returned are written off the connection's worker.
type job struct {
	work          func(context.Context)
	values        context.Context
	deadline      clock.Instant
	unordered     bool
	interruptible bool
	detaches      bool            // once abandoned, it holds its call only for the close grace
	link          context.Context // an Offload's context, until the job has been tied to it

	cancel    context.CancelCauseFunc // nil until it starts
	unlink    func() bool
	detach    *time.Timer
	abandoned bool  // its call ends as soon as it returns
	failure   error // what that call failed with, if it did

	crash    error
	returned atomic.Bool
}

// delayFor parks the call until the job has returned.
func (c *Call) delayFor(ctx context.Context, j *job, finish func(context.Context) error) {
	j.values, j.deadline = ctx, c.limit(ctx, clock.Never)
	d := c.delayUntil(clock.Never, func(ctx context.Context, _ WakeReason) error {
		defer j.end()
		if j.crash != nil {
			return j.crash
		}
		return finish(ctx)
	})
	d.job = j
	c.keepValues(ctx)
}

func (c *call) job() *job {
	if c.delay == nil {
		return nil
	}
	return c.delay.job
}

func (j *job) started() bool { return j.cancel != nil }

func (j *job) running() bool { return j != nil && j.started() && !j.returned.Load() }

func (j *job) end() {
	if j.started() {
		j.cancel(nil)
	}
	if j.unlink != nil {
		j.unlink()
	}
	if j.detach != nil {
		j.detach.Stop()
	}
}

func (c *Call) startJob(draining bool) {
	j, pipe := c.delay.job, c.conn.pipe
	parent := c.conn.ctx
	if c.noReply {
		parent = context.Background() // such a call outlasts its client
	}
	ctx, cancel := context.WithCancelCause(withValues(parent, j.values))
	j.cancel = cancel
	if j.deadline != clock.Never {
		var stop context.CancelFunc
		ctx, stop = context.WithDeadline(ctx, j.deadline.Time())
		j.cancel = func(cause error) {
			cancel(cause)
			stop()
		}
	}
	c.interruptJob(draining)
	c.conn.pool.goroutines.Go(func() {
		defer pipe.WakeWorker()
		defer j.returned.Store(true)
		defer recoverInto(&j.crash)
		j.crash = errGoexit
		j.work(ctx)
		j.crash = nil
	})
}

func (c *Call) interruptJob(draining bool) {
	if j := c.delay.job; draining && j.interruptible {
		c.delay.toldOfShutdown = true
		j.cancel(ErrShuttingDown)
	}
}

// outlastsDrop reports whether a call that is to be dropped must stay until its job has returned.
// If so, it tells the job to stop.
func (c *Call) outlastsDrop(failure error) bool {
	j := c.job()
	if !j.running() {
		return false
	}
	if !j.abandoned {
		j.abandoned, j.failure = true, failure
		j.cancel(nil)
		if pipe := c.conn.pipe; j.detaches {
			j.detach = time.AfterFunc(c.conn.pool.channel.Limits().CloseGrace, func() {
				j.returned.Store(true)
				pipe.WakeWorker()
			})
		}
	}
	return true
}

// tendWork starts the jobs whose turn has come, and ends the abandoned calls whose jobs have
// returned. A worker calls it before it gives the connection back.
func (c *Conn) tendWork(draining bool, now clock.Instant) {
	c.dropReturned(now)
	inTurn := true
	for i := range c.pending.Len() {
		call := c.pending.At(i)
		j := call.job()
		switch {
		case j == nil:
			inTurn = inTurn && (call.state == answered || call.delay.hasWorked)
			continue
		case j.started():
			j.tieToLink()
			call.interruptJob(draining)
		case j.unordered || (inTurn && !c.hasOrderedJobRunning()):
			call.startJob(draining)
		}
		inTurn = inTurn && j.unordered
	}
}

// hasOrderedJobRunning matters to a call that works a second time, after a later one has begun.
func (c *Conn) hasOrderedJobRunning() bool {
	for i := range c.pending.Len() {
		if j := c.pending.At(i).job(); j.running() && !j.unordered {
			return true
		}
	}
	return false
}

func (c *Conn) dropReturned(now clock.Instant) {
	for i := c.pending.Len() - 1; i >= 0; i-- {
		call := c.pending.At(i)
		j := call.job()
		if j == nil || !j.abandoned || j.running() {
			continue
		}
		result := Abandoned
		if j.failure != nil {
			result = Failed
		}
		c.drop(call, result, j.failure, now)
		c.pipe.WakeWorker() // for the requests that it held back
	}
}
