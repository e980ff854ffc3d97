package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/planes/planestest"
)

// testTimeout bounds a test that would otherwise hang.
const testTimeout = 30 * time.Second

func patience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	return ctx
}

// eventually is for a state that no event announces.
func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, testTimeout, 5*time.Millisecond)
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func configure(args ...string) (*config, error) {
	var opts options
	if _, err := kong.Must(&opts).Parse(args); err != nil {
		return nil, err
	}
	return opts.load()
}

type runningProxy struct {
	*proxy
	addr string
	stop func() error
}

func startProxy(t *testing.T, upstreamAddr string, flags ...string) *runningProxy {
	cfg, err := configure(append([]string{"--listen", "127.0.0.1:0", "--upstream", upstreamAddr}, flags...)...)
	require.NoError(t, err)
	p, err := newProxy(cfg, slog.New(slog.NewTextHandler(t.Output(), nil)))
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
		assert.Zero(t, p.listeners.server.Snapshot().Data.BudgetUsedBytes)
	})
	return &runningProxy{proxy: p, addr: p.listeners.bound.String(), stop: stop}
}

// addrOf returns the listener that leads to one broker of several.
func (p *runningProxy) addrOf(t *testing.T, nodeID int32) string {
	eventually(t, func() bool { return p.listeners.server.Addr(listenerName(nodeID)) != nil })
	return p.listeners.server.Addr(listenerName(nodeID)).String()
}

func startCluster(t *testing.T, opts ...kfake.Opt) *kfake.Cluster {
	cluster, err := kfake.NewCluster(opts...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func dial(t *testing.T, addr string) *net.TCPConn {
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(testTimeout)))
	return conn.(*net.TCPConn)
}

// ask sends one request, in exactly its version, on a connection of its own.
func ask[Resp kmsg.Response](t *testing.T, addr string, req interface {
	RequestWith(context.Context, kmsg.Requestor) (Resp, error)
},
) Resp {
	t.Helper()
	client := planestest.NewClient(dial(t, addr))
	defer client.Close()
	resp, err := req.RequestWith(patience(t), client)
	require.NoError(t, err)
	return resp
}

func answers(t *testing.T, addr string) bool {
	client := planestest.NewClient(dial(t, addr))
	defer client.Close()
	_, err := client.Request(t.Context(), &kmsg.ApiVersionsRequest{})
	if err == nil {
		_, err = client.Request(t.Context(), &kmsg.MetadataRequest{Version: 1})
	}
	return err == nil
}

func connect(t *testing.T, addr string, opts ...kgo.Opt) *kgo.Client {
	defaults := []kgo.Opt{kgo.SeedBrokers(addr), kgo.FetchMaxWait(100 * time.Millisecond), kgo.MetadataMinAge(50 * time.Millisecond)}
	client, err := kgo.NewClient(append(defaults, opts...)...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func produceValues(t *testing.T, client *kgo.Client, topic string, count int) (values []string) {
	var records []*kgo.Record
	for n := range count {
		values = append(values, fmt.Sprintf("%s %d", topic, n))
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(values[n]), Value: []byte(values[n])})
	}
	require.NoError(t, client.ProduceSync(patience(t), records...).FirstErr())
	return values
}

func consumeValues(t *testing.T, client *kgo.Client, count int) (values []string) {
	for ctx := patience(t); len(values) < count; {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	return values
}
