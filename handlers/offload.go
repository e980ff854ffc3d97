package handlers

import (
	"cmp"
	"context"

	"github.com/sluice/sluice/internal/clock"
)

// Offload runs work on a goroutine and frees the worker. Once work has returned, finish completes
// the reply, on a worker. An error or a panic in work closes the connection.
//
// Work starts at once, whatever else its connection is doing. It must not use the Call or the
// response, and may use the request only after [Call.Keep]. It must return soon after its context
// ends: when ctx does, the call is abandoned or the server begins to stop. Shutdown waits for it.
// So do the OnDone and OnClose hooks, but only for the close grace, as they may be what ends it.
//
// Deprecated: Use [Go], which keeps a connection's order, lets work finish in a drain, and can
// fail at the end.
func Offload[T any](ctx context.Context, c *Call, work func(context.Context) (T, error), finish func(T)) error {
	var (
		result T
		err    error
	)
	j := &job{
		work:          func(ctx context.Context) { result, err = work(ctx) },
		unordered:     true,
		detaches:      true,
		interruptible: !c.ensureDelay().toldOfShutdown,
	}
	c.delayFor(ctx, j, func(context.Context) error {
		if err == nil {
			finish(result)
		}
		return err
	})
	j.deadline = cmp.Or(c.deadlineOf(ctx), clock.Never) // not the call's, which ctx may have shed
	c.chargeWhileWaiting()
	c.startJob(false)
	switch {
	case c.noReply: // such a call outlasts its client, and so ctx
	case ctx.Err() != nil:
		j.cancel(context.Cause(ctx))
	default:
		j.link = ctx
	}
	return nil
}

// tieToLink has an Offload's work end with the context that it was given. If that was cancelled
// while the handler returned, it was by a deferred call, which is not meant for the work.
func (j *job) tieToLink() {
	ctx := j.link
	j.link = nil
	if ctx == nil || ctx.Err() != nil {
		return
	}
	cancel := j.cancel
	j.unlink = context.AfterFunc(ctx, func() {
		if ctx.Err() == context.Canceled { // the work has the deadline itself
			cancel(context.Cause(ctx))
		}
	})
}
