// Package forward is a proxy in front of a Kafka cluster, to build gateways on. It rewrites every
// broker's address so that clients stay with it, offers the versions that it and the cluster share,
// and lets a [Hook] see or rewrite the records that pass in either direction.
//
// Use it when the records stay in another cluster. To keep them yourself, use package logs.
//
// docs/building/forwarding.md has the APIs that are forwarded, the limits, and what happens when something fails.
package forward

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/forward/internal/upstream"
	"github.com/sluice/sluice/protocol/records"
	"github.com/sluice/sluice/reactor/client"
)

// Proxy is a bound, and perhaps serving, proxy. Its methods are safe for concurrent use.
type Proxy struct {
	logger            *slog.Logger
	mux               *handlers.Mux
	produced, fetched Hook
	hookBudget        records.Budget // how much may be decompressed for one request or one reply
	passesProduce     bool           // as it came, since there is no hook or middleware
	passesFetched     bool           // likewise
	options           atomic.Pointer[Options]
	reconfiguring     sync.Mutex

	listeners *listeners
	dialer    *upstream.Dialer
	links     handlers.Local[*upstream.Link]
	sessions  handlers.Local[int32] // the fetch session that each connection opened last
	names     topicNames

	cluster       atomic.Pointer[upstream.Cluster] // nil until a survey has succeeded
	reachable     atomic.Bool                      // the latest one did
	surveyed      chan struct{}                    // closed after the first one
	linkBroke     chan struct{}
	following     sync.WaitGroup
	stopFollowing context.CancelFunc

	stopped     chan struct{}
	markStopped func()
}

// Open checks the options, binds the bootstrap listener and starts to ask the cluster about
// itself. The cluster need not be up yet. Every proxy must be ended with Shutdown, served or not.
func Open(opts Options) (*Proxy, error) {
	resolved, err := opts.resolve()
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		logger: resolved.Server.Logger, produced: opts.Produced, fetched: opts.Fetched, hookBudget: maxHookBytes,
		surveyed: make(chan struct{}), linkBroke: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	p.passesProduce = opts.Produced == nil && len(opts.Middleware) == 0
	p.passesFetched = opts.Fetched == nil && len(opts.Middleware) == 0
	p.markStopped = sync.OnceFunc(func() { close(p.stopped) })
	p.mux = p.newMux(resolved)
	resolved.Server.Data.Mux = p.mux
	p.options.Store(resolved)
	p.listeners, err = listen(resolved.Server, resolved.Upstream, p.logger)
	if err != nil {
		return nil, err
	}
	p.dialer = upstream.NewDialer(p.security)

	ctx, cancel := context.WithCancel(context.Background())
	p.stopFollowing = cancel
	p.following.Go(func() { p.followUpstream(ctx) })
	return p, nil
}

func (p *Proxy) security() client.Dialer {
	opts := p.options.Load()
	dialer := client.Dialer{TLS: opts.TLS}
	if opts.SASL != nil {
		dialer.SASL = func() sasl.Mechanism { return p.options.Load().SASL } // a renewal uses the newest password
	}
	return dialer
}

// Addr returns the address at which clients bootstrap.
func (p *Proxy) Addr() net.Addr { return p.listeners.bound }

// Server returns the server that clients connect to, for its Snapshot or for package metrics.
// Stop and reconfigure it only through the Proxy.
func (p *Proxy) Server() *planes.Server { return p.listeners.server }

// Serve accepts clients until Shutdown, and returns when that has finished. Until the cluster has
// answered once, they are turned away.
func (p *Proxy) Serve() error {
	<-p.surveyed // clients wait in the backlog meanwhile, so with a healthy cluster none is turned away
	if err := p.listeners.server.Serve(); err != nil {
		return err
	}
	<-p.stopped
	return nil
}

// Shutdown forwards the requests that have arrived, returns their replies, and waits until the
// cluster has read every acks=0 write. A Fetch gets one second more and is then answered empty, and
// any other request gets ten. If ctx ends first, the remaining connections are cut.
func (p *Proxy) Shutdown(ctx context.Context) error {
	defer p.markStopped()
	p.stopFollowing()
	p.following.Wait()
	if err := p.listeners.server.Shutdown(ctx); err != nil {
		p.dialer.Cut()
		return fmt.Errorf("clients were still busy: %w", err)
	}
	if err := p.dialer.Shutdown(ctx); err != nil {
		return fmt.Errorf("upstream had not read every request: %w", err)
	}
	return nil
}

// Reconfigure changes a running proxy as [planes.Server.Reconfigure] does, on every listener. New
// upstream certificates and passwords are used from the next login on. Upstream, the hooks, Middleware
// and Serves stay as they were. After an error, nothing has changed.
func (p *Proxy) Reconfigure(opts Options) error {
	next, err := opts.resolve()
	if err != nil {
		return err
	}
	p.reconfiguring.Lock()
	defer p.reconfiguring.Unlock()
	current := p.options.Load()
	switch {
	case next.Server.Data.Listeners[0].Name != current.Server.Data.Listeners[0].Name:
		return errors.New("listeners: replacing the listener needs a restart")
	case (next.TLS == nil) != (current.TLS == nil), (next.SASL == nil) != (current.SASL == nil):
		return errors.New("upstream: turning TLS or SASL on or off needs a restart")
	}
	next.Server.Data.Mux = p.mux
	if err := p.listeners.reconfigure(next.Server); err != nil {
		return err
	}
	p.options.Store(next)
	return nil
}

// TopicName returns the name that a Metadata reply gave to a topic's id. It is what middleware passes
// to [handlers.Call.RefuseTopics]. A client that is told UNKNOWN_TOPIC_ID asks for Metadata, from which
// the proxy learns the name.
func (p *Proxy) TopicName(id [16]byte) (name string, known bool) { return p.names.lookUp(id) }

// UpstreamStats describes a proxy's side that faces the cluster.
type UpstreamStats struct {
	// Reachable is whether the cluster answered when it was last asked.
	Reachable bool

	// Connections is the number that are open or opening for clients. Failures counts those that
	// could not be opened, or ended before their clients did.
	Connections, Failures int64
}

// UpstreamStats reports the state of the connections to the cluster.
func (p *Proxy) UpstreamStats() UpstreamStats {
	open, broken := p.dialer.Counts()
	return UpstreamStats{Reachable: p.reachable.Load(), Connections: open, Failures: broken}
}
