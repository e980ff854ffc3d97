package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/examples/proxy/internal/policy"
	"github.com/sluice/sluice/planes/forward"
)

// drainTimeout is within the 30 seconds that Kubernetes allows by default.
const drainTimeout = 15 * time.Second

type proxy struct {
	*forward.Proxy
	options options
	logger  *slog.Logger
	config  atomic.Pointer[config]
	metrics net.Listener // nil without --metrics-listen
}

// newProxy binds the listeners. The caller must go on to call serve.
func newProxy(opts options, logger *slog.Logger) (*proxy, error) {
	cfg, err := opts.load(logger)
	if err != nil {
		return nil, err
	}
	p := &proxy{options: opts, logger: logger}
	if cfg.rules != nil {
		rules := func() policy.Rules { return p.config.Load().rules }
		names := func(id [16]byte) (string, bool) { return p.TopicName(id) }
		cfg.forward.Middleware = append(cfg.forward.Middleware, policy.Authorize(rules, names, logger))
		cfg.forward.Serves = policy.Inspects
	}
	p.config.Store(cfg)
	p.Proxy, err = forward.Open(cfg.forward)
	if err != nil {
		return nil, err
	}
	if opts.MetricsListen != "" {
		p.metrics, err = net.Listen("tcp", opts.MetricsListen)
		if err != nil {
			_ = p.Shutdown(context.Background()) // it has no clients to wait for
			return nil, fmt.Errorf("--metrics-listen: %w", err)
		}
	}
	return p, nil
}

// serve runs the proxy until ctx ends, and then drains it.
func (p *proxy) serve(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(p.Serve)
	monitor := p.newMonitor(ctx)
	if p.metrics != nil {
		group.Go(func() error { return serveMonitor(monitor, p.metrics) })
		p.logger.Info("serving metrics", "addr", p.metrics.Addr())
	}
	p.logger.Info("listening", "addr", p.Addr())
	group.Go(func() error {
		defer monitor.Close()
		<-ctx.Done()
		p.logger.Info("draining", "cause", context.Cause(ctx), "limit", drainTimeout)
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		return p.Shutdown(ctx)
	})
	return group.Wait()
}

// reload puts new certificates, passwords, limits and rules in force.
func (p *proxy) reload() error {
	reloaded, needRestart, err := p.config.Load().settings.Reload()
	if err != nil {
		return err
	}
	cfg, err := p.options.configWith(reloaded, p.logger)
	if err != nil {
		return err
	}
	if err := p.Reconfigure(cfg.forward); err != nil {
		return err
	}
	p.config.Store(cfg)
	if len(needRestart) > 0 {
		p.logger.Warn("some changes need a restart", "settings", needRestart)
	}
	return nil
}
