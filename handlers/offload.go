package handlers

import (
	"context"
	"errors"
	"time"
)

// ErrShuttingDown is the cause of an [Offload]'s context when the server is stopping but the reply
// can still be sent.
var ErrShuttingDown = errors.New("the server is shutting down")

// Offload is for work that blocks, such as a call to another server or a send on a channel. It
// runs work on a goroutine and frees the worker. Once work has returned, finish completes the
// reply, on a worker. An error or a panic in work closes the connection.
//
// Work must not use the Call or the response, and may use the request only after [Call.Keep]. It
// must return soon after its context ends: when the call is abandoned or the server stops.
//
// A handler returns Offload's result. It is built on [Call.Delay], whose rules apply, so a
// connection has one such goroutine, or as many as it has overlapping requests.
func Offload[T any](ctx context.Context, c *Call, work func(context.Context) (T, error), finish func(T)) error {
	if !c.ExpectsReply() {
		ctx = context.WithoutCancel(ctx) // such a call outlasts its client
	}
	ctx, cancel := context.WithCancelCause(ctx)
	c.OnDone(func(Outcome) { cancel(nil) })
	var (
		result T
		done   = make(chan error, 1)
		check  func(context.Context, WakeReason) error
	)
	check = func(_ context.Context, reason WakeReason) error {
		if reason == ShuttingDown {
			cancel(ErrShuttingDown)
		}
		select {
		case err := <-done:
			if err == nil {
				finish(result)
			}
			return err
		default:
			c.Delay(time.Hour, check)
			return nil
		}
	}
	wake := c.Delay(time.Hour, check)
	go func() {
		err := errGoexit
		defer func() {
			done <- err
			wake()
		}()
		defer recoverInto(&err)
		result, err = work(ctx)
	}()
	return nil
}
