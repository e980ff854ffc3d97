// Command broker is a replicated Kafka broker built on Sluice. See docs/broker.md and docs/cluster.md.
package main

import (
	"log/slog"
	"os"

	"github.com/alecthomas/kong"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancecmd"
	"github.com/sluice/sluice/examples/broker/internal/node"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "balance" {
		balancecmd.Main(os.Args[2:])
		return
	}
	var flags node.Flags
	cli := kong.Parse(&flags, kong.Name("broker"),
		kong.Description("A replicated Kafka broker built on Sluice. To even out a cluster, see: broker balance --help"),
		kong.Vars{"listen": node.DefaultListen, "control": node.DefaultControlListen})
	cli.FatalIfErrorf(node.Run(&flags, slog.New(slog.NewTextHandler(os.Stderr, nil))))
}
