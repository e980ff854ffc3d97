// Command broker is a replicated Kafka broker built on Sluice. See docs/broker.md and docs/cluster.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/sluice/sluice/examples/broker/internal/balancecmd"
	"github.com/sluice/sluice/planes/procs"
	"github.com/sluice/sluice/planes/settings"
)

const (
	defaultListen        = "127.0.0.1:9092"
	defaultControlListen = "127.0.0.1:9093"
)

// options has a pointer for each flag that beats a setting, so that one left out can be told apart.
type options struct {
	Listen        *string  `placeholder:"ADDR" help:"Address for producers and consumers (default: ${listen})."`
	ControlListen *string  `placeholder:"ADDR" help:"Address for elections, heartbeats and administration, which must not wait behind data (default: ${control})."`
	MetricsListen string   `default:"127.0.0.1:9404" help:"Address for HTTP. Serves /metrics, /healthz and /readyz."`
	Pprof         bool     `help:"Also serve /debug/pprof/ there."`
	DataDir       *string  `placeholder:"DIR" help:"Where topics are stored. Created if missing (default: ./data)."`
	NodeID        *int32   `placeholder:"N" help:"This node's id (default: 1)."`
	Rack          *string  `placeholder:"NAME" help:"The broker's rack. A partition's replicas are spread over racks."`
	Voters        *string  `placeholder:"ID@HOST:PORT,..." help:"The control listeners of the nodes that elect the controller (default: a cluster of one)."`
	Config        *string  `placeholder:"FILE" help:"A server.properties file. SIGHUP reloads it, and the flags above beat it."`
	Override      []string `placeholder:"NAME=VALUE" sep:"none" help:"A setting that beats the file. May be repeated."`
	PrintConfig   bool     `help:"Print the settings in force, with secrets hidden, and exit."`
}

// Validate is called by kong.
func (o *options) Validate() error {
	switch {
	case isEmpty(o.Listen) || isEmpty(o.ControlListen) || o.MetricsListen == "": // which would mean every interface
		return errors.New("--listen, --control-listen and --metrics-listen each need a host:port")
	case isEmpty(o.Config): // which would mean no security settings
		return errors.New("--config must not be empty")
	case isEmpty(o.DataDir):
		return errors.New("--data-dir must not be empty")
	case isEmpty(o.Voters): // which would mean a cluster of one
		return errors.New("--voters must not be empty")
	case orZero(o.NodeID) < 0:
		return fmt.Errorf("--node-id must not be negative, and is %d", *o.NodeID)
	}
	if err := checkRack(orZero(o.Rack)); err != nil {
		return fmt.Errorf("--rack %w", err)
	}
	if err := checkVoters(orZero(o.Voters)); err != nil {
		return fmt.Errorf("--voters %w", err)
	}
	return nil
}

func isEmpty(flag *string) bool { return flag != nil && *flag == "" }

func orZero[T any](flag *T) (value T) {
	if flag != nil {
		value = *flag
	}
	return value
}

func (o *options) settings() settings.Options {
	overrides := o.Override
	if o.DataDir != nil {
		overrides = append(overrides, logDirsName+"="+*o.DataDir)
	}
	if o.NodeID != nil {
		overrides = append(overrides, fmt.Sprint(nodeIDName, "=", *o.NodeID))
	}
	if o.Rack != nil {
		overrides = append(overrides, rackName+"="+*o.Rack)
	}
	if o.Voters != nil {
		overrides = append(overrides, votersName+"="+*o.Voters)
	}
	return settings.Options{
		File: orZero(o.Config), Overrides: overrides, Own: ownSettings(),
		Listen:        settings.Address{Default: defaultListen, Flag: orZero(o.Listen)},
		ControlListen: settings.Address{Default: defaultControlListen, Flag: orZero(o.ControlListen)},
	}
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == "balance" {
		balancecmd.Main(os.Args[2:])
		return
	}
	var opts options
	cli := kong.Parse(&opts, kong.Name("broker"), kong.Description("A replicated Kafka broker built on Sluice. To even out a cluster, see: broker balance --help"),
		kong.Vars{"listen": defaultListen, "control": defaultControlListen})
	cli.FatalIfErrorf(run(&opts, slog.New(slog.NewTextHandler(os.Stderr, nil))))
}

func run(opts *options, logger *slog.Logger) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP) // from the first, or one during recovery would end the process

	loaded, err := settings.Load(opts.settings())
	if err != nil {
		return err
	}
	logWarnings(loaded, logger)
	refusal := cmp.Or(checkTogether(loaded), checkMeantAlone(opts, loaded, logger))
	if opts.PrintConfig {
		if refusal != nil {
			logger.Warn("the broker would not start", "error", refusal)
		}
		return loaded.Print(os.Stdout)
	}
	if refusal != nil {
		return refusal
	}

	if _, err := procs.Set(); err != nil {
		logger.Warn("cannot size GOMAXPROCS to the CPU quota", "error", err)
	}
	ctx, restoreSignals := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, restoreSignals) // so that a second signal ends the process at once
	return serve(ctx, opts, loaded, hangups, logger)
}
