package api

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/replica/throttle"
)

type (
	configEdits = kmsg.IncrementalAlterConfigsRequestResource
	configEdit  = kmsg.IncrementalAlterConfigsRequestResourceConfig
)

func TestAlterAndListReassignments(t *testing.T) {
	type move = kmsg.AlterPartitionAssignmentsRequestTopicPartition
	f := newFixture(t)
	f.addBroker(t, 8, "") // it copies nothing, so a move to it never ends
	f.onEachPlane(t, kmsg.AlterPartitionAssignments, 0, func(t *testing.T, by kmsg.Requestor, version int16) {
		name := fmt.Sprint("t", f.Image().Version)
		f.createTopics(t, 7, false, wantedTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1,
			ReplicaAssignment: assignment{{Replicas: []int32{nodeID}}, {Partition: 1, Replicas: []int32{nodeID}}}})
		alter := func(topic string, moves ...move) *kerr.Error {
			return kerr.TypedErrorForCode(ask[*kmsg.AlterPartitionAssignmentsResponse](t, by, &kmsg.AlterPartitionAssignmentsRequest{
				Version: version, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: topic, Partitions: moves}},
			}).Topics[0].Partitions[0].ErrorCode)
		}
		list := func(topics ...kmsg.ListPartitionReassignmentsRequestTopic) []kmsg.ListPartitionReassignmentsResponseTopic {
			return ask[*kmsg.ListPartitionReassignmentsResponse](t, by, &kmsg.ListPartitionReassignmentsRequest{Topics: topics}).Topics
		}
		to8 := move{Partition: 1, Replicas: []int32{8}}
		assert.Equal(t, kerr.UnknownTopicOrPartition, alter("missing", to8))
		assert.Equal(t, kerr.UnknownTopicOrPartition, alter(name, move{Partition: -1, Replicas: []int32{8}}))
		assert.Equal(t, kerr.InvalidRequest, alter(name, to8, to8))
		assert.Equal(t, kerr.NoReassignmentInProgress, alter(name, move{}))
		for _, replicas := range [][]int32{{}, {99}, {8, 8}, make([]int32, 1001)} {
			assert.Equal(t, kerr.InvalidReplicaAssignment, alter(name, move{Replicas: replicas}))
		}
		assert.Empty(t, list())

		require.Nil(t, alter(name, to8))
		want := []kmsg.ListPartitionReassignmentsResponseTopic{{Topic: name, Partitions: []kmsg.ListPartitionReassignmentsResponseTopicPartition{
			{Partition: 1, Replicas: []int32{8, nodeID}, AddingReplicas: []int32{8}, RemovingReplicas: []int32{nodeID}},
		}}}
		assert.Equal(t, want, list())
		assert.Equal(t, want, list(kmsg.ListPartitionReassignmentsRequestTopic{Topic: name, Partitions: []int32{1, 1, 5}}))
		assert.Empty(t, list(kmsg.ListPartitionReassignmentsRequestTopic{Topic: name, Partitions: []int32{0}}))
		assert.Equal(t, since(version, 1, nil, kerr.InvalidReplicationFactor), alter(name, move{Partition: 1, Replicas: []int32{nodeID, 8}}))
		require.Nil(t, alter(name, move{Partition: 1}))
		assert.Empty(t, list())
	})
}

func editConfigs(t *testing.T, by kmsg.Requestor, kind kmsg.ConfigResourceType, name string, edits ...configEdit) *kerr.Error {
	return kerr.TypedErrorForCode(ask[*kmsg.IncrementalAlterConfigsResponse](t, by, &kmsg.IncrementalAlterConfigsRequest{
		Resources: []configEdits{{ResourceType: kind, ResourceName: name, Configs: edits}},
	}).Resources[0].ErrorCode)
}

func TestDynamicBrokerSettings(t *testing.T) {
	f := newFixture(t)
	edit := func(broker string, edit configEdit) *kerr.Error {
		return editConfigs(t, f.server, kmsg.ConfigResourceTypeBroker, broker, edit)
	}
	inForce := func(broker string) (described string) {
		for _, c := range ask[*kmsg.DescribeConfigsResponse](t, f.server, &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: broker, ConfigNames: []string{throttle.LeaderRate}},
		}}).Resources[0].Configs {
			assert.False(t, c.ReadOnly)
			described += fmt.Sprint(*c.Value, " ", c.Source)
		}
		return described
	}
	rate := func(value string) configEdit { return configEdit{Name: throttle.LeaderRate, Value: &value} }
	assert.Empty(t, inForce("7"))
	require.Nil(t, edit("", rate("1000")))
	require.Nil(t, edit("7", rate(" 50")))
	assert.Equal(t, "50 DYNAMIC_BROKER_CONFIG", inForce("7"))
	assert.Equal(t, "1000 DYNAMIC_DEFAULT_BROKER_CONFIG", inForce(""))
	require.Nil(t, edit("7", configEdit{Name: throttle.LeaderRate, Op: kmsg.IncrementalAlterConfigOpDelete}))
	assert.Equal(t, "1000 DYNAMIC_DEFAULT_BROKER_CONFIG", inForce("7"))

	assert.Equal(t, kerr.InvalidConfig, edit("7", rate("0")))
	assert.Equal(t, kerr.InvalidConfig, edit("7", rate("fast")))
	assert.Equal(t, kerr.InvalidRequest, edit("7", configEdit{Name: "num.partitions", Value: new("2")}))
	assert.Equal(t, kerr.InvalidRequest, edit("-1", rate("1")))
	assert.Equal(t, kerr.BrokerIDNotRegistered, edit("8", rate("1")))
}

func TestListsEditedAtOnceLoseNoItem(t *testing.T) {
	f := newFixture(t)
	topic := f.newTopic(t, 1).Name
	edit := func(by kmsg.Requestor, op kmsg.IncrementalAlterConfigOp, items string) *kerr.Error {
		return editConfigs(t, by, kmsg.ConfigResourceTypeTopic, topic, configEdit{Name: throttle.LeaderReplicas, Op: op, Value: &items})
	}
	var editors sync.WaitGroup
	for i := range 4 {
		by := f.server.DialListener("data")
		editors.Go(func() { assert.Nil(t, edit(by, kmsg.IncrementalAlterConfigOpAppend, fmt.Sprint("0:9, 0:", i))) })
	}
	editors.Wait()
	assert.Nil(t, edit(f.server, kmsg.IncrementalAlterConfigOpSubtract, "0:2,5:5"))
	assert.Equal(t, kerr.InvalidConfig, edit(f.server, kmsg.IncrementalAlterConfigOpAppend, "*"))
	assert.ElementsMatch(t, []string{"0:0", "0:1", "0:3", "0:9"}, strings.Split(f.Image().Topic(topic).Configs[throttle.LeaderReplicas], ","))
}

func TestTheOlderAlterConfigsReplacesEverySetting(t *testing.T) {
	f := newFixture(t)
	f.onEachPlane(t, kmsg.AlterConfigs, 0, func(t *testing.T, by kmsg.Requestor, version int16) {
		topic := f.newTopic(t, 1).Name
		for _, name := range []string{"segment.ms", "retention.ms"} {
			requireCode(t, nil, ask[*kmsg.AlterConfigsResponse](t, by, &kmsg.AlterConfigsRequest{Version: version, Resources: []kmsg.AlterConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: name, Value: new("5")}},
			}}}).Resources[0].ErrorCode)
			assert.Equal(t, map[string]string{name: "5"}, f.Image().Topic(topic).Configs)
		}
	})
}
