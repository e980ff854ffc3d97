package suite

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/bench/internal/report"
	"github.com/sluice/sluice/bench/internal/servers"
	"github.com/sluice/sluice/bench/internal/usage"
	"github.com/sluice/sluice/planes/brokertest"
)

// stocked returns a broker in this process.
func stocked(t *testing.T, s stock) (*brokertest.Broker, *server) {
	t.Helper()
	b := brokertest.Start(t)
	require.NoError(t, s.create(t.Context(), b.Bootstrap(), 1))
	return b, &server{contender: broker, addrs: servers.Addrs{Data: b.Bootstrap()}, usage: usage.Read}
}

func partitionCounts(t *testing.T, s *server) map[string]int {
	t.Helper()
	admin, err := newAdmin(s.addrs.Data)
	require.NoError(t, err)
	defer admin.Close()
	topics, err := admin.ListTopics(t.Context())
	require.NoError(t, err)
	counts := map[string]int{}
	for name, topic := range topics {
		counts[name] = len(topic.Partitions)
	}
	return counts
}

func TestCreationsLeaveOnlyTheStock(t *testing.T) {
	_, s := stocked(t, stock{partitions: 7, perTopic: 3})
	sample, err := creations(t.Context(), s, time.Millisecond)
	require.NoError(t, err)
	require.Positive(t, sample[report.Rate])
	require.Equal(t, map[string]int{"stock-0": 3, "stock-1": 3, "stock-2": 1}, partitionCounts(t, s))
}

func TestEachTurnRelaysThroughEveryPartition(t *testing.T) {
	const partitions = 5
	b, s := stocked(t, stock{partitions: partitions, perTopic: partitions})
	for turn := range 2 {
		sample, err := relayed(t.Context(), s, time.Millisecond)
		require.NoError(t, err)
		require.Positive(t, sample[report.P50])
		for p := range int32(partitions) {
			require.Greater(t, len(b.Records(stockTopic(0), p)), turn)
		}
	}
}
