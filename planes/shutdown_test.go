package planes_test

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

func bothPlanes(dataRoutes ...handlers.Route) planes.Config {
	plane := func() planes.Plane {
		return planes.Plane{Mux: handlers.NewMux(raw(echoKey, echo)), Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}}}
	}
	cfg := planes.Config{Data: plane(), Control: new(plane()), Logger: slog.New(slog.DiscardHandler)}
	cfg.Data.Mux.Handle(dataRoutes...)
	return cfg
}

// expectNoLeaks checks goroutines and descriptors after the test's later cleanups.
func expectNoLeaks(t *testing.T) {
	descriptors := func() int {
		open, err := os.ReadDir("/dev/fd")
		require.NoError(t, err)
		return len(open)
	}
	warmUp, err := net.Listen("tcp", "127.0.0.1:0") // the runtime keeps its own poller once opened
	require.NoError(t, err)
	require.NoError(t, warmUp.Close())
	gcPercent := debug.SetGCPercent(-1) // a finalizer would hide a leaked file
	running, before := goleak.IgnoreCurrent(), descriptors()
	t.Cleanup(func() {
		defer debug.SetGCPercent(gcPercent)
		assert.LessOrEqual(t, descriptors(), before, "open descriptors")
		goleak.VerifyNone(t, running)
	})
}

func inBackground(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

func shutDownInBackground(t *testing.T, srv *planes.Server) <-chan error {
	return inBackground(func() error { return srv.Shutdown(t.Context()) })
}

func listenOrFail(t *testing.T, cfg planes.Config) *planes.Server {
	srv, err := planes.Listen(cfg)
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		assert.NoError(t, srv.Shutdown(ctx))
	})
	return srv
}

func TestShutdownDrainsWhileControlKeepsAnswering(t *testing.T) {
	expectNoLeaks(t)
	g := newGate(t)
	srv := listenOrFail(t, bothPlanes(g.route(), raw(testKey, replyWithZeros(beyondSocketBuffers))))
	served := inBackground(srv.Serve)
	idle, midFrame, busy := dial(t, srv.Addr("data")), dial(t, srv.Addr("data")), dial(t, srv.Addr("data"))
	midFrame.send(request(echoKey, 1, "unfinished")[:20])
	busy.send(request(blockKey, 0, ""), requests(echoKey, 200), request(testKey, 201, ""))
	receive(t, g.entered)

	stopped := shutDownInBackground(t, srv)
	idle.expectEOF()
	midFrame.expectEOF()
	control := dial(t, srv.Addr("control"))
	control.expectServed()
	assert.Empty(t, stopped)
	assert.Empty(t, served)

	g.open()
	busy.expectReplies(0, 201)
	busy.expectEOF()
	control.expectEOF()
	require.NoError(t, receive(t, stopped))
	require.NoError(t, receive(t, served))
}

func TestShutdownRunsRequestsThatAFullQueueLeftUnread(t *testing.T) {
	g := newGate(t)
	srv := serve(t, planes.Limits{Workers: 1, QueuedRequests: 1}, g.route())
	witness, clients := srv.dial(), []*wire{srv.dial(), srv.dial(), srv.dial(), srv.dial()}
	for _, w := range clients {
		w.send(requests(blockKey, 3))
	}
	srv.await("two are unread", func(p planes.PlaneStats) bool { return p.Connections == 5 && p.PausedConnections >= 2 })
	stopped := shutDownInBackground(t, srv.Server.Server)
	g.open()
	witness.expectEOF()
	for _, w := range clients {
		w.expectReplies(1, 3)
		w.expectEOF()
	}
	require.NoError(t, receive(t, stopped))
}

func TestShutdownCutsWhatRemainsWhenItsContextEnds(t *testing.T) {
	expectNoLeaks(t)
	g, contexts := newGate(t), make(chan context.Context, 1)
	srv := listenOrFail(t, bothPlanes(raw(testKey, replyWithZeros(beyondSocketBuffers)), raw(blockKey, func(ctx context.Context, c *handlers.Call) error {
		contexts <- ctx
		return g.block(ctx, c)
	})))
	served := inBackground(srv.Serve)
	stuck, deaf, control := dial(t, srv.Addr("data")), dial(t, srv.Addr("data")), dial(t, srv.Addr("control"))
	control.expectServed()
	stuck.send(request(blockKey, 1, ""))
	deaf.send(request(testKey, 1, ""))
	handlerContext := receive(t, contexts)

	ctx, cancel := context.WithTimeout(t.Context(), shortDeadline)
	defer cancel()
	require.ErrorIs(t, srv.Shutdown(ctx), context.DeadlineExceeded)
	require.Error(t, receive(t, served))
	require.Error(t, handlerContext.Err())
	stuck.expectEOF()
	control.expectEOF()
	g.open()
	require.NoError(t, receive(t, shutDownInBackground(t, srv)))
}

func TestShutdownBeforeServe(t *testing.T) {
	expectNoLeaks(t)
	srv := listenOrFail(t, bothPlanes())
	require.NoError(t, receive(t, shutDownInBackground(t, srv)))
	require.NoError(t, receive(t, inBackground(srv.Serve)))
	require.ErrorContains(t, srv.Serve(), "twice")
}

func TestClientThatConnectsBeforeServeIsAnswered(t *testing.T) {
	srv := listenOrFail(t, bothPlanes())
	w := dial(t, srv.Addr("data"))
	w.send(request(echoKey, 1, "early"))
	assert.Zero(t, srv.Snapshot().Data.Connections)
	inBackground(srv.Serve)
	assert.Equal(t, "early", string(w.reply(1)))
}

func TestShutdownRacingClientsLeavesNothing(t *testing.T) {
	expectNoLeaks(t)
	for round := range 30 {
		srv := listenOrFail(t, bothPlanes())
		served := inBackground(srv.Serve)
		var clients sync.WaitGroup
		for i := range 12 {
			w := dial(t, srv.Addr("data"))
			clients.Go(func() {
				defer w.Close()
				_, _ = w.Write(requests(echoKey, 100))
				if i%3 == 0 {
					_ = w.Conn.(*net.TCPConn).SetLinger(0)
				} else {
					_, _ = io.Copy(io.Discard, w)
				}
			})
		}
		if round%2 == 0 {
			_ = srv.Shutdown(endedContext()) // nil only if the drain wins the race
		}
		require.NoError(t, receive(t, shutDownInBackground(t, srv)))
		_ = receive(t, served)
		clients.Wait()
		stats := srv.Snapshot().Data
		require.Zero(t, stats.Connections)
		require.Zero(t, stats.BudgetUsedBytes)
	}
}
