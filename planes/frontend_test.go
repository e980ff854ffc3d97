package planes_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
)

// The keys of the routes that every server from serveFrontEnd has, besides echoKey.
const (
	principalKey int16 = 11000 + iota
	addressesKey
)

const freePort = "127.0.0.1:0"

// frontEnd is a test server that remembers its configuration, so that a test can change part of it.
type frontEnd struct {
	*server
	cfg planes.Config
}

// serveFrontEnd gives each plane a listener and frontEndMux, unless it has its own.
func serveFrontEnd(t *testing.T, cfg planes.Config) *frontEnd {
	t.Helper()
	cfg = copyConfig(cfg)
	for _, p := range []*planes.Plane{&cfg.Data, cfg.Control} {
		if p == nil {
			continue
		}
		if p.Mux == nil {
			p.Mux = frontEndMux()
		}
		if len(p.Listeners) == 0 {
			p.Listeners = []planes.Listener{{}}
		}
		for i := range p.Listeners {
			p.Listeners[i].Addr = freePort
		}
	}
	return &frontEnd{server: serveConfig(t, cfg), cfg: cfg}
}

func serveListener(t *testing.T, l planes.Listener, limits planes.Limits, routes ...handlers.Route) *frontEnd {
	t.Helper()
	return serveFrontEnd(t, planes.Config{Data: planes.Plane{Mux: frontEndMux(routes...), Listeners: []planes.Listener{l}, Limits: limits}})
}

func frontEndMux(routes ...handlers.Route) *handlers.Mux {
	mux := handlers.NewMux(routes...)
	mux.Handle(
		raw(echoKey, echo),
		raw(principalKey, func(_ context.Context, c *handlers.Call) error {
			p := c.Conn().Principal()
			c.Append(fmt.Appendf(nil, "%s by %q on %s", p.Name, p.Mechanism, c.Conn().Listener()))
			return nil
		}),
		raw(addressesKey, func(_ context.Context, c *handlers.Call) error {
			c.Append(fmt.Appendf(nil, "%v to %v", c.Conn().RemoteAddr(), c.Conn().LocalAddr()))
			return nil
		}))
	return mux
}

func copyConfig(cfg planes.Config) planes.Config {
	cfg.Data.Listeners = slices.Clone(cfg.Data.Listeners)
	if cfg.Control != nil {
		cfg.Control = new(*cfg.Control)
		cfg.Control.Listeners = slices.Clone(cfg.Control.Listeners)
	}
	return cfg
}

func (s *frontEnd) tryChange(edit func(*planes.Config)) error {
	cfg := copyConfig(s.cfg)
	edit(&cfg)
	err := s.Reconfigure(cfg)
	if err == nil {
		s.cfg = cfg
	}
	return err
}

func (s *frontEnd) change(edit func(*planes.Config)) {
	s.t.Helper()
	require.NoError(s.t, s.tryChange(edit))
}

func (s *frontEnd) dialListener(name string) *wire {
	s.t.Helper()
	return dial(s.t, s.Addr(name))
}

// secured returns the connection after a TLS handshake.
func (w *wire) secured(cfg *tls.Config) *wire {
	w.t.Helper()
	conn := tls.Client(w.Conn, cfg)
	require.NoError(w.t, conn.Handshake())
	return &wire{Conn: conn, t: w.t}
}

func (w *wire) tlsState() tls.ConnectionState { return w.Conn.(*tls.Conn).ConnectionState() }

// query sends an empty request to a raw route and returns the reply as text.
func (w *wire) query(key int16) string {
	w.t.Helper()
	w.send(request(key, 1, ""))
	return string(w.reply(1))
}

// roundTrip sends a typed request, in the version that it has, and returns the response.
func roundTrip[Resp any](w *wire, req interface {
	RequestWith(context.Context, kmsg.Requestor) (Resp, error)
}) Resp {
	w.t.Helper()
	resp, err := req.RequestWith(context.Background(), planestest.NewClient(w.Conn))
	require.NoError(w.t, err)
	return resp
}

// expectCut requires the connection to end with nothing more to read, by a close, a reset or a TLS alert.
func (w *wire) expectCut() {
	w.t.Helper()
	rest, err := io.ReadAll(w)
	require.NotErrorIs(w.t, err, os.ErrDeadlineExceeded)
	require.Empty(w.t, rest)
	_ = w.Close()
}

// writeFilter passes a connection's writes through a function.
type writeFilter struct {
	net.Conn
	write func(p []byte) (int, error)
}

func (f *writeFilter) Write(p []byte) (int, error) { return f.write(p) }

func emptyMetadata() handlers.Route {
	return handlers.Typed(0, 12, replyEmpty[*kmsg.MetadataRequest, *kmsg.MetadataResponse])
}
