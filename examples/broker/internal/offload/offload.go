// Package offload moves a handler's slow work to a goroutine, so that the control plane's one
// worker is never kept from the next heartbeat.
package offload

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/sluice/sluice/handlers"
)

// ErrShuttingDown is the cause of work's context when the server is stopping but the reply can still be sent.
var ErrShuttingDown = errors.New("the node is shutting down")

// Run delays the reply until work has returned, and then calls finish on a worker. Work must not
// use the call, and must return soon after its context ends. An error or a panic closes the connection.
func Run[T any](ctx context.Context, c *handlers.Call, work func(context.Context) (T, error), finish func(T)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	c.OnDone(func(handlers.Outcome) { cancel(nil) })
	var (
		result T
		done   = make(chan error, 1)
		check  func(context.Context, handlers.WakeReason) error
	)
	check = func(_ context.Context, reason handlers.WakeReason) error {
		if reason == handlers.ShuttingDown {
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
		var err error
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
			done <- err
			wake()
		}()
		result, err = work(ctx)
	}()
	return nil
}
