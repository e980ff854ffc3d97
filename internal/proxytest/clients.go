// Package proxytest has the upstreams and clients that the tests of package forward and of the example
// proxy share.
package proxytest

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/planes/planestest"
)

// Timeout bounds a test that would otherwise hang.
const Timeout = 30 * time.Second

// Patience returns a context that ends after Timeout.
func Patience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	t.Cleanup(cancel)
	return ctx
}

// Eventually is for a state that no event announces.
func Eventually(t *testing.T, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, Timeout, 5*time.Millisecond)
}

// StartCluster starts kfake until the test ends.
func StartCluster(t *testing.T, opts ...kfake.Opt) *kfake.Cluster {
	cluster, err := kfake.NewCluster(opts...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// Dial returns a connection that lasts for Timeout at most.
func Dial(t *testing.T, addr string) *net.TCPConn {
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(Timeout)))
	return conn.(*net.TCPConn)
}

// Ask sends one request, in exactly its version, on a connection of its own.
func Ask[Resp kmsg.Response](t *testing.T, addr string, req interface {
	RequestWith(context.Context, kmsg.Requestor) (Resp, error)
},
) Resp {
	t.Helper()
	client := planestest.NewClient(Dial(t, addr))
	defer client.Close()
	resp, err := req.RequestWith(Patience(t), client)
	require.NoError(t, err)
	return resp
}

// Answers reports whether a new connection is told the versions and the metadata.
func Answers(t *testing.T, addr string) bool {
	client := planestest.NewClient(Dial(t, addr))
	defer client.Close()
	_, err := client.Request(t.Context(), &kmsg.ApiVersionsRequest{})
	if err == nil {
		_, err = client.Request(t.Context(), &kmsg.MetadataRequest{Version: 1})
	}
	return err == nil
}

// Connect returns a franz-go client that notices changes quickly.
func Connect(t *testing.T, addr string, opts ...kgo.Opt) *kgo.Client {
	defaults := []kgo.Opt{kgo.SeedBrokers(addr), kgo.FetchMaxWait(100 * time.Millisecond), kgo.MetadataMinAge(50 * time.Millisecond)}
	client, err := kgo.NewClient(append(defaults, opts...)...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// ProduceValues writes count distinct values and returns them.
func ProduceValues(t *testing.T, client *kgo.Client, topic string, count int) (values []string) {
	var records []*kgo.Record
	for n := range count {
		values = append(values, fmt.Sprintf("%s %d", topic, n))
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(values[n]), Value: []byte(values[n])})
	}
	require.NoError(t, client.ProduceSync(Patience(t), records...).FirstErr())
	return values
}

// ConsumeValues polls until it has at least count values.
func ConsumeValues(t *testing.T, client *kgo.Client, count int) (values []string) {
	for ctx := Patience(t); len(values) < count; {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	return values
}

// Advertised returns the lowest and highest version of each API that is offered.
func Advertised(t *testing.T, addr string) map[kmsg.Key][2]int16 {
	ranges := make(map[kmsg.Key][2]int16)
	for _, api := range Ask(t, addr, &kmsg.ApiVersionsRequest{}).ApiKeys {
		ranges[kmsg.Key(api.ApiKey)] = [2]int16{api.MinVersion, api.MaxVersion}
	}
	return ranges
}

// IDOf asks for a topic's id.
func IDOf(t *testing.T, addr, topic string) [16]byte {
	return Ask(t, addr, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}).Topics[0].TopicID
}
