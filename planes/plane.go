package planes

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/reactor"
	"github.com/sluice/sluice/requestchannel"
)

// plane is a Plane in service.
type plane struct {
	name      string
	reactor   *reactor.Reactor
	channel   *requestchannel.Channel
	pool      *handlers.Pool
	listeners map[string]*boundListener
	idleness  idleness
}

type boundListener struct {
	config Listener
	socket *reactor.Listener
}

// close ends a listener that has been in service, whose Socket is therefore the server's. That stays open if
// it is still in use, as after a change of name: closing it would remove a Unix socket's path.
func (l *boundListener) close(inUse map[net.Listener]bool) {
	l.socket.Close()
	if l.config.Socket != nil && !inUse[l.config.Socket] {
		_ = l.config.Socket.Close()
	}
}

// startPlane starts a plane's goroutines. It has no listeners yet.
func startPlane(name string, cfg *Plane, server *Config) (*plane, error) {
	if cfg.Mux == nil {
		return nil, invalid(errors.New("no Mux is set; make one with handlers.NewMux"))
	}
	limits, err := resolveLimits(name, cfg.Limits)
	if err != nil {
		return nil, invalid(err)
	}
	p := &plane{name: name}
	if p.pool, err = handlers.NewPool(name, cfg.Mux, server.APIStats, server.Observers); err != nil {
		return nil, invalid(err)
	}
	p.channel = requestchannel.New(limits, p.pool.Screen, cmp.Or(server.Logger, slog.Default()).With("plane", name))
	if observe := server.OnClose; observe != nil {
		p.channel.ObserveCloses(func(peer requestchannel.Peer, reason requestchannel.Reason, cause error) {
			observe(ClosedConn{
				Plane: name, Listener: peer.Listener, RemoteAddr: peer.Remote, Reason: reason.String(), Cause: cause,
			})
		})
	}
	if p.reactor, err = reactor.New(p.channel, p.pool.NewStandIn); err != nil {
		return nil, err
	}
	p.pool.Start(p.channel)
	return p, nil
}

// change is a plane's next configuration, checked and with its new listeners bound.
type change struct {
	plane         *plane
	limits        Limits
	ceiling       int
	listeners     map[string]*boundListener
	applySettings func()
}

// prepare does everything about a change that can fail. It adds the listeners' names to taken.
func (p *plane) prepare(cfg *Plane, taken map[string]bool) (_ *change, err error) {
	c := &change{plane: p, listeners: make(map[string]*boundListener)}
	if c.limits, err = resolveLimits(p.name, cfg.Limits); err != nil {
		return nil, invalid(err)
	}
	listeners, err := cfg.listeners(p.name)
	if err != nil {
		return nil, invalid(err)
	}
	c.ceiling = socketCeiling(p.name, &c.limits, listeners)
	sasl := make(map[string]*handlers.SASL)
	for _, l := range listeners {
		if taken[l.Name] {
			return nil, invalid(fmt.Errorf("two listeners are named %q; give each its own Name", l.Name))
		}
		taken[l.Name] = true
		if l.SASL != nil {
			sasl[l.Name] = l.SASL
		}
	}
	if c.applySettings, err = p.pool.Prepare(sasl, cfg.Quotas); err != nil {
		return nil, invalid(err)
	}
	for _, l := range listeners {
		socket, err := p.socketFor(&l)
		if err != nil {
			c.cancel()
			return nil, fmt.Errorf("listener %q: %w", l.Name, err)
		}
		c.listeners[l.Name] = &boundListener{config: l, socket: socket}
	}
	if err := p.reactor.Grow(c.limits.Processors); err != nil {
		c.cancel()
		return nil, err
	}
	return c, nil
}

func (p *plane) socketFor(l *Listener) (*reactor.Listener, error) {
	old := p.listeners[l.Name]
	if old == nil {
		return p.reactor.Listen(l.forReactor())
	}
	if !old.config.sameSocket(l) {
		return nil, needsRestart("its address, socket options and use of TLS and SASL cannot change; " +
			"restart, or add a listener with another name")
	}
	return old.socket, nil
}

func (c *change) cancel() {
	c.plane.reactor.ApplyLimits()
	for name, l := range c.listeners {
		if c.plane.listeners[name] == nil {
			l.socket.Close()
		}
	}
}

func (c *change) apply(serving bool, inUse map[net.Listener]bool) {
	p := c.plane
	for name, l := range p.listeners {
		if c.listeners[name] == nil {
			l.close(inUse)
			p.channel.Drain(func(listener string) bool { return listener == name })
		}
	}
	c.applySettings()
	p.channel.SetLimits(c.limits)
	p.pool.ApplyLimits()
	for name, l := range c.listeners {
		cfg := l.config.forReactor()
		cfg.PlaneCeiling = c.ceiling
		l.socket.Reconfigure(cfg)
		if serving && p.listeners[name] == nil {
			l.socket.Accept()
		}
	}
	p.listeners = c.listeners
	p.reactor.ApplyLimits()
}

func (p *plane) stopAccepting() {
	for _, l := range p.listeners {
		l.close(nil)
	}
}

// close drains the plane, and returns once it has no socket, handler or goroutine left.
func (p *plane) close() {
	p.stopAccepting()
	p.channel.Drain(func(string) bool { return true })
	p.reactor.Stop()
	p.channel.Wait()
	p.pool.Stop()
}
