//go:build kafka

package conform

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/bench/internal/brokers"
	"github.com/sluice/sluice/bench/internal/target"
)

func TestKafkaWithAnAuthorizerGivesTheExpectedAnswers(t *testing.T) {
	t.Setenv("HEAP", "384m")
	launcher, err := brokers.NewLauncher(t.TempDir())
	require.NoError(t, err)
	cluster, err := launcher.Start(t.Context(), brokers.Kafka, 1,
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS")
	require.NoError(t, err)
	defer func() { require.NoError(t, cluster.Stop()) }()
	requireACLsConform(t, target.Target{Addr: cluster.Addr()})
}
