package suite

import (
	"context"
	"slices"
	"strconv"

	"github.com/sluice/sluice/bench/internal/child"
	"github.com/sluice/sluice/bench/internal/load"
	"github.com/sluice/sluice/bench/internal/servers"
	"github.com/sluice/sluice/bench/internal/usage"
)

const anyLoopbackPort = "127.0.0.1:0"

// server is a contender running in a "bench serve" process.
type server struct {
	*child.Process
	kind  servers.Kind
	addrs servers.Addrs
}

// startServer returns once the contender is listening. The caller must call Stop.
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
	return &server{Process: process, kind: c.kind, addrs: addrs}, nil
}

func (s *server) usage() (usage.Snapshot, error) {
	return child.Ask[usage.Snapshot](s.Process)
}

// secure puts an exchange under TLS if the server uses it.
func (s *server) secure(e load.Exchange) (load.Exchange, error) {
	if s.addrs.Certificate == nil {
		return e, nil
	}
	return e.OverTLS(s.addrs.Certificate)
}
