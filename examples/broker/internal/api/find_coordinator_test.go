package api

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups"
)

func (f *fixture) findCoordinator(t *testing.T, version int16, kind int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	req := &kmsg.FindCoordinatorRequest{Version: version, CoordinatorType: kind, CoordinatorKey: key, CoordinatorKeys: []string{key}}
	resp, err := req.RequestWith(t.Context(), f.server)
	require.NoError(t, err)
	if version < 4 {
		return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: resp.NodeID, ErrorCode: resp.ErrorCode, ErrorMessage: resp.ErrorMessage}
	}
	require.Len(t, resp.Coordinators, 1)
	return resp.Coordinators[0]
}

func TestFindCoordinatorMakesTheOffsetsTopicAndNamesItsLeaders(t *testing.T) {
	f := newFixture(t, func(c *Config) { c.AutoCreateTopics = false })
	f.addBroker(t, 8, "rack-b")
	f.eachVersion(t, kmsg.FindCoordinator, 0, func(t *testing.T, version int16) {
		for _, key := range []string{"a", "b", "c", "d", "e"} {
			found := f.findCoordinator(t, version, 0, key)
			requireCode(t, nil, found.ErrorCode)
			assert.Equal(t, key, found.Key)
			assert.Equal(t, f.Image().Topic(groups.OffsetsTopic).Partitions[groups.ShardOf(key, 5)].Leader, found.NodeID)
		}
		if version >= 1 {
			refused := f.findCoordinator(t, version, 2, "share")
			requireCode(t, kerr.UnsupportedVersion, refused.ErrorCode)
			assert.Contains(t, *refused.ErrorMessage, "share groups are not supported")
		}
	})
	offsets := f.Image().Topic(groups.OffsetsTopic)
	assert.Equal(t, "compact", offsets.Configs["cleanup.policy"])
	assert.Len(t, offsets.Partitions[0].Replicas, 2)

	deleted, err := (&kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{groups.OffsetsTopic}}).RequestWith(t.Context(), f.server)
	require.NoError(t, err)
	requireCode(t, kerr.InvalidTopicException, deleted.Topics[0].ErrorCode)
	grown, err := (&kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: groups.OffsetsTopic, Count: 9}}}).RequestWith(t.Context(), f.server)
	require.NoError(t, err)
	requireCode(t, kerr.InvalidTopicException, grown.Topics[0].ErrorCode)
}

func TestFindCoordinatorSaysWhyTheOffsetsTopicCannotBeMade(t *testing.T) {
	f := newFixture(t, func(c *Config) { c.OffsetsTopic.ReplicationFactor = 3 })
	refused := f.findCoordinator(t, 6, 0, "group")
	requireCode(t, kerr.CoordinatorNotAvailable, refused.ErrorCode)
	assert.Contains(t, *refused.ErrorMessage, "INVALID_REPLICATION_FACTOR")
}
