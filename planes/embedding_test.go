package planes_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/planes"
)

func openSocket(t *testing.T, network, addr string) net.Listener {
	socket, err := net.Listen(network, addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func configFor(listeners ...planes.Listener) planes.Config {
	return planes.Config{Data: planes.Plane{Mux: frontEndMux(), Listeners: listeners}}
}

func TestOpenListenerIsServedAndThenClosed(t *testing.T) {
	for network, addr := range map[string]string{"tcp": freePort, "unix": filepath.Join(t.TempDir(), "s")} {
		socket := openSocket(t, network, addr)
		early := dial(t, socket.Addr())
		cfg := configFor(planes.Listener{Socket: socket})
		srv, err := planes.Listen(cfg)
		require.NoError(t, err)
		served := inBackground(srv.Serve)
		assert.Equal(t, socket.Addr(), srv.Addr("data"))
		early.expectServed()
		require.NoError(t, srv.Reconfigure(cfg))
		dial(t, socket.Addr()).expectServed()
		for _, name := range []string{"renamed", "again"} {
			cfg.Data.Listeners[0].Name = name
			require.NoError(t, srv.Reconfigure(cfg))
			dial(t, socket.Addr()).expectServed()
		}
		require.NoError(t, srv.Shutdown(t.Context()))
		require.NoError(t, receive(t, served))
		assert.ErrorIs(t, socket.Close(), net.ErrClosed)
	}
}

func TestOpenListenerStaysItsOwnersAfterAnError(t *testing.T) {
	socket := openSocket(t, "tcp", freePort)
	taken := planes.Listener{Name: "taken", Addr: socket.Addr().String()}
	_, err := planes.Listen(configFor(planes.Listener{Socket: socket}, taken))
	require.ErrorIs(t, err, syscall.EADDRINUSE)
	require.NotErrorIs(t, err, planes.ErrInvalidConfig)

	_, err = planes.Listen(configFor(planes.Listener{Socket: tls.NewListener(socket, new(tls.Config))}))
	require.ErrorContains(t, err, "*tls.listener")
	serveConfig(t, configFor(planes.Listener{Socket: socket})).dial().expectServed()
}

func TestMistakesInAConfigCanBeTestedFor(t *testing.T) {
	for name, spoil := range map[string]func(*planes.Plane){
		"no mux":      func(p *planes.Plane) { p.Mux = nil },
		"route":       func(p *planes.Plane) { p.Mux.Handle(raw(testKey, nil)) },
		"limit":       func(p *planes.Plane) { p.Limits.Workers = -1 },
		"no listener": func(p *planes.Plane) { p.Listeners = nil },
		"same name":   func(p *planes.Plane) { p.Listeners = append(p.Listeners, p.Listeners[0]) },
		"nil socket":  func(p *planes.Plane) { p.Listeners[0].Socket = (*net.TCPListener)(nil) },
		"quota":       func(p *planes.Plane) { p.Quotas = []handlers.Quota{{BytesIn: -1}} },
	} {
		cfg := configFor(planes.Listener{Addr: freePort})
		spoil(&cfg.Data)
		_, err := planes.Listen(cfg)
		assert.ErrorIs(t, err, planes.ErrInvalidConfig, name)
	}
}

func TestErrorsOfARunningServerCanBeTestedFor(t *testing.T) {
	g := newGate(t)
	cfg := configFor(planes.Listener{Addr: freePort})
	cfg.Data.Mux.Handle(g.route())
	srv, err := planes.Listen(cfg)
	require.NoError(t, err)
	served := inBackground(srv.Serve)
	dial(t, srv.Addr("data")).send(requests(blockKey, 1))
	receive(t, g.entered)

	require.ErrorIs(t, srv.Serve(), planes.ErrAlreadyServing)
	require.ErrorIs(t, srv.Reconfigure(configFor()), planes.ErrInvalidConfig)
	moved := configFor(planes.Listener{Socket: openSocket(t, "tcp", freePort), Addr: freePort})
	require.ErrorIs(t, srv.Reconfigure(moved), planes.ErrNeedsRestart)
	require.ErrorIs(t, srv.Reconfigure(planes.Config{Data: cfg.Data, Control: &cfg.Data}), planes.ErrNeedsRestart)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, srv.Shutdown(ended), context.Canceled)
	require.ErrorIs(t, receive(t, served), planes.ErrConnectionsCut)
	require.ErrorIs(t, srv.Reconfigure(cfg), planes.ErrServerClosed)
	g.open()
	require.NoError(t, srv.Shutdown(t.Context()))
}

func TestCloseHookLearnsWhy(t *testing.T) {
	reasons := make(chan string, 1)
	srv := serve(t, planes.Limits{}, raw(testKey, func(_ context.Context, c *handlers.Call) error {
		conn := c.Conn()
		if len(c.Body()) > 0 {
			conn.Close(errors.New(string(c.Body())))
			return nil
		}
		conn.OnClose(func() {
			reason, cause := conn.CloseReason()
			reasons <- fmt.Sprint(reason, ": ", cause)
		})
		return nil
	}))
	for want, end := range map[string]func(*wire){
		"client_closed: <nil>":    (*wire).halfClose,
		"client_reset: <nil>":     (*wire).reset,
		"handler_closed: go away": func(w *wire) { w.send(request(testKey, 2, "go away")) },
	} {
		w := srv.dial()
		w.query(testKey)
		end(w)
		assert.Equal(t, want, receive(t, reasons))
		_ = w.Close()
	}
}

func TestOnCloseIsToldOfEveryConnection(t *testing.T) {
	closes, failure := make(chan planes.ClosedConn, 4), errors.New("the handler gave up")
	cfg := configFor(planes.Listener{}, planes.Listener{Name: "tls", TLS: testcert.NewCA(t).ServerConfig(t)})
	cfg.Data.Mux.Handle(raw(testKey, func(context.Context, *handlers.Call) error { return failure }))
	cfg.OnClose = func(c planes.ClosedConn) {
		closes <- c
		panic("which costs nothing")
	}
	srv := serveFrontEnd(t, cfg)
	expect := func(w *wire, listener, reason string) error {
		w.expectCut()
		closed := receive(t, closes)
		assert.Equal(t, []string{"data", listener, w.LocalAddr().String(), reason},
			[]string{closed.Plane, closed.Listener, closed.RemoteAddr.String(), closed.Reason})
		return closed.Cause
	}

	w := srv.dial()
	w.send(requests(testKey, 1))
	require.ErrorIs(t, expect(w, "data", "handler_failed"), failure)
	w = srv.dialListener("tls")
	w.send(requests(echoKey, 1))
	require.ErrorContains(t, expect(w, "tls", "tls_failed"), "expects TLS")
	srv.change(func(cfg *planes.Config) { cfg.Data.Limits.MaxConnectionsPerAddress = -1 })
	require.Error(t, expect(srv.dial(), "data", "address_limit"))
	srv.awaitEmpty()
	assert.Empty(t, closes)
}

func TestDocOfLimitsShowsEveryField(t *testing.T) {
	source, err := os.ReadFile("limits.go")
	require.NoError(t, err)
	for field := range reflect.TypeFor[planes.Limits]().Fields() {
		assert.Regexp(t, "\n//\t"+field.Name+" +"+regexp.QuoteMeta(field.Type.String())+" +// ", string(source))
	}
}

func TestThrottleAnnouncesAPauseAndHoldsTheClientToIt(t *testing.T) {
	for _, quotas := range [][]handlers.Quota{nil, {{BytesIn: 1 << 30}}} {
		mux := frontEndMux(emptyMetadata())
		mux.Use(func(next handlers.Handler) handlers.Handler {
			return func(ctx context.Context, c *handlers.Call) error {
				if c.Request() != nil {
					c.Throttle(shortDeadline)
					c.Throttle(time.Millisecond)
				}
				return next(ctx, c)
			}
		})
		w := serveFrontEnd(t, planes.Config{Data: planes.Plane{Mux: mux, Quotas: quotas}}).dial()
		began := time.Now()
		resp := roundTrip(w, &kmsg.MetadataRequest{Version: 9})
		assert.EqualValues(t, shortDeadline.Milliseconds(), resp.ThrottleMillis)
		w.expectServed() // under another client id, which is no way round it
		assert.GreaterOrEqual(t, time.Since(began), shortDeadline)
	}
}
