package main

import (
	"os"

	"github.com/alecthomas/kong"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancecmd"
	"github.com/sluice/sluice/examples/broker/internal/healthcmd"
	"github.com/sluice/sluice/examples/broker/internal/node"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "balance" {
		balancecmd.Main(os.Args[2:])
		return
	}
	if len(os.Args) > 1 && os.Args[1] == "health" {
		healthcmd.Main(os.Args[2:], node.DefaultMetricsListen)
		return
	}
	var flags node.Flags
	cli := kong.Parse(&flags, kong.Name("broker"),
		kong.Description("A replicated Kafka broker built on Sluice. Without --config it reads KAFKA_* variables, as "+
			"Kafka's image does. See also: broker balance --help, broker health --help"),
		kong.Vars{
			"listen": node.DefaultListen, "control": node.DefaultControlListen, "metrics": node.DefaultMetricsListen,
			"version": "sluice broker " + node.Version(),
		})
	flags.ReadEnvironment(os.Environ())
	logger := flags.Logger(os.Stderr)
	err := node.Run(&flags, logger)
	if err != nil && flags.LogFormat == "json" { // whose readers expect nothing else
		logger.Error("stopped", "error", err)
		os.Exit(1)
	}
	cli.FatalIfErrorf(err)
}
