//go:build kafka

package main

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestKafkaToolsWithTheConsumerProtocol(t *testing.T) {
	dir := t.TempDir()
	p := start(t, dir, append([]string{
		"--override", "group.consumer.min.heartbeat.interval.ms=100",
		"--override", "group.consumer.assignment.interval.ms=0",
	}, quickGroups...)...)
	run := func(tool string, args ...string) string {
		t.Helper()
		return kafkaTool(t, "", append([]string{tool, "--bootstrap-server", p.data}, args...)...)
	}
	createTopic(t, p.data, "events")
	write(t, connect(t, p.data), "events", "first", "second")

	run("configs", "--alter", "--entity-type", "groups", "--entity-name", "readers",
		"--add-config", "consumer.heartbeat.interval.ms=100")
	require.Regexp(t, `(?s)group readers.*consumer.heartbeat.interval.ms=100 .*DYNAMIC_GROUP_CONFIG`,
		run("configs", "--describe", "--entity-type", "groups"))

	require.Contains(t, run("console-consumer", "--topic", "events", "--group", "readers", "--from-beginning",
		"--max-messages", "1", "--command-property", "group.protocol=consumer"), "first\n")
	member := connect(t, p.data,
		inGroup("readers", kgo.ServerSideBalancer(), kgo.ConsumeRegex(), kgo.InstanceID("one"))...)
	require.Equal(t, []string{"second"}, consume(t, member, 1))
	classic := connect(t, p.data, inGroup("readers")...)

	require.Regexp(t, `readers\s+Consumer\s+consumer`, run("groups", "--list"))
	describe := func(args ...string) string {
		return run("consumer-groups", append([]string{"--describe", "--group", "readers"}, args...)...)
	}
	require.Regexp(t, `readers\s+events\s+\d\s+2\s+2\s+0\s`, describe())
	require.Regexp(t, `uniform\s+Stable\s+2`, describe("--state"))
	require.Regexp(t, `UPGRADED(?s:.*)events:\d`, describe("--members", "--verbose"))
	classic.Close()
	member.Close()
	require.NoError(t, p.stop(t, syscall.SIGTERM))

	segments, err := filepath.Glob(filepath.Join(dir, "logs", "*", "__consumer_offsets-*", "*.log"))
	require.NoError(t, err)
	dump := kafkaTool(t, "", "dump-log", "--offsets-decoder", "--files", strings.Join(segments, ","))
	require.NotContains(t, dump, "Error at offset")
	for _, field := range []string{
		`"metadataHash":`, `"assignmentTimestamp":`, `"topicPartitions":[{`, `"assignmentEpochs":[`,
		`"topics":["events"]`,
		`"instanceId":"one"`, `"classicMemberMetadata":null`, `"supportedProtocols":[{"name":"cooperative-sticky"`,
	} {
		require.Contains(t, dump, field, "Kafka reads every kind of record")
	}
}
