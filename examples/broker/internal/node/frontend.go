package node

import (
	"cmp"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/sluice/sluice/examples/broker/internal/api"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/settings"
)

// DataMiddleware wraps the data plane's routes. Tests use it to hold up the workers.
var DataMiddleware []handlers.Middleware

// listen binds both planes. Only the control plane has the routes that nodes use between themselves.
func (n *node) listen(s *settings.Settings) (err error) {
	admin := n.adminConfig(s)
	n.data, n.control = handlers.NewMux(api.DataRoutes(admin)...), handlers.NewMux(api.ControlRoutes(admin)...)
	if n.replicas != nil {
		n.data.Handle(n.recordRoutes(s)...)
		n.data.Handle(n.groups.Routes()...)
		n.data.Handle(n.transactions.Routes()...)
	}
	if n.voter != nil {
		n.control.Handle(n.voter.Routes()...)
	}
	n.data.Use(n.member.Hold)
	n.data.Use(DataMiddleware...)
	n.control.Use(n.member.Hold)
	if err := n.authorize(s); err != nil {
		return err
	}
	if n.server, err = planes.Listen(n.config(s)); err != nil {
		return err
	}
	bound, _ := n.server.Addr(n.peers.Load().control.listener).(*net.TCPAddr)
	n.controlBound.Store(bound)
	return n.recallListeners()
}

func (n *node) config(s *settings.Settings) planes.Config {
	cfg := s.Config(n.data, n.control, n.logger)
	cfg.APIStats = true
	return cfg
}

// describe returns what the broker registers: among the rest, where each of its listeners is reached.
func (n *node) describe() metadata.Broker {
	s := n.settings.Load()
	self := metadata.Broker{Rack: s.Get(rackName), Directory: n.dir.ID(), Endpoints: map[string]metadata.Endpoint{}}
	cfg := n.config(s)
	for _, l := range slices.Concat(cfg.Data.Listeners, cfg.Control.Listeners) {
		if bound, ok := n.server.Addr(l.Name).(*net.TCPAddr); ok { // unless a reload has just closed it
			host, port := s.Advertised(l.Name)
			self.Endpoints[l.Name] = metadata.Endpoint{Host: cmp.Or(host, n.hostFor(bound.AddrPort().Addr())), Port: cmp.Or(port, int32(bound.Port))}
		}
	}
	self.ReplicaAddr = self.Endpoints[n.peers.Load().replication.listener].String()
	return self
}

// hostFor names a bound address to other nodes. For a wildcard that is the host by which they know
// this voter, or else the machine's name, as in Kafka.
func (n *node) hostFor(bound netip.Addr) string {
	if bound = bound.Unmap(); bound.IsValid() && !bound.IsUnspecified() {
		return bound.String()
	}
	for _, v := range n.leads.given {
		if host, _, _ := net.SplitHostPort(v.Addr); v.ID == n.id && host != "" {
			return host
		}
	}
	host, _ := os.Hostname()
	return cmp.Or(host, "localhost")
}

// logAddresses gives each plane's first address, and then every listener's.
func (n *node) logAddresses(metrics net.Addr) {
	cfg := n.config(n.settings.Load())
	n.logger.Info("listening", "data", n.server.Addr(cfg.Data.Listeners[0].Name), "control", n.server.Addr(cfg.Control.Listeners[0].Name),
		"metrics", metrics, "listeners", n.boundListeners(cfg))
}

func (n *node) boundListeners(cfg planes.Config) string {
	var bound []string
	for _, l := range append(cfg.Data.Listeners, cfg.Control.Listeners...) {
		if addr := n.server.Addr(l.Name); addr != nil {
			bound = append(bound, l.Name+"://"+addr.String())
		}
	}
	return strings.Join(bound, ",")
}
