// Command proxy is a gateway in front of a Kafka cluster, built on Sluice. See docs/running/proxy.md.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/sluice/sluice/planes/procs"
)

func main() {
	var opts options
	cli := kong.Parse(&opts, kong.Name("proxy"), kong.Description("A gateway in front of a Kafka cluster."))
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if _, err := procs.Set(); err != nil {
		logger.Warn("cannot size GOMAXPROCS to the CPU quota", "error", err)
	}
	ctx, restoreSignals := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, restoreSignals) // so that a second signal ends the process at once
	cli.FatalIfErrorf(run(ctx, opts, logger))
}

func run(ctx context.Context, opts options, logger *slog.Logger) error {
	p, err := newProxy(opts, logger)
	if err != nil {
		return err
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		for range hangups {
			if err := p.reload(); err != nil {
				logger.Error("the reload failed, and nothing has changed", "error", err)
			} else {
				logger.Info("reloaded")
			}
		}
	}()
	return p.serve(ctx)
}
