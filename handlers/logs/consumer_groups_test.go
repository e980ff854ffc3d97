package logs_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/internal/grouptest"
)

var quickHeartbeats = logs.Options{Groups: groups.Limits{Consumer: groups.ConsumerLimits{
	Heartbeat: groups.Span{Default: 50 * time.Millisecond}, Assignment: groups.Span{Default: 20 * time.Millisecond},
}}}

func TestABusyGroupMovesToTheConsumerProtocolAndBack(t *testing.T) {
	t.Parallel()
	s := serve(t, new(logs.Memory), quickHeartbeats)
	require.NoError(t, s.kafka.CreateTopic(t.Context(), grouptest.Topic, grouptest.Partitions, nil))
	grouptest.Migrate(t, []string{s.Bootstrap()}, func() {})
}

func TestAPatternFindsATopicThatIsMadeLater(t *testing.T) {
	t.Parallel()
	s := serve(t, new(logs.Memory), quickHeartbeats)
	member := s.client(kgo.ConsumerGroup("g"), kgo.ServerSideBalancer(), kgo.ConsumeRegex(), kgo.ConsumeTopics("^ord"),
		kgo.FetchMaxWait(50*time.Millisecond))
	for _, topic := range []string{"ordinals", orders} {
		require.NoError(t, s.kafka.CreateTopic(t.Context(), topic, 1, nil))
		require.NoError(t, s.client().ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr())
		member.ForceMetadataRefresh()
		fetches := member.PollFetches(t.Context())
		require.NoError(t, fetches.Err())
		assert.Equal(t, topic, fetches.Records()[0].Topic)
	}
}

func configureGroup(s server, id string, configs ...kmsg.AlterConfigsRequestResourceConfig) error {
	return kerr.ErrorForCode(ask[*kmsg.AlterConfigsResponse](s, &kmsg.AlterConfigsRequest{
		Resources: []kmsg.AlterConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: id, Configs: configs},
		},
	}).Resources[0].ErrorCode)
}

func TestAConsumerGroupAndItsSettingsOutliveTheEndpoint(t *testing.T) {
	store := new(logs.Memory)
	s := serveOrders(t, store, quickHeartbeats, nil)
	interval := kmsg.AlterConfigsRequestResourceConfig{Name: "consumer.heartbeat.interval.ms", Value: new(" 70 ")}
	require.NoError(t, configureGroup(s, "g", interval))
	require.ErrorIs(t, configureGroup(s, "", interval), kerr.InvalidRequest)
	req := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "g", MemberID: "m", RebalanceTimeoutMillis: 1000, SubscribedTopicRegex: new("ord.*"),
		Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	before := ask[*kmsg.ConsumerGroupHeartbeatResponse](s, req)
	require.Len(t, before.Assignment.Topics, 1)
	require.EqualValues(t, 70, before.HeartbeatIntervalMillis)

	s, req.MemberEpoch = serve(t, store, quickHeartbeats), before.MemberEpoch
	assert.Equal(t, before, ask[*kmsg.ConsumerGroupHeartbeatResponse](s, req))

	require.NoError(t, configureGroup(s, "g"))
	s = serve(t, store, quickHeartbeats)
	assert.EqualValues(t, 50, ask[*kmsg.ConsumerGroupHeartbeatResponse](s, req).HeartbeatIntervalMillis)
}

func TestAMemberOfAConsumerGroupCommitsInATransaction(t *testing.T) {
	t.Parallel()
	s := serveOrders(t, new(logs.Memory), quickHeartbeats, nil)
	s.mustProduce(plain(t, "one"))
	session, err := kgo.NewGroupTransactSession(kgo.SeedBrokers(s.Bootstrap()), kgo.TransactionalID("copier"),
		kgo.ConsumerGroup("g"), kgo.ServerSideBalancer(), kgo.ConsumeTopics(orders))
	require.NoError(t, err)
	defer session.Close()
	require.Len(t, session.PollFetches(t.Context()).Records(), 1)
	require.NoError(t, session.Begin())
	committed, err := session.End(t.Context(), kgo.TryCommit)
	require.NoError(t, err)
	require.True(t, committed)

	admin := kadm.NewClient(s.client())
	offsets, err := admin.FetchOffsets(kadm.RequireStable(t.Context()), "g")
	require.NoError(t, err)
	assert.EqualValues(t, 1, offsets[orders][0].At)
	listed, err := admin.ListGroupsByType(t.Context(), []string{"consumer"})
	require.NoError(t, err)
	assert.Contains(t, listed, "g")
}
