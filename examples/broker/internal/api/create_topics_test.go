package api

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	wantedTopic = kmsg.CreateTopicsRequestTopic
	assignment  = []kmsg.CreateTopicsRequestTopicReplicaAssignment
	configs     = []kmsg.CreateTopicsRequestTopicConfig
)

func (f *fixture) createTopics(t *testing.T, version int16, validateOnly bool, topics ...wantedTopic) []kmsg.CreateTopicsResponseTopic {
	req := &kmsg.CreateTopicsRequest{Version: version, ValidateOnly: validateOnly, Topics: topics}
	resp, err := req.RequestWith(t.Context(), f.server)
	require.NoError(t, err)
	return resp.Topics
}

func TestCreateTopics(t *testing.T) {
	f := newFixture(t)
	f.eachVersion(t, kmsg.CreateTopics, 2, func(t *testing.T, version int16) {
		wanted := wantedTopic{
			Topic: fmt.Sprint("v", version), NumPartitions: 4, ReplicationFactor: 1,
			Configs: configs{{Name: "segment.ms", Value: new("60000")}},
		}
		requireCode(t, nil, f.createTopics(t, version, true, wanted)[0].ErrorCode)
		require.Nil(t, f.Image().Topic(wanted.Topic))

		got := f.createTopics(t, version, false, wanted)[0]
		requireCode(t, nil, got.ErrorCode)
		created := f.Image().Topic(wanted.Topic)
		assert.Len(t, created.Partitions, 4)
		assert.Equal(t, "60000", created.Configs["segment.ms"])
		assert.Equal(t, since[[16]byte](version, 7, [16]byte{}, created.ID), got.TopicID)
		if version >= 5 {
			assert.EqualValues(t, 4, got.NumPartitions)
			assert.Contains(t, got.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: "segment.ms", Value: new("60000"), Source: 1})
			assert.Contains(t, got.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: "segment.bytes", Value: new("1073741824"), Source: 5})
		}
		requireCode(t, kerr.TopicAlreadyExists, f.createTopics(t, version, false, wanted)[0].ErrorCode)
	})
}

func TestCreateTopicsWithDefaultsOrAnAssignment(t *testing.T) {
	here := []int32{nodeID}
	got := newFixture(t).createTopics(t, 7, false,
		wantedTopic{Topic: "defaults", NumPartitions: -1, ReplicationFactor: -1},
		wantedTopic{Topic: "manual", NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: assignment{
			{Partition: 1, Replicas: here}, {Partition: 0, Replicas: here},
		}})
	assert.EqualValues(t, 1, got[0].NumPartitions)
	assert.EqualValues(t, 2, got[1].NumPartitions)
}

func TestCreateTopicsRefusals(t *testing.T) {
	f := newFixture(t)
	here := []int32{nodeID}
	for reason, tc := range map[string]struct {
		edit func(*wantedTopic)
		code *kerr.Error
	}{
		"only ASCII":     {func(w *wantedTopic) { w.Topic = "../outside" }, kerr.InvalidTopicException},
		"not 0":          {func(w *wantedTopic) { w.NumPartitions = 0 }, kerr.InvalidPartitions},
		"1 to 10000":     {func(w *wantedTopic) { w.NumPartitions = 1 << 30 }, kerr.InvalidPartitions},
		"3":              {func(w *wantedTopic) { w.ReplicationFactor = 3 }, kerr.InvalidReplicationFactor},
		"null value":     {func(w *wantedTopic) { w.Configs = configs{{Name: "segment.ms"}} }, kerr.InvalidConfig},
		"has no setting": {func(w *wantedTopic) { w.Configs = configs{{Name: "colour", Value: new("red")}} }, kerr.InvalidConfig},
		"must be -1":     {func(w *wantedTopic) { w.NumPartitions, w.ReplicaAssignment = 1, assignment{{Replicas: here}} }, kerr.InvalidRequest},
		"broker 8":       {func(w *wantedTopic) { w.ReplicaAssignment = assignment{{Replicas: []int32{8}}} }, kerr.InvalidReplicaAssignment},
		"0 to 0":         {func(w *wantedTopic) { w.ReplicaAssignment = assignment{{Partition: 1, Replicas: here}} }, kerr.InvalidReplicaAssignment},
		"once each":      {func(w *wantedTopic) { w.ReplicaAssignment = assignment{{Replicas: here}, {Replicas: here}} }, kerr.InvalidReplicaAssignment},
	} {
		wanted := wantedTopic{Topic: "t", NumPartitions: -1, ReplicationFactor: -1}
		tc.edit(&wanted)
		got := f.createTopics(t, 7, false, wanted)[0]
		requireCode(t, tc.code, got.ErrorCode)
		assert.Contains(t, *got.ErrorMessage, reason)
	}

	many := make([]wantedTopic, maxTopicChanges+1)
	for i := range many {
		many[i] = wantedTopic{Topic: fmt.Sprint(i), NumPartitions: 1, ReplicationFactor: 1}
	}
	requireCode(t, kerr.PolicyViolation, f.createTopics(t, 7, false, many...)[0].ErrorCode)
	twice := f.createTopics(t, 7, false, many[0], many[0])
	require.Len(t, twice, 1)
	requireCode(t, kerr.InvalidRequest, twice[0].ErrorCode)
	assert.Empty(t, f.Image().SortedTopics())
}
