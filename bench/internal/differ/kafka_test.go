//go:build kafka

package differ

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/brokers"
	"github.com/sluice/sluice/bench/internal/target"
)

const internalPartitions = 4

func startBoth(t *testing.T, nodes int, settings ...string) (clusters pair[*brokers.Cluster]) {
	t.Setenv("HEAP", "384m")
	launcher, err := brokers.NewLauncher(t.TempDir())
	require.NoError(t, err)
	settings = append(settings, "group.initial.rebalance.delay.ms=0", "group.consumer.assignment.interval.ms=0",
		fmt.Sprint("offsets.topic.num.partitions=", internalPartitions),
		fmt.Sprint("transaction.state.log.num.partitions=", internalPartitions), "log.segment.delete.delay.ms=100",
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
	coordinateOnFirstNode(t, both[0].Addr())
	requireAgreement(t, both[0].SpareAddr(), both[1].SpareAddr())
}

// coordinateOnFirstNode makes Kafka's internal topics. Kafka would place their few partitions at random, and its
// first node might then coordinate none of the names that Sluice's does.
func coordinateOnFirstNode(t *testing.T, addr string) {
	req := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: patient}
	for _, name := range []string{"__consumer_offsets", "__transaction_state"} {
		topic := kmsg.CreateTopicsRequestTopic{
			Topic: name, NumPartitions: -1, ReplicationFactor: -1,
			Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "cleanup.policy", Value: new("compact")}},
		}
		for i := range int32(internalPartitions) {
			assignment := kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: i, Replicas: []int32{1}}
			topic.ReplicaAssignment = append(topic.ReplicaAssignment, assignment)
		}
		req.Topics = append(req.Topics, topic)
	}
	resp, err := target.Target{Addr: addr}.Ask(t.Context(), addr, req)
	require.NoError(t, err)
	require.Empty(t, codes(resp))
}
