package planes_test

import (
	"context"
	"log/slog"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
)

func TestRemovedProcessorMayAskTheServerAboutItself(t *testing.T) {
	const processors = 2
	g, servers := newGate(t), make(chan *server, processors)
	mux := handlers.NewMux(raw(echoKey, echo), raw(quickKey, func(ctx context.Context, c *handlers.Call) error {
		srv := <-servers
		err := g.block(ctx, c)
		srv.Addr("data")
		srv.Snapshot()
		return err
	}).NonBlocking())
	cfg := planes.Config{Data: planes.Plane{Mux: mux, Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}}}}
	cfg.Data.Limits.Processors = processors
	srv := serveConfig(t, cfg)
	var clients []*wire
	for i := range processors {
		servers <- srv
		clients = append(clients, srv.dial())
		clients[i].send(request(quickKey, 1, ""))
		receive(t, g.entered)
	}
	cfg.Data.Limits.Processors = 1
	require.NoError(t, receive(t, inBackground(func() error { return srv.Reconfigure(cfg) })))
	g.open()
	for _, w := range clients {
		w.reply(1)
		w.expectServed()
	}
}

func TestGoexitInACloseHookCostsNoWorkerAndNoOtherHook(t *testing.T) {
	earlierHook := make(chan struct{})
	srv := serve(t, planes.Limits{Workers: 1}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		c.Conn().OnClose(func() { close(earlierHook) })
		c.Conn().OnClose(runtime.Goexit)
		return nil
	}))
	w := srv.dial()
	w.send(request(testKey, 1, ""))
	w.reply(1)
	require.NoError(t, w.Close())
	receive(t, earlierHook)
	srv.awaitEmpty()
	srv.dial().expectServed()
}

func TestBlockedLogStallsNoProcessor(t *testing.T) {
	g, log := newGate(t), new(logText)
	blocked := &writeFilter{write: func(p []byte) (int, error) {
		_ = g.block(t.Context(), nil)
		return log.Write(p)
	}}
	mux := handlers.NewMux(raw(echoKey, echo))
	srv := planestest.StartConfig(t, planes.Config{
		Data: planes.Plane{Mux: mux}, Control: &planes.Plane{Mux: mux}, Logger: slog.New(slog.NewTextHandler(blocked, nil)),
	})
	dial(t, srv.Addr("control")).send([]byte("GET / HTTP/1.1\r\n"))
	receive(t, g.entered)
	dial(t, srv.Addr("control")).expectServed()
	g.open()
	require.NoError(t, srv.Shutdown(t.Context()))
	assert.Contains(t, log.String(), "bad_frame")
}
