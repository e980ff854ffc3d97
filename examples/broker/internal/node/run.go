// Package node puts one process of a cluster together from its settings: a broker, a voter or both.
package node

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/sluice/sluice/planes/procs"
)

// Run serves until the process is told to stop.
func Run(flags *Flags, logger *slog.Logger) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP) // from the first, or one during recovery would end the process

	loaded, err := flags.load(logger)
	if err != nil {
		return err
	}
	logWarnings(loaded, logger)
	refusal := cmp.Or(checkTogether(loaded), checkMeantAlone(flags, loaded, logger), checkDataGuards(loaded, logger))
	if flags.PrintConfig {
		if refusal != nil {
			logger.Warn("the broker would not start", "error", refusal)
		}
		return loaded.Print(os.Stdout)
	}
	if refusal != nil {
		return refusal
	}
	if flags.RecoverQuorum != nil {
		return recoverQuorum(flags, loaded, logger)
	}

	if _, err := procs.Set(); err != nil {
		logger.Warn("cannot size GOMAXPROCS to the CPU quota", "error", err)
	}
	ctx, restoreSignals := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, restoreSignals) // so that a second signal ends the process at once
	return serve(ctx, flags, loaded, hangups, logger)
}
