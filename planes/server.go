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
	"context"
	"fmt"
	"net"
	"sync"
)

// Server is a bound, and perhaps serving, Kafka-protocol front end. Its methods are safe for
// concurrent use.
type Server struct {
	planes []*plane // data first

	mu       sync.Mutex // also guards each plane's listeners
	serving  bool
	stopping bool

	stopped  chan struct{} // closed when nothing is left
	forced   chan struct{} // closed when a Shutdown has run out of time
	forceAll sync.Once
}

// Listen checks the configuration and binds every listener. Clients can connect from then on, and
// are answered once Serve is called. Every server must be ended with Shutdown, served or not.
func Listen(cfg Config) (*Server, error) {
	s := &Server{stopped: make(chan struct{}), forced: make(chan struct{})}
	var err error
	for name, planeCfg := range cfg.planes() {
		var p *plane
		if p, err = startPlane(name, planeCfg, &cfg); err != nil {
			err = fmt.Errorf("%s plane: %w", name, err)
			break
		}
		s.planes = append(s.planes, p)
	}
	if err == nil {
		err = s.Reconfigure(cfg)
	}
	if err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

// Reconfigure changes a running server to match cfg, without dropping a connection or a reply:
// its limits, the sizes of both pools, its quotas, and each listener's certificates, credentials,
// trusted proxies and limits. A listener with a new name is bound, and one that is no longer named
// is closed and its connections drained.
//
// Routes, Logger, APIStats, Observers and OnClose stay as they were at Listen. It is an error to add or
// remove a plane, to change a listener's address or socket options, or to turn its TLS or SASL on
// or off. After an error, nothing has changed.
func (s *Server) Reconfigure(cfg Config) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping {
		return ErrServerClosed
	}
	if (cfg.Control != nil) != (len(s.planes) > 1) {
		return needsRestart("the control plane cannot be added or removed without a restart")
	}
	var changes []*change
	names, sockets := make(map[string]bool), make(map[net.Listener]bool)
	for name, planeCfg := range cfg.planes() {
		c, err := s.planes[len(changes)].prepare(planeCfg, names)
		if err != nil {
			for _, prepared := range changes {
				prepared.cancel()
			}
			return fmt.Errorf("%s plane: %w", name, err)
		}
		changes = append(changes, c)
		for _, l := range planeCfg.Listeners {
			sockets[l.Socket] = true
		}
	}
	for _, c := range changes {
		c.apply(s.serving, sockets)
	}
	return nil
}

// Addr returns the address that the named listener is bound to, or nil if there is none. A listener
// without a name of its own is called "data" or "control".
func (s *Server) Addr(listener string) net.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.planes {
		if l := p.listeners[listener]; l != nil {
			return l.socket.Addr()
		}
	}
	return nil
}

// Serve accepts connections until Shutdown, and returns when that has finished: nil after a
// complete drain, and [ErrConnectionsCut] if connections had to be cut.
func (s *Server) Serve() error {
	s.mu.Lock()
	again := s.serving
	if !again && !s.stopping {
		for _, p := range s.planes {
			for _, l := range p.listeners {
				l.socket.Accept()
			}
		}
	}
	s.serving = true
	s.mu.Unlock()
	if again {
		return ErrAlreadyServing
	}

	select {
	case <-s.stopped:
	case <-s.forced:
	}
	select {
	case <-s.forced:
		return ErrConnectionsCut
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
		p.stopAccepting()
		p.channel.Abort()
	}
	for _, p := range s.planes {
		p.reactor.WaitClosed()
	}
	close(s.forced)
}
