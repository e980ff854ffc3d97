package main

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/planes/brokertest"
	"github.com/sluice/sluice/protocol/records"
)

func TestEachRecordThatIsNotJSONIsNamed(t *testing.T) {
	broker := brokertest.Start(t)
	broker.CreateTopic("clicks", 1)
	gateway, err := newGateway("127.0.0.1:0", broker.Bootstrap())
	require.NoError(t, err)
	go func() { assert.NoError(t, gateway.Serve()) }()
	t.Cleanup(func() { assert.NoError(t, gateway.Shutdown(context.WithoutCancel(t.Context()))) })
	client, err := kgo.NewClient(kgo.SeedBrokers(gateway.Addr().String()), kgo.DefaultProduceTopic("clicks"))
	require.NoError(t, err)
	defer client.Close()

	require.NoError(t, client.ProduceSync(t.Context(), kgo.StringRecord(`{"x": 1}`), kgo.KeySliceRecord([]byte("gone"), nil)).FirstErr())
	require.ErrorIs(t, client.ProduceSync(t.Context(), kgo.StringRecord(`{"x":`)).FirstErr(), kerr.InvalidRecord)

	var mixed []records.Record
	for _, value := range []string{`1`, `one`, `[]`, ``} {
		mixed = append(mixed, records.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(value)})
	}
	batch, err := records.Build(records.Zstd, mixed...)
	require.NoError(t, err)
	topics, err := (&kmsg.MetadataRequest{}).RequestWith(t.Context(), client)
	require.NoError(t, err)
	resp, err := (&kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: "clicks", TopicID: topics.Topics[0].TopicID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}},
	}}}).RequestWith(t.Context(), client.SeedBrokers()[0])
	require.NoError(t, err)
	var atFault []int32
	for _, fault := range resp.Topics[0].Partitions[0].ErrorRecords {
		atFault = append(atFault, fault.RelativeOffset)
		assert.Contains(t, *fault.ErrorMessage, "not JSON")
	}
	assert.Equal(t, []int32{1, 3}, atFault)
	assert.Equal(t, []string{`{"x": 1}`, ""}, broker.Values("clicks"))
}
