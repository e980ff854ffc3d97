package planes_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

func TestLocalIsSeparateForEachConnectionAndVariable(t *testing.T) {
	var ones, tens handlers.Local[byte]
	srv := serve(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		*ones.Of(c.Conn())++
		*tens.Of(c.Conn()) += 10
		c.Append([]byte{*ones.Of(c.Conn()), *tens.Of(c.Conn())})
		return nil
	}))
	for range 2 {
		w := srv.dial()
		w.send(requests(testKey, 2))
		assert.Equal(t, []byte{1, 10}, w.reply(1))
		assert.Equal(t, []byte{2, 20}, w.reply(2))
	}
}

func TestOnCloseRunsOnceInReverseHoweverTheConnectionEnds(t *testing.T) {
	for name, end := range map[string]func(*server, *wire){
		"close":     func(_ *server, w *wire) { _ = w.Close() },
		"reset":     func(_ *server, w *wire) { w.reset() },
		"bad frame": func(_ *server, w *wire) { w.send([]byte{0xff, 0, 0, 0}) },
		"shutdown":  func(srv *server, _ *wire) { require.NoError(srv.t, srv.Shutdown(srv.t.Context())) },
	} {
		t.Run(name, func(t *testing.T) {
			ran := make(chan string, 8)
			srv := serve(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
				c.Conn().OnClose(func() { ran <- "added first" })
				c.Conn().OnClose(func() { panic("a faulty hook") })
				c.Conn().OnClose(func() { ran <- "added last" })
				return nil
			}))
			w := srv.dial()
			w.send(request(testKey, 1, ""))
			w.reply(1)
			assert.Empty(t, ran)
			end(srv, w)
			srv.awaitEmpty()
			require.Len(t, ran, 2)
			assert.Equal(t, "added last", <-ran)
			srv.awaitLog("a faulty hook")
		})
	}
}

func TestResetCancelsTheRunningHandlerAndOnCloseFollowsIt(t *testing.T) {
	events := make(chan string, 3)
	srv := serve(t, planes.Limits{}, raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		c.Conn().OnClose(func() { events <- "closed" })
		events <- "started"
		<-ctx.Done()
		events <- "cancelled"
		return ctx.Err()
	}))
	w := srv.dial()
	w.send(request(testKey, 1, ""))
	require.Equal(t, "started", receive(t, events))
	w.reset()
	assert.Equal(t, "cancelled", receive(t, events))
	assert.Equal(t, "closed", receive(t, events))
	srv.awaitCloses("client_reset", 1)
}

func TestOnDoneReportsEachCallOnce(t *testing.T) {
	errRefused := errors.New("refused")
	outcomes := make(chan handlers.Outcome, 8)
	srv := serve(t, planes.Limits{}, raw(testKey, func(ctx context.Context, c *handlers.Call) error {
		c.OnDone(func(handlers.Outcome) { panic("a faulty hook") })
		c.OnDone(func(o handlers.Outcome) { outcomes <- o })
		switch string(c.Body()) {
		case "silent":
			c.NoReply()
		case "fail":
			return errRefused
		case "large":
			c.Append(make([]byte, beyondSocketBuffers))
		}
		return echo(ctx, c)
	}))
	w, frame := srv.dial(), request(testKey, 1, "hello")
	w.send(frame)
	o := receive(t, outcomes)
	assert.Equal(t, []any{handlers.Replied, "Key10001", testKey, int32(1), "test", len(frame), 8 + len("hello")},
		[]any{o.Result, o.API, o.Key, o.CorrelationID, o.ClientID, o.RequestBytes, o.ReplyBytes})
	assert.Equal(t, o.Total, o.Queue+o.Local+o.Delayed+o.ResponseQueue+o.Send)
	assert.GreaterOrEqual(t, int64(min(o.Queue, o.Local, o.Delayed, o.ResponseQueue, o.Send)), int64(0))

	w.send(request(testKey, 2, "silent"), request(testKey, 3, "fail"))
	assert.Equal(t, handlers.NotReplied, receive(t, outcomes).Result)
	o = receive(t, outcomes)
	assert.Equal(t, handlers.Failed, o.Result)
	require.ErrorIs(t, o.Err, errRefused)
	require.NoError(t, w.Close())

	w = srv.dial()
	w.send(request(testKey, 4, "large"))
	srv.awaitBlockedWrite()
	assert.Empty(t, outcomes, "a call is not done until its reply is written")
	w.reset()
	assert.Equal(t, handlers.Abandoned, receive(t, outcomes).Result)
	srv.awaitEmpty()
	assert.Empty(t, outcomes)
}
