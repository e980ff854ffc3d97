package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/planes/settings"
)

// drainTimeout leaves time to flush the logs within the 30 seconds that
// Kubernetes allows by default.
const drainTimeout = 15 * time.Second

// serve runs the node until ctx ends, then hands over its duties, drains it and flushes its logs.
func serve(ctx context.Context, flags *Flags, s *settings.Settings, hangups <-chan os.Signal, logger *slog.Logger) (err error) {
	// HTTP comes first and goes last, so that a long recovery or flush is not taken for a dead process.
	httpListener, err := net.Listen("tcp", flags.MetricsListen)
	if err != nil {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	monitor := newMonitor(flags.Pprof, logger)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return monitor.serve(httpListener) })
	defer func() { err = errors.Join(err, monitor.Close(), group.Wait()) }()

	n, err := openNode(s, leadsIn(flags, s), logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.close()) }()
	watching, stopWatching := context.WithCancel(context.Background()) // which goes on through the drain
	defer stopWatching()
	monitor.watch(n.server, n.newVitals(watching))
	flags.users.bind(n)
	group.Go(n.server.Serve)
	n.logAddresses(httpListener.Addr())
	n.join()

	ready := n.member.Ready()
	for ctx.Err() == nil && err == nil {
		select {
		case <-ready:
			ready = nil
			monitor.ready.Store(true)
			logger.Info("ready", "cluster_id", n.dir.ClusterID())
		case <-hangups:
			n.reload()
		case <-n.member.Failed():
			err = n.member.Err()
		case <-ctx.Done():
		}
	}

	monitor.ready.Store(false)
	logger.Info("draining", "cause", cmp.Or(err, context.Cause(ctx)))
	if err == nil {
		n.handOver()
	}
	deadline, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	if busy := n.server.Shutdown(deadline); busy != nil {
		return errors.Join(err, fmt.Errorf("connections were still busy after %v: %w", drainTimeout, busy))
	}
	return err
}
