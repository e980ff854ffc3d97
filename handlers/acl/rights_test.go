package acl_test

import (
	"math"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/planes/brokertest"
	"github.com/sluice/sluice/planes/planestest"
)

// The numbers are Apache Kafka's.
func TestWithNoAuthorizerEveryOperationIsAuthorized(t *testing.T) {
	t.Parallel()
	broker := brokertest.Start(t)
	broker.Seed("orders", 0, "one")
	conn, err := net.Dial("tcp", broker.Bootstrap())
	require.NoError(t, err)
	client := planestest.NewClient(conn)
	defer client.Close()

	for asks, want := range map[bool][3]int32{
		true: {3576, 8096, 3400}, false: {math.MinInt32, math.MinInt32, math.MinInt32},
	} {
		metadata, err := (&kmsg.MetadataRequest{
			Version: 10, IncludeTopicAuthorizedOperations: asks, IncludeClusterAuthorizedOperations: asks,
		}).RequestWith(t.Context(), client)
		require.NoError(t, err)
		cluster, err := (&kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: asks}).
			RequestWith(t.Context(), client)
		require.NoError(t, err)
		groups, err := (&kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{"g"},
			IncludeAuthorizedOperations: asks}).
			RequestWith(t.Context(), client)
		require.NoError(t, err)

		assert.Equal(t, want[0], metadata.Topics[0].AuthorizedOperations)
		assert.Equal(t, want[1], metadata.AuthorizedOperations)
		assert.Equal(t, want[1], cluster.ClusterAuthorizedOperations)
		assert.Equal(t, want[2], groups.Groups[0].AuthorizedOperations)
	}
}
