package main

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/examples/proxy/internal/policy"
	"github.com/sluice/sluice/examples/proxy/internal/upstream"
	"github.com/sluice/sluice/handlers"
)

// drainTimeout is within the 30 seconds that Kubernetes allows by default.
const drainTimeout = 15 * time.Second

type proxy struct {
	logger *slog.Logger
	config atomic.Pointer[config]
	policy *policy.Policy // nil lets every client use every topic

	listeners *listeners
	dialer    *upstream.Dialer
	links     handlers.Local[*upstream.Link]
	versions  atomic.Pointer[upstream.Versions]
	linkBroke chan struct{}
}

// newProxy binds the bootstrap listener. The caller must go on to call serve.
func newProxy(cfg *config, logger *slog.Logger) (_ *proxy, err error) {
	p := &proxy{logger: logger, dialer: upstream.NewDialer(), linkBroke: make(chan struct{}, 1)}
	if cfg.rules != nil {
		p.policy = policy.New(func() policy.Rules { return p.config.Load().rules })
	}
	p.adopt(cfg)
	if p.listeners, err = listen(cfg.settings.Config(p.newMux(), nil, logger), cfg.Upstream, logger); err != nil {
		return nil, err
	}
	return p, nil
}

// serve runs the proxy until ctx ends, and then drains it.
func (p *proxy) serve(ctx context.Context) error {
	// Clients wait in the backlog for the first survey, so with a healthy cluster none is turned away.
	surveyErr := p.survey(ctx)
	if surveyErr != nil {
		p.logger.Warn("clients are turned away until upstream answers", "error", surveyErr)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(p.listeners.server.Serve)
	p.logger.Info("listening", "addr", p.listeners.bound)
	group.Go(func() error {
		p.followUpstream(ctx, surveyErr)
		p.logger.Info("draining", "cause", context.Cause(ctx))
		return p.drain()
	})
	return group.Wait()
}

func (p *proxy) drain() error {
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	if err := p.listeners.server.Shutdown(ctx); err != nil {
		return fmt.Errorf("clients were still busy after %v: %w", drainTimeout, err)
	}
	if err := p.dialer.Shutdown(ctx); err != nil {
		return fmt.Errorf("upstream had not read every request after %v: %w", drainTimeout, err)
	}
	return nil
}

// reload puts new certificates, users, limits and rules in force.
func (p *proxy) reload() error {
	cfg, needRestart, err := p.config.Load().reload()
	if err != nil {
		return err
	}
	if err := p.listeners.reconfigure(cfg.settings.Config(p.newMux(), nil, p.logger)); err != nil {
		return err
	}
	p.adopt(cfg)
	if len(needRestart) > 0 {
		p.logger.Warn("some changes need a restart", "settings", needRestart)
	}
	return nil
}

func (p *proxy) adopt(cfg *config) {
	p.config.Store(cfg)
	for _, warning := range cfg.settings.Warnings() {
		p.logger.Warn(warning)
	}
}
