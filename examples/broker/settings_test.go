package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/planes/planestest"
)

// metadataFor asks for the topic "t", allowing it to be created.
func metadataFor(t *testing.T, addr string) *kmsg.MetadataResponse {
	req := &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}}}
	resp, err := req.RequestWith(t.Context(), planestest.NewClient(dial(t, addr)))
	require.NoError(t, err)
	return resp
}

func TestPrintConfigOfAStockFile(t *testing.T) {
	dir := t.TempDir()
	cmd := brokerCommand(t, dir, "--config", "../../planes/settings/testdata/server.properties", "--print-config",
		"--override", "node.id=2", "--node-id", "3", "--override", "num.partitions=4", "--override", "my.passwords=a,"+password)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	assert.Subset(t, strings.Split(string(stdout), "\n"), []string{
		"listeners=PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:0", "log.dirs=" + dir, "node.id=3", "num.partitions=4",
		"queued.max.requests=500", "# ignored: my.passwords=[hidden]",
	})
	assert.Contains(t, stderr.String(), "share.coordinator.state.topic.replication.factor is ignored")
	assert.NotContains(t, string(stdout)+stderr.String(), password)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, entries)
}

func TestBrokerSettingsReachClients(t *testing.T) {
	broker := startWith(t, "broker.id=5", "broker.rack=west", "num.partitions=3", "message.max.bytes=200",
		"advertised.listeners=PLAINTEXT://localhost:1234")
	resp := metadataFor(t, broker.data)
	assert.Equal(t, []kmsg.MetadataResponseBroker{{NodeID: 5, Host: "localhost", Port: 1234, Rack: new("west")}}, resp.Brokers)
	assert.Len(t, resp.Topics[0].Partitions, 3)
	assert.Equal(t, "127.0.0.1", metadataFor(t, broker.control).Brokers[0].Host)

	produced, err := (&kmsg.ProduceRequest{Version: 7, Acks: 1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchtest.Plain(t, 0, strings.Repeat("x", 200))}}},
	}}).RequestWith(t.Context(), planestest.NewClient(dial(t, broker.data)))
	require.NoError(t, err)
	assert.Equal(t, kerr.MessageTooLarge.Code, produced.Topics[0].Partitions[0].ErrorCode)

	broker = startWith(t, "auto.create.topics.enable=false")
	assert.Equal(t, kerr.UnknownTopicOrPartition.Code, metadataFor(t, broker.data).Topics[0].ErrorCode)
}

func TestSIGHUPAppliesWhatCanChange(t *testing.T) {
	file := writeFile(t)
	broker := start(t, t.TempDir(), "--config", file, "--override", "num.network.threads=2")
	rewrite(t, file, "num.io.threads=5", "num.network.threads=7", "num.partitions=9",
		"advertised.listeners=PLAINTEXT://localhost:1234", "quota.clients.<default>.request_percentage=0.0001")
	assert.Contains(t, broker.reload(t), "need_restart=num.partitions")
	resp := metadataFor(t, broker.data)
	assert.EqualValues(t, 1234, resp.Brokers[0].Port)
	assert.Len(t, resp.Topics[0].Partitions, 1)
	assert.Positive(t, resp.ThrottleMillis)

	rewrite(t, file, "num.io.threads=6", "queued.max.requests=lots")
	assert.Regexp(t, "old settings stay in force.*queued.max.requests", broker.reload(t))
	assert.Subset(t, strings.Split(broker.scrape(t), "\n"), []string{`sluice_workers{plane="data"} 5`, `sluice_processors{plane="data"} 2`})
}

func TestAPrintedConfigurationLoadsAsTheSame(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	printed := func(lines ...string) string {
		stdout, err := brokerCommand(t, dir, "--config", writeFile(t, lines...), "--print-config").Output()
		require.NoError(t, err)
		return string(stdout)
	}
	first := printed(`broker.rack=a\ `, "min.insync.replicas=2", "unclean.leader.election.enable=False")
	assert.Subset(t, strings.Split(first, "\n"), []string{"broker.rack=a", "min.insync.replicas=2", "unclean.leader.election.enable=False"})
	assert.Equal(t, first, printed(first))
}

func TestSettingsThatGuardDataAreHonoured(t *testing.T) {
	t.Parallel()
	broker := startWith(t, "delete.topic.enable=False", "log.flush.interval.ms=100")
	metadataFor(t, broker.data)
	assert.Equal(t, "100 STATIC_BROKER_CONFIG", topicValue(t, broker.data, "flush.ms"))
	for version, want := range map[int16]*kerr.Error{2: kerr.InvalidRequest, 5: kerr.TopicDeletionDisabled} {
		req := &kmsg.DeleteTopicsRequest{Version: version, TopicNames: []string{"t"}}
		resp, err := req.RequestWith(t.Context(), planestest.NewClient(dial(t, broker.data)))
		require.NoError(t, err)
		assert.Equal(t, want.Code, resp.Topics[0].ErrorCode)
	}
	assert.NotEmpty(t, describeConfigs(t, broker.data, kmsg.ConfigResourceTypeTopic, "t"))
}

func TestAGuardThatCannotBeHonouredStopsOnlyAFirstStart(t *testing.T) {
	t.Parallel()
	const guard, advice = "log.cleaner.enable=false", "log.cleaner.enable cannot be honoured"
	dir := t.TempDir()
	output, err := brokerCommand(t, dir, "--override", guard).CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), advice)

	start(t, dir, "--override", "log.cleaner.enable=true").kill(t)
	broker := start(t, dir, "--override", guard)
	broker.kill(t)
	assert.Contains(t, broker.log.String(), advice)
}
