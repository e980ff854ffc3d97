package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/planes/planestest"
)

// alterBroker takes name=value to set and a bare name to delete. The empty broker is the whole cluster.
func alterBroker(t *testing.T, addr, broker string, edits ...string) error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: broker}
	for _, edit := range edits {
		name, value, sets := strings.Cut(edit, "=")
		config := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: &value}
		if !sets {
			config.Op = kmsg.IncrementalAlterConfigOpDelete
		}
		resource.Configs = append(resource.Configs, config)
	}
	conn := dial(t, addr)
	defer conn.Close()
	req := &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
	resp, err := req.RequestWith(t.Context(), planestest.NewClient(conn))
	require.NoError(t, err)
	if answer := resp.Resources[0]; answer.ErrorCode != 0 {
		return fmt.Errorf("%w: %s", kerr.ErrorForCode(answer.ErrorCode), *answer.ErrorMessage)
	}
	return nil
}

func describeConfigs(t *testing.T, addr string, kind kmsg.ConfigResourceType, resource string, names ...string,
) []kmsg.DescribeConfigsResponseResourceConfig {
	conn := dial(t, addr)
	defer conn.Close()
	resp, err := (&kmsg.DescribeConfigsRequest{
		Version: 4, IncludeSynonyms: true,
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: resource, ConfigNames: names}},
	}).RequestWith(t.Context(), planestest.NewClient(conn))
	require.NoError(t, err)
	require.NoError(t, kerr.ErrorForCode(resp.Resources[0].ErrorCode))
	return resp.Resources[0].Configs
}

// topicValue returns a setting of the topic "t", and its source.
func topicValue(t *testing.T, addr, name string) string {
	got := describeConfigs(t, addr, kmsg.ConfigResourceTypeTopic, "t", name)[0]
	return fmt.Sprint(*got.Value, " ", got.Source)
}

func awaitDynamicSettings(t *testing.T, addr string) {
	require.Eventually(t, func() bool { return alterBroker(t, addr, "", "log.preallocate=false") == nil },
		time.Minute, 10*time.Millisecond, "the feature level has not risen")
}

func startOffset(t *testing.T, client *kgo.Client, topic string) int64 {
	listed, err := kadm.NewClient(client).ListStartOffsets(patience(t), topic)
	require.NoError(t, err)
	require.NoError(t, listed.Error())
	return listed[topic][0].Offset
}

func TestBrokerSettingsChangeAtRunTimeAndOutliveReloadsAndRestarts(t *testing.T) {
	t.Parallel()
	const hasty, hourly = "log.retention.check.interval.ms=1", "log.retention.hours=1"
	dir, file := t.TempDir(), writeFile(t, hasty, hourly, "num.io.threads=3")
	broker := start(t, dir, "--config", file)
	awaitDynamicSettings(t, broker.data)
	require.NoError(t, alterBroker(t, broker.data, "", "log.retention.ms=5", "num.io.threads=4", "num.network.threads=3"))
	require.NoError(t, alterBroker(t, broker.data, "1", "log.retention.ms=-1", "num.io.threads=5"))
	client := connect(t, broker.data, kgo.AllowAutoTopicCreation())
	old := &kgo.Record{Topic: "t", Timestamp: time.Now().Add(-2 * time.Hour)}
	require.NoError(t, client.ProduceSync(patience(t), old).FirstErr())
	requireStoredValues := func() {
		t.Helper()
		require.Equal(t, "-1 DYNAMIC_BROKER_CONFIG", topicValue(t, broker.data, "retention.ms"))
		require.Subset(t, strings.Split(broker.scrape(t), "\n"), []string{`sluice_workers{plane="data"} 5`, `sluice_processors{plane="data"} 3`})
		require.Zero(t, startOffset(t, client, "t"))
	}
	requireStoredValues()

	rewrite(t, file, hasty, hourly, "num.io.threads=2", "message.max.bytes=2000")
	assert.NotContains(t, broker.reload(t), "need_restart")
	assert.Equal(t, "2000 STATIC_BROKER_CONFIG", topicValue(t, broker.data, "max.message.bytes"))
	requireStoredValues()

	broker.kill(t)
	broker = start(t, dir, "--config", file)
	client = connect(t, broker.data)
	requireStoredValues()

	require.NoError(t, alterBroker(t, broker.data, "1", "log.retention.ms", "num.io.threads", "never.set"))
	assert.Equal(t, "5 DYNAMIC_DEFAULT_BROKER_CONFIG", topicValue(t, broker.data, "retention.ms"))
	assert.Contains(t, broker.scrape(t), `sluice_workers{plane="data"} 4`)
	require.Eventually(t, func() bool { return startOffset(t, client, "t") == 1 }, time.Minute, 10*time.Millisecond)
}

func TestAppendingToABrokersListStartsFromTheValueInForce(t *testing.T) {
	t.Parallel()
	broker := startWith(t, "log.cleanup.policy=compact")
	awaitDynamicSettings(t, broker.data)
	metadataFor(t, broker.data)
	altered, err := kadm.NewClient(connect(t, broker.data)).AlterBrokerConfigs(patience(t),
		[]kadm.AlterConfig{{Op: kadm.AppendConfig, Name: "log.cleanup.policy", Value: new("delete")}}, 1)
	require.NoError(t, err)
	require.NoError(t, altered[0].Err)
	assert.Equal(t, "compact,delete DYNAMIC_BROKER_CONFIG", topicValue(t, broker.data, "cleanup.policy"))
}

func TestHintsAreStoredAndGroupsFollowTheBrokersAssignmentInterval(t *testing.T) {
	t.Parallel()
	broker := start(t, t.TempDir())
	awaitDynamicSettings(t, broker.data)
	require.NoError(t, alterBroker(t, broker.data, "",
		"num.replica.fetchers=4", "group.consumer.assignment.interval.ms=0"))
	ofBroker := describeConfigs(t, broker.data, kmsg.ConfigResourceTypeBroker, "1", "num.replica.fetchers")
	assert.Equal(t, "4", *ofBroker[0].Value)
	ofGroup := describeConfigs(t, broker.data, kmsg.ConfigResourceTypeGroupConfig, "g",
		"consumer.assignment.interval.ms")
	assert.Equal(t, "0", *ofGroup[0].Value)
}

func TestABadBrokerSettingIsNeverStored(t *testing.T) {
	t.Parallel()
	broker := start(t, t.TempDir())
	awaitDynamicSettings(t, broker.data)
	for edit, want := range map[string]string{
		"log.retention.ms=soon":                        "must be a whole number",
		"log.retention.ms=":                            "must not be empty",
		"num.io.threads=0":                             "must be a whole number",
		"max.connections.per.ip=0":                     "would admit nobody",
		"min.insync.replicas=2":                        "not for one",
		"num.partitions=2":                             "and restart",
		"log.retention.hours=1":                        "and reload that",
		"advertised.listeners=PLAINTEXT://localhost:1": "must keep its place",
		"ssl.client.auth=none":                         "only for one listener",
		"num.replica.fetchers=0":                       "must be a whole number",
		"group.consumer.assignment.interval.ms=15001":  "from 0 to 15000",
		"node.sasl.password=" + password:               "and reload that",
		"colour=red":                                   "there is no setting",
	} {
		err := alterBroker(t, broker.data, "1", "message.max.bytes=5", edit)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), password)
	}
	for _, config := range describeConfigs(t, broker.data, kmsg.ConfigResourceTypeBroker, "1") {
		assert.NotEqual(t, kmsg.ConfigSourceDynamicBrokerConfig, config.Source, config.Name)
	}
}

func TestAConnectionLimitThatShutsEveryoneOutIsLiftedThroughTheControlListener(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	broker := start(t, dir)
	awaitDynamicSettings(t, broker.control)
	require.NoError(t, alterBroker(t, broker.control, "", "max.connections.per.ip.overrides=127.0.0.1:0"))
	require.NoError(t, broker.stop(t, syscall.SIGTERM))

	broker = start(t, dir)
	awaitDynamicSettings(t, broker.control)
	_, err := new(kmsg.ApiVersionsRequest).RequestWith(t.Context(), planestest.NewClient(dial(t, broker.data)))
	require.Error(t, err)
	require.NoError(t, alterBroker(t, broker.control, "", "max.connections.per.ip.overrides"))
	assert.Len(t, metadataFor(t, broker.data).Brokers, 1)
}

func TestNewSettingsWaitForTheFeatureLevel(t *testing.T) {
	t.Parallel()
	broker := startWith(t, "feature.level.max=1")
	require.ErrorContains(t, alterBroker(t, broker.data, "", "log.retention.ms=1"), "needs feature level 2")
	admin := kadm.NewClient(connect(t, broker.data))
	created, err := admin.CreateTopic(patience(t), 1, 1, map[string]*string{"compression.type": new("lz4")}, "t")
	require.ErrorIs(t, err, kerr.InvalidConfig)
	assert.Contains(t, created.ErrMessage, "needs feature level 2")
	_, err = admin.CreateTopic(patience(t), 1, 1, map[string]*string{"preallocate": new("False")}, "t")
	require.NoError(t, err)
}

func TestTheClustersSettingsReachEveryNodeAndTheControllerGuardsTopics(t *testing.T) {
	t.Parallel()
	voter := startWith(t, "delete.topic.enable=false", "broker.session.timeout.ms=600000")
	second := start(t, t.TempDir(), asSecondBroker(t, voter)...)
	awaitDynamicSettings(t, second.data)
	_, err := kadm.NewClient(connect(t, voter.data)).CreateTopic(patience(t), 1, 2, nil, "t")
	require.NoError(t, err)
	require.NoError(t, alterBroker(t, second.data, "", "min.insync.replicas=2", "message.max.bytes=3000"))
	require.NoError(t, alterBroker(t, voter.data, "2", "message.max.bytes=2000"))
	assert.Equal(t, "3000 DYNAMIC_DEFAULT_BROKER_CONFIG", topicValue(t, voter.data, "max.message.bytes"))
	assert.Equal(t, "2000 DYNAMIC_BROKER_CONFIG", topicValue(t, second.data, "max.message.bytes"))

	deleted, err := (&kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{"t"}}).
		RequestWith(t.Context(), planestest.NewClient(dial(t, second.data)))
	require.NoError(t, err)
	assert.Equal(t, kerr.TopicDeletionDisabled.Code, deleted.Topics[0].ErrorCode)

	require.NoError(t, second.stop(t, syscall.SIGTERM))
	write := func() error {
		resp, err := (&kmsg.ProduceRequest{Version: 7, Acks: -1, TimeoutMillis: 20_000, Topics: []kmsg.ProduceRequestTopic{
			{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchtest.Plain(t, 0, "a")}}},
		}}).RequestWith(t.Context(), planestest.NewClient(dial(t, voter.data)))
		require.NoError(t, err)
		return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
	}
	assert.Equal(t, "2 DYNAMIC_DEFAULT_BROKER_CONFIG", topicValue(t, voter.data, "min.insync.replicas"))
	require.ErrorIs(t, write(), kerr.NotEnoughReplicas)
	require.NoError(t, alterBroker(t, voter.data, "", "min.insync.replicas"))
	require.NoError(t, write())
}
