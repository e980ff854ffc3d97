package main

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func configure(t *testing.T, args ...string) (*proxy, error) {
	var opts options
	if _, err := kong.Must(&opts).Parse(args); err != nil {
		return nil, err
	}
	return newProxy(opts, slog.New(slog.NewTextHandler(t.Output(), nil)))
}

type runningProxy struct {
	*proxy
	addr string
	stop func() error
}

func startProxy(t *testing.T, upstreamAddr string, flags ...string) *runningProxy {
	p, err := configure(t, append([]string{"--listen", "127.0.0.1:0", "--upstream", upstreamAddr}, flags...)...)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context())) // it must outlast its clients
	served := make(chan error, 1)
	go func() { served <- p.serve(ctx) }()
	stop := sync.OnceValue(func() error {
		cancel()
		return <-served
	})
	t.Cleanup(func() {
		assert.NoError(t, stop())
		assert.Zero(t, p.Server().Snapshot().Data.BudgetUsedBytes)
	})
	return &runningProxy{proxy: p, addr: p.Addr().String(), stop: stop}
}
