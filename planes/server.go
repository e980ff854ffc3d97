// Package planes is Sluice's front door: it binds listeners, serves a data plane and an optional
// control plane, and stops them.
//
//	srv, err := planes.Listen(planes.Config{Data: planes.Plane{
//		Mux:       handlers.NewMux(handlers.Typed(0, 12, metadata)),
//		Listeners: []planes.Listener{{Addr: "127.0.0.1:9092"}},
//	}})
//	if err != nil {
//		return err
//	}
//	return srv.Serve()
package planes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"

	"github.com/sluice/sluice/requestchannel"
)

// Server is a bound, and perhaps serving, Kafka-protocol front end. Its methods are safe for
// concurrent use.
type Server struct {
	planes []*plane // data first
	addrs  map[string]net.Addr

	mu       sync.Mutex
	serving  bool
	stopping bool

	stopped  chan struct{} // closed when nothing is left
	forced   chan struct{} // closed when a Shutdown has run out of time
	forceAll sync.Once
}

// Listen checks the configuration and binds every listener. Clients can connect from then on, and
// are answered once Serve is called. Every server must be ended with Shutdown, served or not.
func Listen(cfg Config) (*Server, error) {
	s := &Server{addrs: make(map[string]net.Addr), stopped: make(chan struct{}), forced: make(chan struct{})}
	logger := cmp.Or(cfg.Logger, slog.Default())
	for name, planeCfg := range cfg.planes() {
		p, err := openPlane(name, planeCfg, logger, s.addrs)
		if err != nil {
			for _, opened := range s.planes {
				opened.close()
			}
			return nil, fmt.Errorf("%s plane: %w", name, err)
		}
		s.planes = append(s.planes, p)
	}
	return s, nil
}

// Addr returns the address that the named listener is bound to, or nil if there is none. A listener
// without a name of its own is called "data" or "control".
func (s *Server) Addr(listener string) net.Addr { return s.addrs[listener] }

// Serve accepts connections until Shutdown, and returns when that has finished: nil after a
// complete drain, and an error if connections had to be cut.
func (s *Server) Serve() error {
	s.mu.Lock()
	again := s.serving
	if !again && !s.stopping {
		for _, p := range s.planes {
			p.reactor.Accept()
		}
	}
	s.serving = true
	s.mu.Unlock()
	if again {
		return errors.New("planes: Serve was called twice")
	}

	select {
	case <-s.stopped:
	case <-s.forced:
	}
	select {
	case <-s.forced:
		return errors.New("planes: shutdown ran out of time, and connections were cut")
	default:
		return nil
	}
}

// Shutdown closes the listeners, runs the requests that have already arrived, wakes delayed calls
// with handlers.ShuttingDown, sends the replies and closes each connection. The data plane goes
// first, so the control plane keeps answering meanwhile. When it returns nil, no goroutine or
// descriptor of the server is left.
//
// If ctx ends first, Shutdown cuts the remaining connections, cancels their handlers' contexts and
// returns ctx's error. The rest is freed as those handlers return, which another Shutdown waits for.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	if !s.stopping {
		s.stopping = true
		go s.stop()
	}
	s.mu.Unlock()

	select {
	case <-s.stopped:
		return nil
	case <-ctx.Done():
	}
	select {
	case <-s.stopped:
		return nil
	default:
		s.forceAll.Do(s.force)
		return ctx.Err()
	}
}

func (s *Server) stop() {
	for _, p := range s.planes {
		p.close()
	}
	close(s.stopped)
}

func (s *Server) force() {
	for _, p := range s.planes {
		p.reactor.StopAccepting()
		p.channel.Abort()
	}
	for _, p := range s.planes {
		p.reactor.WaitClosed()
	}
	close(s.forced)
}

// Snapshot is a server's state at one moment.
type Snapshot struct {
	// Data describes the data plane, and Control the control plane or nil.
	Data    PlaneStats
	Control *PlaneStats
}

// PlaneStats is one plane's part of a Snapshot.
type PlaneStats = requestchannel.Stats

// Snapshot reports the server's state. It takes time in proportion to the number of connections.
func (s *Server) Snapshot() Snapshot {
	snapshot := Snapshot{Data: s.planes[0].channel.Stats()}
	if len(s.planes) > 1 {
		snapshot.Control = new(s.planes[1].channel.Stats())
	}
	return snapshot
}
