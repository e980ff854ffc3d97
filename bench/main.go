// Bench measures Sluice against its peers. See docs/benchmark.md.
package main

import (
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/sluice/sluice/bench/internal/suite"
)

type commands struct {
	Run     runCommand     `cmd:"" default:"withargs" help:"Run the benchmark and print its tables (the default)."`
	Serve   serveCommand   `cmd:"" help:"Run one server until SIGINT or SIGTERM."`
	Load    loadCommand    `cmd:"" help:"Load-test any Kafka-protocol server."`
	Conform conformCommand `cmd:"" help:"Check that a Kafka-protocol server answers as Apache Kafka does."`
	Probe   probeCommand   `cmd:"" hidden:""`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once
	command := kong.Parse(&commands{},
		kong.Name("bench"),
		kong.Description("Measure Sluice against bare gnet, a goroutine per connection and kfake."),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Vars{
			"workloads": strings.Join(suite.WorkloadNames(), ", "),
			"servers":   strings.Join(suite.ServerNames(), ", "),
		},
	)
	command.FatalIfErrorf(command.Run())
}
