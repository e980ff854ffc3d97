package planes

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/reactor"
	"github.com/sluice/sluice/requestchannel"
)

// plane is a Plane in service.
type plane struct {
	name    string
	reactor *reactor.Reactor
	channel *requestchannel.Channel
	pool    *handlers.Pool
}

// openPlane starts a plane's goroutines and binds its listeners, adding them to addrs. It accepts nothing yet.
func openPlane(name string, cfg *Plane, logger *slog.Logger, addrs map[string]net.Addr) (*plane, error) {
	limits, err := resolveLimits(name, cfg.Limits)
	if err = cmp.Or(cfg.check(), err); err != nil {
		return nil, err
	}
	p := &plane{name: name}
	if p.pool, err = handlers.NewPool(cfg.Mux); err != nil {
		return nil, err
	}
	p.channel = requestchannel.New(limits, p.pool.Screen, logger.With("plane", name))
	if p.reactor, err = reactor.New(p.channel); err != nil {
		return nil, err
	}
	p.pool.Start(p.channel)
	for _, l := range cfg.Listeners {
		if err := p.bind(l, addrs); err != nil {
			p.close()
			return nil, err
		}
	}
	return p, nil
}

func (p *plane) bind(l Listener, addrs map[string]net.Addr) (err error) {
	name := cmp.Or(l.Name, p.name)
	if _, taken := addrs[name]; taken {
		return fmt.Errorf("two listeners are named %q; give each its own Name", name)
	}
	if addrs[name], err = p.reactor.Listen(name, cmp.Or(l.Network, "tcp"), l.Addr); err != nil {
		return fmt.Errorf("listener %q: %w", name, err)
	}
	return nil
}

// close drains the plane, and returns once it has no socket, handler or goroutine left.
func (p *plane) close() {
	p.reactor.StopAccepting()
	p.channel.Drain()
	p.reactor.Stop()
	p.channel.Wait()
	p.pool.Stop()
}
