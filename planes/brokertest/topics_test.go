package brokertest_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/planes/brokertest"
)

func TestDeletedRecordsAreNotShown(t *testing.T) {
	broker := brokertest.Start(t)
	broker.Seed("orders", 0, "one", "two", "three")
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(broker.Bootstrap()))
	require.NoError(t, err)
	defer admin.Close()

	var before kadm.Offsets
	before.AddOffset("orders", 0, 2, -1)
	_, err = admin.DeleteRecords(t.Context(), before)
	require.NoError(t, err)
	require.Equal(t, []string{"three"}, broker.Values("orders"))
}
