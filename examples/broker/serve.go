package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/examples/broker/internal/datadir"
	"github.com/sluice/sluice/planes/metrics"
	"github.com/sluice/sluice/planes/settings"
)

// drainTimeout leaves time to flush the logs within the 30 seconds that
// Kubernetes allows by default.
const drainTimeout = 15 * time.Second

// serve runs the broker until ctx ends, then drains it and flushes its logs.
func serve(ctx context.Context, opts *options, s *settings.Settings, hangups <-chan os.Signal, logger *slog.Logger) (err error) {
	// HTTP comes first and goes last, so that a long recovery or flush is not taken for a dead process.
	httpListener, err := net.Listen("tcp", opts.MetricsListen)
	if err != nil {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	monitor := newMonitor(opts.Pprof, logger)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return monitor.serve(httpListener) })
	defer func() { err = errors.Join(err, monitor.Close(), group.Wait()) }()

	dir, err := datadir.Open(s.Get(logDirsName), number(s, nodeIDName), topicDefaults(s), logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()

	server, err := listen(s, dir, logger)
	if err != nil {
		return err
	}
	monitor.registry.MustRegister(metrics.NewCollector(server.Server))
	group.Go(server.Serve)
	monitor.ready.Store(true)
	server.logAddresses(httpListener.Addr())

	for ctx.Err() == nil {
		select {
		case <-hangups:
			server.reload()
		case <-ctx.Done():
		}
	}

	monitor.ready.Store(false)
	logger.Info("draining", "cause", context.Cause(ctx))
	deadline, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	if err := server.Shutdown(deadline); err != nil {
		return fmt.Errorf("connections were still busy after %v: %w", drainTimeout, err)
	}
	return nil
}
