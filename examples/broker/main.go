// Command broker is a one-node Kafka broker built on Sluice. See docs/broker.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/sluice/sluice/planes/procs"
)

// maxRackBytes keeps the name, which is in every Metadata reply, to a sensible size.
const maxRackBytes = 255

type options struct {
	Listen        string `default:"127.0.0.1:9092" help:"Address for producers and consumers."`
	ControlListen string `default:"127.0.0.1:9093" help:"Address for Metadata and CreateTopics requests that must not wait behind data."`
	MetricsListen string `default:"127.0.0.1:9404" help:"Address for HTTP. Serves /healthz."`
	DataDir       string `default:"./data" help:"Where topics are stored. Created if missing."`
	NodeID        int32  `default:"1" help:"This broker's id."`
	Rack          string `placeholder:"NAME" help:"The rack to report in Metadata."`
}

// Validate is called by kong.
func (o *options) Validate() error {
	switch {
	case o.Listen == "" || o.ControlListen == "" || o.MetricsListen == "": // which would mean every interface
		return errors.New("--listen, --control-listen and --metrics-listen each need a host:port")
	case o.DataDir == "":
		return errors.New("--data-dir must not be empty")
	case o.NodeID < 0:
		return fmt.Errorf("--node-id must not be negative, and is %d", o.NodeID)
	case len(o.Rack) > maxRackBytes:
		return fmt.Errorf("--rack has %d bytes and the limit is %d", len(o.Rack), maxRackBytes)
	}
	return nil
}

func main() {
	var opts options
	cli := kong.Parse(&opts, kong.Name("broker"), kong.Description("A one-node Kafka broker built on Sluice."))
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if _, err := procs.Set(); err != nil {
		logger.Warn("cannot size GOMAXPROCS to the CPU quota", "error", err)
	}
	ctx, restoreSignals := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, restoreSignals) // so that a second signal ends the process at once
	cli.FatalIfErrorf(serve(ctx, opts, logger))
}
