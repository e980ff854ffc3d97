package suite

import (
	"context"
	"slices"
	"strconv"

	"github.com/sluice/sluice/bench/internal/brokers"
	"github.com/sluice/sluice/bench/internal/child"
	"github.com/sluice/sluice/bench/internal/load"
	"github.com/sluice/sluice/bench/internal/servers"
	"github.com/sluice/sluice/bench/internal/usage"
)

const anyLoopbackPort = "127.0.0.1:0"

// server is a contender that is running.
type server struct {
	contender
	addrs   servers.Addrs
	usage   func() (usage.Snapshot, error)
	endTurn func() error
	cluster *brokers.Cluster // nil for a "bench serve" process
}

// startServer returns once a "bench serve" process is listening. The caller must call endTurn.
func startServer(ctx context.Context, c contender, flags []string) (*server, error) {
	serve := []string{
		"serve", "--supervised",
		"--server", string(c.kind),
		"--listen", anyLoopbackPort,
		"--threads", strconv.Itoa(c.threads),
	}
	process, err := child.Start(ctx, slices.Concat(serve, c.flags, flags)...)
	if err != nil {
		return nil, err
	}
	addrs, err := child.Receive[servers.Addrs](process)
	if err != nil {
		return nil, err
	}
	ask := func() (usage.Snapshot, error) { return child.Ask[usage.Snapshot](process) }
	return &server{contender: c, addrs: addrs, usage: ask, endTurn: process.Stop}, nil
}

// secure puts an exchange under TLS if the server uses it.
func (s *server) secure(e load.Exchange) (load.Exchange, error) {
	if s.addrs.Certificate == nil {
		return e, nil
	}
	return e.OverTLS(s.addrs.Certificate)
}
