package api

import (
	"fmt"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func named(names ...string) []kmsg.MetadataRequestTopic {
	topics := []kmsg.MetadataRequestTopic{}
	for _, name := range names {
		topics = append(topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return topics
}

func (f *fixture) metadata(t *testing.T, version int16, create bool, topics []kmsg.MetadataRequestTopic) *kmsg.MetadataResponse {
	req := &kmsg.MetadataRequest{Version: version, AllowAutoTopicCreation: create, Topics: topics}
	resp, err := req.RequestWith(t.Context(), f.server)
	require.NoError(t, err)
	return resp
}

func TestMetadata(t *testing.T) {
	f := newFixture(t)
	orders := f.newTopic(t, 2)
	f.eachVersion(t, kmsg.Metadata, 0, func(t *testing.T, version int16) {
		resp := f.metadata(t, version, false, named(orders.Name, "no/slashes", orders.Name))
		require.Len(t, resp.Brokers, 1)
		self := resp.Brokers[0]
		assert.EqualValues(t, nodeID, self.NodeID)
		assert.Equal(t, f.server.Bootstrap(), net.JoinHostPort(self.Host, fmt.Sprint(self.Port)))
		assert.Equal(t, since(version, 1, nil, new("rack-a")), self.Rack)
		assert.Equal(t, since[int32](version, 1, -1, nodeID), resp.ControllerID)
		assert.Equal(t, since(version, 2, nil, new(f.Image().ClusterID)), resp.ClusterID)

		require.Len(t, resp.Topics, 2, "a repeat is described once")
		described := resp.Topics[0]
		assert.Equal(t, since[[16]byte](version, 10, [16]byte{}, orders.ID), described.TopicID)
		require.Len(t, described.Partitions, 2)
		assert.Equal(t, kmsg.MetadataResponseTopicPartition{
			Partition: 1, Leader: nodeID, LeaderEpoch: since[int32](version, 7, -1, 0), Replicas: []int32{nodeID}, ISR: []int32{nodeID},
		}, described.Partitions[1])
		requireCode(t, kerr.InvalidTopicException, resp.Topics[1].ErrorCode)

		// Before v4 a client cannot decline auto-creation.
		missing := named(fmt.Sprint("auto", version))
		requireCode(t, since(version, 4, nil, kerr.UnknownTopicOrPartition), f.metadata(t, version, false, missing).Topics[0].ErrorCode)
		assert.Len(t, f.metadata(t, version, true, missing).Topics[0].Partitions, 1)

		all := len(f.Image().SortedTopics())
		assert.Len(t, f.metadata(t, version, false, nil).Topics, all)
		assert.Len(t, f.metadata(t, version, false, named()).Topics, since(version, 1, all, 0))

		if version >= 10 {
			byID := f.metadata(t, version, true, []kmsg.MetadataRequestTopic{{TopicID: orders.ID}, {TopicID: [16]byte{1}}})
			assert.Equal(t, described, byID.Topics[0])
			requireCode(t, kerr.UnknownTopicID, byID.Topics[1].ErrorCode)
		}
	})
}

func TestOneRequestAutoCreatesOnlySoMany(t *testing.T) {
	f := newFixture(t)
	var names []string
	for i := range maxAutoCreations + 1 {
		names = append(names, fmt.Sprint(i))
	}
	requireCode(t, kerr.LeaderNotAvailable, f.metadata(t, 12, true, named(names...)).Topics[maxAutoCreations].ErrorCode)
	assert.Len(t, f.Image().SortedTopics(), maxAutoCreations)
	requireCode(t, nil, f.metadata(t, 12, true, named(names...)).Topics[maxAutoCreations].ErrorCode)
}

func TestRequestsThatNameTooMuchAreClosed(t *testing.T) {
	const n = maxEntries + 1
	f := newFixture(t)
	for _, req := range []kmsg.Request{
		&kmsg.MetadataRequest{Version: 12, Topics: slices.Repeat(named("t"), n)},
		&kmsg.CreateTopicsRequest{Version: 7, Topics: make([]kmsg.CreateTopicsRequestTopic, n)},
		&kmsg.DeleteTopicsRequest{Version: 5, TopicNames: make([]string, n)},
		&kmsg.CreatePartitionsRequest{Version: 3, Topics: make([]kmsg.CreatePartitionsRequestTopic, n)},
		&kmsg.DescribeConfigsRequest{Version: 4, Resources: make([]kmsg.DescribeConfigsRequestResource, n)},
		&kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: make([]kmsg.IncrementalAlterConfigsRequestResource, n)},
		&kmsg.ElectLeadersRequest{Version: 2, Topics: []kmsg.ElectLeadersRequestTopic{{Partitions: make([]int32, n)}}},
		&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: make([]string, n)},
	} {
		_, err := f.server.Dial().Request(t.Context(), req)
		require.ErrorIs(t, err, io.EOF, "%T", req)
	}
	assert.Len(t, f.metadata(t, 12, false, nil).Brokers, 1)
}
