//go:build kafka

package main

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol/records"
)

// startKafka returns the address of one node of Apache Kafka, once it answers.
func startKafka(t *testing.T, settings ...string) string {
	port := freePorts(t, 0, 1)
	runScript(t, port, "starting Kafka", append([]string{kafkaScript, "start", t.TempDir()}, settings...)...)
	addr := fmt.Sprint("127.0.0.1:", port)
	client := connect(t, addr)
	require.Eventually(t, func() bool { return client.Ping(t.Context()) == nil }, 2*time.Minute, 100*time.Millisecond)
	return addr
}

// startMirrorMaker copies every topic and group from source to target, under the prefix "kafka.".
func startMirrorMaker(t *testing.T, source, target string) {
	lines := []string{
		"clusters=kafka,sluice", "kafka.bootstrap.servers=" + source, "sluice.bootstrap.servers=" + target,
		"kafka->sluice.enabled=true", "sluice->kafka.emit.heartbeats.enabled=false",
		"sync.group.offsets.enabled=true", "offset.lag.max=0",
		"plugin.discovery=service_load", "replication.factor=1", "offset.storage.partitions=1", "status.storage.partitions=1",
	}
	for _, topic := range strings.Fields("checkpoints.topic heartbeats.topic offset-syncs.topic offset.storage status.storage config.storage") {
		lines = append(lines, topic+".replication.factor=1")
	}
	for _, chore := range strings.Fields("sync.topic.configs sync.group.offsets refresh.groups emit.checkpoints") {
		lines = append(lines, chore+".interval.seconds=1")
	}
	var log strings.Builder
	cmd := exec.CommandContext(patience(t), kafkaScript, "mirror-maker", writeFile(t, lines...))
	cmd.Stdout, cmd.Stderr = &log, &log
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // its context has ended, which kills it
		assert.NotRegexp(t, "InvalidConfigurationException|Could not (create|alter)", log.String())
		if t.Failed() {
			t.Log(log.String())
		}
	})
}

// ownSettings returns the ones that a topic sets.
func ownSettings(t *testing.T, admin *kadm.Client, topic string) map[string]string {
	own := map[string]string{}
	described, _ := admin.DescribeTopicConfigs(t.Context(), topic) // the caller tries again
	for _, resource := range described {
		for _, config := range resource.Configs {
			if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
				own[config.Key] = config.MaybeValue()
			}
		}
	}
	return own
}

func TestMirrorMakerMovesTopicsAndOffsetsFromKafka(t *testing.T) {
	const count, deleted = 100, 30
	topics := map[string]map[string]string{
		"orders": {"compression.type": "lz4", "compression.lz4.level": "12", "retention.ms": "-1", "flush.ms": "1000"},
		"table":  {"cleanup.policy": "compact", "max.compaction.lag.ms": "60000", "min.cleanable.dirty.ratio": "0.01"},
		"tuned":  {"segment.index.bytes": "4096", "segment.jitter.ms": "5", "preallocate": "true", "local.retention.ms": "1000"},
	}
	ctx := patience(t)
	kafka := startKafka(t, "offsets.topic.num.partitions=1")
	broker := start(t, t.TempDir(), "--override", "group.initial.rebalance.delay.ms=0")
	producer := connect(t, kafka, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	source, target := kadm.NewClient(producer), kadm.NewClient(connect(t, broker.data))
	for topic, settings := range topics {
		configs := map[string]*string{}
		for name, value := range settings {
			configs[name] = &value
		}
		_, err := source.CreateTopic(ctx, 3, 1, configs, topic)
		require.NoError(t, err)
		for n := range count {
			key := []byte(strconv.Itoa(n))
			require.NoError(t, producer.ProduceSync(ctx, &kgo.Record{Topic: topic, Key: key, Value: key}).FirstErr())
		}
	}
	at := func(offset int64) kadm.Offsets {
		return kadm.Offsets{"orders": {0: {Topic: "orders", At: offset, LeaderEpoch: -1}}}
	}
	_, err := source.DeleteRecords(ctx, at(deleted)) // so that the copies' offsets differ
	require.NoError(t, err)
	require.NoError(t, source.CommitAllOffsets(ctx, "readers", at(count)))
	eventually := func(check func(c *assert.CollectT)) {
		t.Helper()
		require.EventuallyWithT(t, check, 2*time.Minute, 200*time.Millisecond)
	}
	awaitSettings := func() {
		t.Helper()
		for topic, want := range topics {
			eventually(func(c *assert.CollectT) { assert.Equal(c, want, ownSettings(t, target, "kafka."+topic)) })
		}
	}

	startMirrorMaker(t, kafka, broker.data)
	awaitSettings()
	consumer := connect(t, broker.data, kgo.ConsumeTopics("kafka.orders", "kafka.table", "kafka.tuned"))
	next := map[string]int{"kafka.orders": deleted}
	for left := len(topics)*count - deleted; left > 0; {
		fetches := consumer.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			require.Equal(t, strconv.Itoa(next[r.Topic]), string(r.Value))
			require.Equal(t, r.Topic == "kafka.orders", r.Attrs.CompressionType() == uint8(records.LZ4), r.Topic)
			next[r.Topic]++
			left--
		}
	}
	listed, err := target.ListTopics(ctx, "kafka.orders")
	require.NoError(t, err)
	assert.Len(t, listed["kafka.orders"].Partitions, 3)

	altered, err := source.AlterTopicConfigs(ctx, []kadm.AlterConfig{
		{Name: "compression.type", Value: new("zstd")}, {Name: "flush.ms", Op: kadm.DeleteConfig},
	}, "orders")
	require.NoError(t, err)
	require.NoError(t, altered[0].Err)
	topics["orders"]["compression.type"] = "zstd"
	delete(topics["orders"], "flush.ms")
	awaitSettings()

	eventually(func(c *assert.CollectT) {
		offsets, err := target.FetchOffsets(ctx, "readers")
		require.NoError(c, err)
		assert.EqualValues(c, count-deleted, offsets["kafka.orders"][0].At)
	})
}
