// Bench measures Sluice against its peers. See docs/developing/benchmark.md.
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
	Compare compareCommand `cmd:"" help:"Run the long comparison, with the example broker and Apache Kafka."`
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
		kong.Description("Measure Sluice against its peers, and load-test or check any Kafka-protocol server."),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Vars{
			"workloads": strings.Join(suite.Quick(0).Names(), ", "),
			"servers":   strings.Join(suite.Quick(0).Servers(), ", "),
			"rows":      strings.Join(suite.Comparison(0, 0).Names(), ", "),
			"rivals":    strings.Join(suite.Comparison(0, 0).Servers(), ", "),
		},
	)
	command.FatalIfErrorf(command.Run())
}
