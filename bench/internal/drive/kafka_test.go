//go:build kafka

package drive

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/bench/internal/brokers"
	"github.com/sluice/sluice/bench/internal/target"
)

func TestKafkaPassesEveryCheck(t *testing.T) {
	t.Setenv("HEAP", "512m")
	launcher, err := brokers.NewLauncher(t.TempDir())
	require.NoError(t, err)
	cluster, err := launcher.Start(t.Context(), brokers.Kafka, 1)
	require.NoError(t, err)
	defer func() { require.NoError(t, cluster.Stop()) }()

	// A second is long enough for Kafka's metadata to move on.
	for _, args := range []string{"idle --idle-connections=20 -d 1s", "small --request=heartbeat", "churn", "produce", "fetch", "end-to-end", "produce --acks=0", "end-to-end --acks=0"} {
		result := run(t, target.Target{Addr: cluster.Addr()}, "-w "+args)
		require.Zero(t, result.Errors(), "%s: %v", args, result.findings())
		require.Positive(t, result.Steps[0].Requests, args)
	}
}
