package forward

import (
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"sync"

	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/forward/internal/upstream"
)

// maxFallbacks is how many known brokers the bootstrap listener tries when no seed answers.
const maxFallbacks = 5

// listeners owns the server's configuration: the bootstrap listener, which leads to any broker, and
// a copy of it for each broker, which leads to that one alone.
type listeners struct {
	server *planes.Server
	logger *slog.Logger
	seeds  []string

	mu        sync.RWMutex
	base      planes.Config // its one listener is the bootstrap listener
	bound     *net.TCPAddr  // by that listener
	fixedPort bool
	nodes     map[int32]*node
	byName    map[string]upstream.Broker
}

// A node is an upstream broker, and its listener here.
type node struct {
	upstreamAddr string
	listenAddr   string // as configured, so perhaps with port 0
	port         int32  // as bound; 0 until the node has a listener
}

func listenerName(nodeID int32) string { return fmt.Sprintf("broker-%d", nodeID) }

// listen binds the bootstrap listener.
func listen(base planes.Config, seeds []string, logger *slog.Logger) (*listeners, error) {
	server, err := planes.Listen(base)
	if err != nil {
		return nil, err
	}
	first := base.Data.Listeners[0]
	_, port, _ := net.SplitHostPort(first.Addr)
	l := &listeners{
		server: server, logger: logger, seeds: seeds, base: base,
		bound: server.Addr(first.Name).(*net.TCPAddr), fixedPort: port != "0",
		nodes: make(map[int32]*node),
	}
	l.byName = map[string]upstream.Broker{first.Name: l.anyBroker}
	return l, nil
}

func (l *listeners) brokerBehind(listener string) upstream.Broker {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.byName[listener]
}

func (l *listeners) anyBroker() []string {
	l.mu.RLock()
	defer l.mu.RUnlock()
	addrs := slices.Clone(l.seeds)
	for _, n := range l.nodes {
		if len(addrs) < len(l.seeds)+maxFallbacks && !slices.Contains(addrs, n.upstreamAddr) {
			addrs = append(addrs, n.upstreamAddr)
		}
	}
	return addrs
}

// redirect notes where each broker is, and points its endpoint at host and its listener instead.
// If mappedPort is set, it is where clients find the bootstrap listener.
func (l *listeners) redirect(endpoints []endpoint, host string, mappedPort int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range endpoints {
		if l.nodes[e.nodeID] == nil {
			if len(l.nodes) == upstream.MaxBrokers {
				return fmt.Errorf("broker %d would pass the limit of %d; restart the proxy to forget old ones",
					e.nodeID, upstream.MaxBrokers)
			}
			l.nodes[e.nodeID] = new(node)
		}
		l.nodes[e.nodeID].upstreamAddr = upstream.Addr(*e.host, *e.port)
	}
	for _, e := range endpoints {
		port, err := l.portOf(e.nodeID)
		if err != nil {
			return fmt.Errorf("adding a listener for broker %d: %w", e.nodeID, err)
		}
		*e.host, *e.port = host, l.mapped(e.nodeID, port, mappedPort)
	}
	return nil
}

// mapped returns the port that clients reach a listener by. A mapping moves the whole run of usual
// ports, and cannot know of a free one that a broker was given instead.
func (l *listeners) mapped(nodeID, port int32, mappedPort int) int32 {
	distance := int(port) - l.bound.Port
	isUsual := distance == 0 || l.fixedPort && distance == 1+int(nodeID)
	if mappedPort == 0 || !isUsual || mappedPort+distance > math.MaxUint16 {
		return port
	}
	return int32(mappedPort + distance)
}

func (l *listeners) portOf(nodeID int32) (int32, error) {
	if len(l.nodes) == 1 {
		return int32(l.bound.Port), nil // with one broker, "any broker" is that one
	}
	n := l.nodes[nodeID]
	if n.port != 0 {
		return n.port, nil
	}
	if !l.fixedPort {
		return l.bind(nodeID, 0)
	}
	usual := l.bound.Port + 1 + int(nodeID)
	port, err := l.bind(nodeID, usual)
	if err != nil {
		l.logger.Warn("a broker cannot have its usual port, and gets a free one",
			"node", nodeID, "port", usual, "error", err)
		return l.bind(nodeID, 0)
	}
	return port, nil
}

func (l *listeners) bind(nodeID int32, port int) (int32, error) {
	if port > math.MaxUint16 {
		return 0, fmt.Errorf("ports end at %d", math.MaxUint16)
	}
	n, name, addr := l.nodes[nodeID], listenerName(nodeID), *l.bound
	addr.Port = port
	n.listenAddr = addr.String()
	if err := l.apply(l.base); err != nil && l.server.Addr(name) == nil {
		n.listenAddr = ""
		return 0, err
	}
	bound := l.server.Addr(name).(*net.TCPAddr)
	n.port = int32(bound.Port)
	l.byName[name] = func() []string {
		l.mu.RLock()
		defer l.mu.RUnlock()
		return []string{n.upstreamAddr}
	}
	l.logger.Info("added a listener", "node", nodeID, "addr", bound, "upstream", n.upstreamAddr)
	return n.port, nil
}

// reconfigure gives every listener new settings.
func (l *listeners) reconfigure(base planes.Config) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.apply(base); err != nil {
		return err
	}
	l.base = base
	return nil
}

func (l *listeners) apply(cfg planes.Config) error {
	first := cfg.Data.Listeners[0]
	cfg.Data.Listeners = []planes.Listener{first}
	for nodeID, n := range l.nodes {
		if n.listenAddr != "" {
			own := first
			own.Name, own.Addr = listenerName(nodeID), n.listenAddr
			cfg.Data.Listeners = append(cfg.Data.Listeners, own)
		}
	}
	return l.server.Reconfigure(cfg)
}
