// Package planestest starts real Sluice servers on loopback, to test handlers and middleware of your
// own. To test a Kafka client's code, use package brokertest.
//
// In a test, the server overwrites each request's bytes with 0xDB when their loan ends, and never
// reuses them. A handler that keeps them too long then sees plain garbage, and one that keeps the
// request or response itself finds it emptied. Other servers in the process are not affected, and
// in a benchmark the server runs as it does in production.
package planestest

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
)

// patience bounds every wait, so that a hung server fails its test instead of the whole run.
const patience = 20 * time.Second

// Server is a serving [planes.Server] that is shut down when its test ends. The test then fails if
// the server cannot drain, or if any of its budget is still in use.
type Server struct {
	*planes.Server
	t      testing.TB
	first  string // the name of the first data listener
	shared func() *Client
}

// Start serves mux on a data plane with default limits, on a free loopback port.
func Start(t testing.TB, mux *handlers.Mux) *Server {
	t.Helper()
	return StartConfig(t, planes.Config{Data: planes.Plane{Mux: mux}})
}

// StartConfig serves cfg. A plane without listeners gets one, a listener without an address gets a
// free loopback port, and the log goes to the test's unless cfg has a Logger.
func StartConfig(t testing.TB, cfg planes.Config) *Server {
	t.Helper()
	cfg.Data = forTest(t, cfg.Data)
	if cfg.Control != nil {
		cfg.Control = new(forTest(t, *cfg.Control))
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	srv, err := planes.Listen(cfg)
	if err != nil {
		t.Fatalf("starting the server: %v", err)
	}
	s := &Server{Server: srv, t: t, first: cfg.Data.Listeners[0].Name}
	if s.first == "" {
		s.first = "data"
	}
	s.shared = sync.OnceValue(s.Dial)
	var serving sync.WaitGroup
	serving.Go(func() { _ = srv.Serve() }) // its error is Shutdown's too
	t.Cleanup(func() {
		s.stop()
		serving.Wait()
	})
	return s
}

func forTest(t testing.TB, p planes.Plane) planes.Plane {
	if _, isBenchmark := t.(*testing.B); !isBenchmark && p.Mux != nil {
		p.Mux = new(*p.Mux) // the caller may serve its own elsewhere
		p.Mux.PoisonLoans()
	}
	p.Listeners = slices.Clone(p.Listeners)
	if len(p.Listeners) == 0 {
		p.Listeners = []planes.Listener{{}}
	}
	for i := range p.Listeners {
		if p.Listeners[i].Addr == "" {
			p.Listeners[i].Addr = "127.0.0.1:0"
		}
	}
	return p
}

func (s *Server) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := s.Shutdown(ctx); err != nil {
		s.t.Errorf("the server did not drain in %v; is a handler still running?", patience)
		return
	}
	snapshot := s.Snapshot()
	for _, plane := range []*planes.PlaneStats{&snapshot.Data, snapshot.Control} {
		if plane != nil && plane.BudgetUsedBytes != 0 {
			s.t.Errorf("%d bytes of the budget are still in use after shutdown", plane.BudgetUsedBytes)
		}
	}
}

// Bootstrap returns the address of the first data listener, to give to a Kafka client.
func (s *Server) Bootstrap() string { return s.Addr(s.first).String() }

// Request is [Client.Request] on a connection that the server's callers share.
func (s *Server) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	return s.shared().Request(ctx, req)
}

// Raw is [Client.Raw] on a connection that the server's callers share.
func (s *Server) Raw(ctx context.Context, key, version int16, body []byte) ([]byte, error) {
	return s.shared().Raw(ctx, key, version, body)
}
