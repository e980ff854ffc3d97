package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/internal/grouptest"
)

func TestClusterGroupChangesProtocolThroughAFailover(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t, oneController(t,
		"group.initial.rebalance.delay.ms=0", "offsets.topic.num.partitions=1", "offsets.topic.replication.factor=3",
		"group.consumer.heartbeat.interval.ms=50", "group.consumer.min.heartbeat.interval.ms=50",
		"group.consumer.assignment.interval.ms=0"))
	cluster.CreateTopic(grouptest.Topic, slices.Repeat([][]int32{{0, 1, 2}}, grouptest.Partitions))
	grouptest.Migrate(t, cluster.Bootstrap(), func() {
		cluster.AwaitInSync(groups.OffsetsTopic, 3)
		states, err := cluster.Node(0).States(groups.OffsetsTopic)
		require.NoError(t, err)
		clustertest.Kill(cluster.Node(states[0].Leader))
	})
}

func TestConsumerGroupsAndTheirSettingsWaitForFeatureLevelTwo(t *testing.T) {
	t.Parallel()
	configure := func(client *kgo.Client) error {
		resp, err := (&kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "g",
			Configs: []kmsg.AlterConfigsRequestResourceConfig{
				{Name: "consumer.heartbeat.interval.ms", Value: new("6000")},
			},
		}}}).RequestWith(patience(t), client)
		require.NoError(t, err)
		return kerr.ErrorForCode(resp.Resources[0].ErrorCode)
	}
	beat := func(client *kgo.Client, epoch int32) *kmsg.ConsumerGroupHeartbeatResponse {
		_, err := kadm.NewClient(client).FetchOffsets(patience(t), "g") // returns once the coordinator is ready
		require.NoError(t, err)
		resp, err := (&kmsg.ConsumerGroupHeartbeatRequest{
			Group: "g", MemberID: "m", MemberEpoch: epoch, RebalanceTimeoutMillis: 1000,
			SubscribedTopicNames: []string{"events"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		}).RequestWith(patience(t), client)
		require.NoError(t, err)
		return resp
	}

	dir := t.TempDir()
	p := start(t, dir, append([]string{"--override", "feature.level.max=1"}, quickGroups...)...)
	createTopic(t, p.data, "events")
	require.ErrorIs(t, configure(connect(t, p.data)), kerr.UnsupportedVersion)
	require.Equal(t, kerr.UnsupportedVersion.Code, beat(connect(t, p.data), 0).ErrorCode)
	write(t, connect(t, p.data), "events", "first")
	member := connect(t, p.data, inGroup("fallback", kgo.ServerSideBalancer())...)
	assert.Equal(t, []string{"first"}, consume(t, member, 1), "franz-go falls back on the classic protocol")
	member.Close()
	p.kill(t)

	p = start(t, dir, quickGroups...)
	require.Eventually(t, func() bool {
		return strings.Contains(p.scrape(t), "sluice_feature_level 2")
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, configure(connect(t, p.data)))
	before := beat(connect(t, p.data), 0)
	require.Len(t, before.Assignment.Topics[0].Partitions, partitions)
	p.kill(t)

	after := beat(connect(t, start(t, dir, quickGroups...).data), before.MemberEpoch)
	assert.Equal(t, before.Assignment, after.Assignment)
	assert.EqualValues(t, 6000, after.HeartbeatIntervalMillis)
}

func TestBadConsumerGroupSettingsNameTheirCause(t *testing.T) {
	t.Parallel()
	for cause, setting := range map[string]string{
		"must be from group.consumer.min.session.timeout.ms": "group.consumer.session.timeout.ms=10000",
		"must be a list of uniform and range":                "group.consumer.assignors=uniform,sticky",
	} {
		requireRefusal(t, cause, t.TempDir(), "--override", setting)
	}
}
