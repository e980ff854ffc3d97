//go:build kafka

package differ

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/bench/internal/brokers"
	"github.com/sluice/sluice/bench/internal/target"
)

func startBoth(t *testing.T, nodes int, settings ...string) (clusters pair[*brokers.Cluster]) {
	t.Setenv("HEAP", "384m")
	launcher, err := brokers.NewLauncher(t.TempDir())
	require.NoError(t, err)
	settings = append(settings, "group.initial.rebalance.delay.ms=0", "group.consumer.assignment.interval.ms=0",
		"offsets.topic.num.partitions=4", "transaction.state.log.num.partitions=4", "log.segment.delete.delay.ms=100",
		"offsets.topic.replication.factor=1", "transaction.state.log.replication.factor=1", "transaction.state.log.min.isr=1")
	own := pair[[]string]{{
		"group.consumer.assignor.offload.enable=false", "group.coordinator.append.linger.ms=0",
		"offsets.retention.check.interval.ms=86400000", // each check removes the empty groups
	}}
	for side, kind := range []brokers.Kind{brokers.Kafka, brokers.Sluice} {
		clusters[side], err = launcher.Start(t.Context(), kind, nodes, slices.Concat(settings, own[side])...)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, clusters[side].Stop()) })
	}
	return clusters
}

func requireAgreement(t *testing.T, reference, subject string) {
	runs := []Options{{Seed: 1, Requests: 2000}}
	if os.Getenv("SLUICE_FULL") != "" {
		runs = []Options{{Seed: 1, Requests: 10_000}, {Seed: 2, Requests: 10_000}, {Seed: 3, Requests: 10_000}}
	}
	for _, opts := range runs {
		report, text := compare(t, target.Target{Addr: reference}, target.Target{Addr: subject}, opts)
		t.Log("\n" + text)
		assert.NoError(t, report.Err())
	}
}

func TestKafkaAndSluiceDifferOnlyAsListed(t *testing.T) {
	both := startBoth(t, 1, "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS")
	t.Run("broker", func(t *testing.T) { requireAgreement(t, both[0].Addr(), both[1].Addr()) })
	t.Run("memory", func(t *testing.T) { requireAgreement(t, both[0].Addr(), memoryStore(t).Addr) })
}

func TestKafkaAndSluiceAgreeWhenANodeLacksTheListener(t *testing.T) {
	both := startBoth(t, 2, "1:listeners=PLAINTEXT://{data},CONTROLLER://{control},OUTSIDE://{spare}",
		"1:controller.listener.names=CONTROLLER",
		"1:listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,OUTSIDE:PLAINTEXT")
	requireAgreement(t, both[0].SpareAddr(), both[1].SpareAddr())
}
