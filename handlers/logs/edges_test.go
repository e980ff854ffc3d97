package logs_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/logs"
)

// These are Kafka's answers to unusual requests, as `bench conform --against` found them.

func TestNamesThatDifferOnlyInDotsAndUnderscoresCollide(t *testing.T) {
	t.Parallel()
	s := serve(t, new(logs.Memory), logs.Options{})
	for _, separators := range []int{1, 8, 9} {
		require.NoError(t, s.kafka.CreateTopic(t.Context(), strings.Repeat("a.", separators), 1, nil))
		similar := strings.Repeat("a.", separators-1) + "a_"
		require.ErrorIs(t, s.kafka.CreateTopic(t.Context(), similar, 1, nil), kerr.InvalidTopicException)
		require.NoError(t, s.kafka.CreateTopic(t.Context(), similar+"b", 1, nil))
	}
}

func TestOddRequestsAboutTopics(t *testing.T) {
	t.Parallel()
	s := serveOrders(t, new(logs.Memory), logs.Options{}, nil)
	alter := func(topic string, value *string) error {
		return kerr.ErrorForCode(ask[*kmsg.AlterConfigsResponse](s, &kmsg.AlterConfigsRequest{
			Resources: []kmsg.AlterConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
				Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: value}},
			}},
		}).Resources[0].ErrorCode)
	}
	require.ErrorIs(t, alter(orders, nil), kerr.InvalidRequest)
	require.ErrorIs(t, alter("a b", new("1")), kerr.InvalidTopicException)

	grown := ask[*kmsg.CreatePartitionsResponse](s, &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{
		{Topic: orders, Count: 50, Assignment: []kmsg.CreatePartitionsRequestTopicAssignment{}},
	}})
	assert.Equal(t, kerr.InvalidReplicaAssignment.Code, grown.Topics[0].ErrorCode)

	created := ask[*kmsg.CreateTopicsResponse](s, &kmsg.CreateTopicsRequest{
		Version: 7, ValidateOnly: true,
		Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "new", NumPartitions: 1, ReplicationFactor: 1}, {Topic: orders}},
	})
	assert.NotZero(t, created.Topics[0].TopicID)
	assert.NotNil(t, created.Topics[1].Configs)

	producers := ask[*kmsg.DescribeProducersResponse](s, &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "a b", Partitions: []int32{0}}},
	})
	assert.Equal(t, kerr.InvalidTopicException.Code, producers.Topics[0].Partitions[0].ErrorCode)

	fetch := fetchRequest(0)
	fetch.MaxWaitMillis, fetch.Topics[0].Partitions[0].CurrentLeaderEpoch = 0, -2
	assert.Zero(t, ask[*kmsg.FetchResponse](s, fetch).Topics[0].Partitions[0].ErrorCode)
}

func TestADeletionWithNoTimeoutWaitsForTheStore(t *testing.T) {
	t.Parallel()
	s := serveOrders(t, new(distant), logs.Options{}, nil)
	s.mustProduce(plain(t, "a"))
	deleted := ask[*kmsg.DeleteRecordsResponse](s, &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: orders, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}}},
	}})
	assert.Zero(t, deleted.Topics[0].Partitions[0].ErrorCode)
}

func TestOddRequestsToAClassicGroup(t *testing.T) {
	t.Parallel()
	s := serveOrders(t, new(logs.Memory), logs.Options{}, nil)
	commit := func(topic, metadata string, generation int32) error {
		return kerr.ErrorForCode(ask[*kmsg.OffsetCommitResponse](s, &kmsg.OffsetCommitRequest{
			Version: 8, Group: "g", Generation: generation, Topics: []kmsg.OffsetCommitRequestTopic{
				{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Metadata: &metadata}}},
			},
		}).Topics[0].Partitions[0].ErrorCode)
	}
	require.NoError(t, commit(orders, strings.Repeat("é", 4096), -1))
	require.ErrorIs(t, commit(orders, strings.Repeat("é", 4097), -1), kerr.OffsetMetadataTooLarge)
	require.ErrorIs(t, commit("absent", "", 5), kerr.UnknownTopicOrPartition)

	listed := ask[*kmsg.ListGroupsResponse](s, &kmsg.ListGroupsRequest{Version: 4, StatesFilter: []string{" empty "}})
	assert.Len(t, listed.Groups, 1)

	inTransaction := ask[*kmsg.TxnOffsetCommitResponse](s, &kmsg.TxnOffsetCommitRequest{
		Group: "g", TransactionalID: "unknown",
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "absent", Partitions: make([]kmsg.TxnOffsetCommitRequestTopicPartition, 1)}},
	})
	assert.Equal(t, kerr.UnknownTopicOrPartition.Code, inTransaction.Topics[0].Partitions[0].ErrorCode)

	synced := ask[*kmsg.SyncGroupResponse](s, &kmsg.SyncGroupRequest{Version: 5, Group: "g"})
	assert.Equal(t, kerr.InconsistentGroupProtocol.Code, synced.ErrorCode)
}

func TestAMemberHoldsWhatItHasYetToGiveUp(t *testing.T) {
	t.Parallel()
	s := serve(t, new(logs.Memory), logs.Options{
		Groups: groups.Limits{Consumer: groups.ConsumerLimits{Assignment: groups.Span{Default: -1}}},
	})
	for _, topic := range []string{"a", "b"} {
		require.NoError(t, s.kafka.CreateTopic(t.Context(), topic, 1, nil))
	}
	subscribe := func(id string, instance *string, epoch int32, topics ...string) *kmsg.ConsumerGroupHeartbeatResponse {
		req := &kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: "g", MemberID: id, InstanceID: instance, MemberEpoch: epoch, RebalanceTimeoutMillis: 60_000,
			SubscribedTopicNames: append([]string{}, topics...), ServerAssignor: new("range"),
		}
		if epoch == 0 {
			req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		}
		resp := ask[*kmsg.ConsumerGroupHeartbeatResponse](s, req)
		require.Zero(t, resp.ErrorCode)
		return resp
	}
	members := func() []kmsg.ConsumerGroupDescribeResponseGroupMember {
		req := &kmsg.ConsumerGroupDescribeRequest{Groups: []string{"g"}}
		return ask[*kmsg.ConsumerGroupDescribeResponse](s, req).Groups[0].Members
	}
	epoch := subscribe("dynamic", nil, 0, "a", "b").MemberEpoch
	require.Len(t, subscribe("dynamic", nil, epoch, "a").Assignment.Topics, 1)
	last := subscribe("dynamic", nil, epoch).Assignment
	require.NotNil(t, last, "it may drop a second topic before it has given up the first")
	assert.Empty(t, last.Topics)
	assert.Len(t, members()[0].Assignment.TopicPartitions, 2)

	subscribe("dynamic", nil, epoch, "a")
	subscribe("static", new("z"), 0, "a")
	for _, m := range members() {
		assert.Equal(t, m.MemberID == "static", len(m.TargetAssignment.TopicPartitions) == 1, "ranges go to static members first")
	}
}
