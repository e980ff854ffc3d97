package forward

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/proxytest"
	"github.com/sluice/sluice/planes"
)

type runningProxy struct {
	*Proxy
	addr string
	stop func() error
}

func startProxy(t testing.TB, upstreamAddr string, opts Options) *runningProxy {
	opts.Upstream = []string{upstreamAddr}
	opts.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	p, err := Open(opts)
	require.NoError(t, err)
	served := make(chan error, 1)
	go func() { served <- p.Serve() }()
	stop := sync.OnceValue(func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), proxytest.Timeout)
		defer cancel()
		assert.NoError(t, p.Shutdown(ctx))
		return <-served
	})
	t.Cleanup(func() {
		assert.NoError(t, stop())
		assert.Zero(t, p.Server().Snapshot().Data.BudgetUsedBytes)
		assert.Zero(t, p.UpstreamStats().Connections)
	})
	return &runningProxy{Proxy: p, addr: p.Addr().String(), stop: stop}
}

// addrOf returns the listener that leads to one broker of several.
func (p *runningProxy) addrOf(t *testing.T, nodeID int32) string {
	proxytest.Eventually(t, func() bool { return p.Server().Addr(listenerName(nodeID)) != nil })
	return p.Server().Addr(listenerName(nodeID)).String()
}

func limited(limits planes.Limits) planes.Config {
	return planes.Config{Data: planes.Plane{Limits: limits}}
}
