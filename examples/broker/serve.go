package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/examples/broker/internal/api"
	"github.com/sluice/sluice/examples/broker/internal/datadir"
	"github.com/sluice/sluice/planes"
)

// drainTimeout leaves time to flush the logs within the 30 seconds that
// Kubernetes allows by default.
const drainTimeout = 15 * time.Second

// serve runs the broker until ctx ends, then drains it and flushes its logs.
func serve(ctx context.Context, opts options, logger *slog.Logger) (err error) {
	dir, err := datadir.Open(opts.DataDir, opts.NodeID, logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()

	httpListener, err := net.Listen("tcp", opts.MetricsListen)
	if err != nil {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	defer httpListener.Close()

	broker := api.New(api.Config{NodeID: opts.NodeID, Rack: opts.Rack, Dir: dir, Logger: logger})
	server, err := planes.Listen(planes.Config{
		Data:    planes.Plane{Mux: broker.DataMux(), Listeners: []planes.Listener{{Addr: opts.Listen}}},
		Control: &planes.Plane{Mux: broker.ControlMux(), Listeners: []planes.Listener{{Addr: opts.ControlListen}}},
		Logger:  logger,
	})
	if err != nil {
		return err
	}
	logger.Info("listening", "data", server.Addr("data"), "control", server.Addr("control"), "metrics", httpListener.Addr())

	group, ctx := errgroup.WithContext(ctx)
	health := newHealthServer(ctx, logger)
	group.Go(server.Serve)
	group.Go(func() error { return health.serve(httpListener) })
	group.Go(func() error {
		<-ctx.Done()
		defer health.Close()
		logger.Info("draining", "cause", context.Cause(ctx))
		deadline, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		if err := server.Shutdown(deadline); err != nil {
			return fmt.Errorf("connections were still busy after %v: %w", drainTimeout, err)
		}
		return nil
	})
	return group.Wait()
}
