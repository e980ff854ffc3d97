package brokertest_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/planes/brokertest"
)

func TestTheThirdProduceFails(t *testing.T) {
	broker := brokertest.Start(t)
	broker.CreateTopic("orders", 1)
	broker.Fail(kmsg.Produce, 3, kerr.InvalidRecord)

	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Bootstrap()), kgo.DefaultProduceTopic("orders"))
	require.NoError(t, err)
	defer client.Close()
	send := func(value string) error { return client.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr() }

	require.NoError(t, send("one"))
	require.NoError(t, send("two"))
	require.ErrorIs(t, send("three"), kerr.InvalidRecord)
	require.NoError(t, send("four"))
	require.Equal(t, []string{"one", "two", "four"}, broker.Values("orders"))
}
