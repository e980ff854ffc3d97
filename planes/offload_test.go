package planes_test

import (
	"context"
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

// offloaded is work that the test ends, by sending what it should do.
type offloaded struct {
	ctx    context.Context
	finish chan func() ([]byte, error)
}

func serveOffloads(t *testing.T) (*server, <-chan offloaded) {
	started := make(chan offloaded, 1)
	handler := func(ctx context.Context, c *handlers.Call) error {
		if string(c.Body()) == "silent" {
			c.NoReply()
		}
		return handlers.Offload(ctx, c, func(ctx context.Context) ([]byte, error) {
			o := offloaded{ctx, make(chan func() ([]byte, error))}
			started <- o
			select {
			case finish := <-o.finish:
				return finish()
			case <-ctx.Done():
				return []byte(context.Cause(ctx).Error()), nil
			}
		}, c.Append)
	}
	return serve(t, planes.Limits{Workers: 1}, raw(testKey, handler)), started
}

func TestOffloadHoldsNoWorkerAndAnswersAtShutdown(t *testing.T) {
	srv, started := serveOffloads(t)
	w := srv.dial()
	w.send(requests(testKey, 2))
	first := receive(t, started)
	srv.dial().expectServed()
	first.finish <- func() ([]byte, error) { return []byte("done"), nil }
	assert.Equal(t, "done", string(w.reply(1)))
	receive(t, started)
	stopped := shutDownInBackground(t, srv.Server.Server)
	assert.Equal(t, handlers.ErrShuttingDown.Error(), string(w.reply(2)))
	assert.NoError(t, receive(t, stopped))
}

func TestOffloadThatFailsCostsItsConnection(t *testing.T) {
	for cause, finish := range map[string]func() ([]byte, error){
		"gave up": func() ([]byte, error) { return nil, errors.New("gave up") },
		"blew up": func() ([]byte, error) { panic("blew up") },
		"Goexit":  func() ([]byte, error) { runtime.Goexit(); return nil, nil },
	} {
		srv, started := serveOffloads(t)
		w := srv.dial()
		w.send(requests(testKey, 1))
		receive(t, started).finish <- finish
		w.expectEOF()
		srv.awaitLog(cause)
	}
}

func TestResetCancelsAnOffloadUnlessItExpectsNoReply(t *testing.T) {
	srv, started := serveOffloads(t)
	w := srv.dial()
	w.send(request(testKey, 1, "silent"), request(testKey, 2, ""))
	silent := receive(t, started)
	w.reset()
	srv.dial().expectServed()
	silent.finish <- func() ([]byte, error) { return nil, silent.ctx.Err() }
	receive(t, receive(t, started).ctx.Done())
	srv.awaitCloses("client_reset", 1)
}
