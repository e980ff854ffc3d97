//go:build kafka

package main

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/balance/survey"
	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

func TestKafkaReassignmentToolRunsAPlan(t *testing.T) {
	cluster := clustertest.Start(t, oneController(t))
	cluster.CreateTopic("lines", striped(6, 2, 0, 1))
	addr := cluster.Node(0).Advertised
	o := newOperator(t, addr)
	o.fill("lines", slices.Repeat([]int{100}, 6)...)
	plan, _ := balance(t, addr)
	file := writeFile(t, plan)
	tool := func(args ...string) string {
		return kafkaTool(t, "", append([]string{"reassign-partitions", "--bootstrap-server", addr}, args...)...)
	}

	require.Contains(t, tool("--reassignment-json-file", file, "--execute", "--throttle", "1"), "Successfully started partition reassignments")
	assert.Regexp(t, `lines-\d: replicas: [\d,]+\. adding: 2\. removing: \d`, tool("--list"))
	assert.Contains(t, tool("--reassignment-json-file", file, "--cancel"), "Successfully cancelled partition reassignments")
	assert.Empty(t, o.moving())

	require.Contains(t, tool("--reassignment-json-file", file, "--execute", "--throttle", "10000000"), "throttle limit was set")
	o.await(func(t *assert.CollectT) { assert.Empty(t, o.moving()) })
	verdict := tool("--reassignment-json-file", file, "--verify")
	assert.Contains(t, verdict, "is completed")
	assert.NotRegexp(t, "in progress|rather than", verdict)
	assert.Empty(t, o.throttles("lines", 0, 1, 2))
	kafkaTool(t, "", "leader-election", "--bootstrap-server", addr, "--election-type", "preferred", "--all-topic-partitions")
	o.awaitEven("lines", 0, 1, 2)
}

func TestKafkaItselfIsBalanced(t *testing.T) {
	t.Setenv("HEAP", "384m")
	port := freePorts(t, 0, 1, 2, 3, 4, 5)
	runScript(t, port, "node 3 has process id", kafkaScript, "start-cluster", t.TempDir(), "3")
	addr := fmt.Sprint("127.0.0.1:", port)
	o := newOperator(t, addr)
	o.await(func(t *assert.CollectT) {
		brokers, _, _ := survey.Metadata(patience(o.t), o.client.SeedBrokers()[0])
		assert.Len(t, brokers, 3)
	})
	topic, assignment := kmsg.CreateTopicsRequestTopic{Topic: "lines", NumPartitions: -1, ReplicationFactor: -1}, slices.Repeat([][]int32{{1, 2}}, 6)
	for partition, replicas := range assignment {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(partition), Replicas: replicas})
	}
	created, err := (&kmsg.CreateTopicsRequest{TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{topic}}).RequestWith(patience(t), o.client)
	require.NoError(t, err)
	require.NoError(t, kerr.ErrorForCode(created.Topics[0].ErrorCode))
	const each = 3000 // more than Kafka sends in the one fetch that it allows before it throttles
	o.fill("lines", slices.Repeat([]int{each}, 6)...)
	requireNoThrottle := func() { o.await(func(t *assert.CollectT) { assert.Empty(t, o.throttles("lines", 1, 2, 3)) }) }

	run := startBalance(t, addr, "--execute", "--throttle", "1KiB", "--cost", "leaders=0")
	o.await(func(t *assert.CollectT) { assert.NotEmpty(t, o.moving()) })
	require.NoError(t, run.Process.Signal(os.Interrupt))
	require.Error(t, run.Wait())
	assert.Empty(t, o.moving(), "%s", &run.report)
	requireNoThrottle()
	o.awaitAssignment("lines", assignment...)

	_, report := balance(t, addr, "--execute", "--sample", "200ms")
	assert.Regexp(t, `disk +500 +0\.\d+ +0\.0000\n(?s:.*)reads +200 +off +off\nrecent +100 +0`, report)
	o.awaitEven("lines", 1, 2, 3)
	_, report = balance(t, addr)
	assert.Contains(t, report, "Nothing to move")
	balance(t, addr, "--execute", "--drain", "1")
	o.awaitEven("lines", 2, 3)
	requireNoThrottle()

	reader := connect(t, addr, kgo.ConsumeTopics("lines"))
	for read := 0; read < 6*each; {
		fetches := reader.PollFetches(patience(t))
		require.NoError(t, fetches.Err())
		read += fetches.NumRecords()
	}
}
