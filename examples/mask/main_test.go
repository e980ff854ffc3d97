package main

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/proxytest"
)

func TestConsumersReadMaskedValues(t *testing.T) {
	direct := proxytest.StartCluster(t, kfake.SeedTopics(1, "cards")).ListenAddrs()[0]
	proxy, err := newProxy("127.0.0.1:0", direct)
	require.NoError(t, err)
	go func() { assert.NoError(t, proxy.Serve()) }()
	t.Cleanup(func() { assert.NoError(t, proxy.Shutdown(context.WithoutCancel(t.Context()))) })

	written := [][]byte{[]byte("card 4111-1111"), {}, nil}
	producer := proxytest.Connect(t, proxy.Addr().String(), kgo.DefaultProduceTopic("cards"))
	for _, value := range written {
		require.NoError(t, producer.ProduceSync(proxytest.Patience(t), kgo.SliceRecord(value)).FirstErr())
	}
	read := func(addr string) (values [][]byte) {
		consumer := proxytest.Connect(t, addr, kgo.ConsumeTopics("cards"))
		for ctx := proxytest.Patience(t); len(values) < len(written); {
			fetches := consumer.PollFetches(ctx)
			require.NoError(t, fetches.Err())
			fetches.EachRecord(func(r *kgo.Record) { values = append(values, r.Value) })
		}
		return values
	}
	assert.Equal(t, [][]byte{[]byte("card ****-****"), {}, nil}, read(proxy.Addr().String()))
	assert.Equal(t, written, read(direct))
}
