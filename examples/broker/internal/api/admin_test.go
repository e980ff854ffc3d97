package api

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

func TestDeleteTopics(t *testing.T) {
	f := newFixture(t)
	f.onEachPlane(t, kmsg.DeleteTopics, 1, func(t *testing.T, by kmsg.Requestor, version int16) {
		doomed := f.newTopic(t, 1)
		req := &kmsg.DeleteTopicsRequest{Version: version, TopicNames: []string{doomed.Name}, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: doomed.ID}}}
		got := ask[*kmsg.DeleteTopicsResponse](t, by, req).Topics[0]
		requireCode(t, nil, got.ErrorCode)
		assert.Equal(t, doomed.Name, *got.Topic)
		assert.Nil(t, f.Image().Topic(doomed.Name))
		requireCode(t, since(version, 6, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID), ask[*kmsg.DeleteTopicsResponse](t, by, req).Topics[0].ErrorCode)
	})
}

func TestCreatePartitions(t *testing.T) {
	type assigned = []kmsg.CreatePartitionsRequestTopicAssignment
	f := newFixture(t)
	f.addBroker(t, 8, "")
	f.onEachPlane(t, kmsg.CreatePartitions, 0, func(t *testing.T, by kmsg.Requestor, version int16) {
		name := f.newTopic(t, 1).Name
		grow := func(want *kerr.Error, validateOnly bool, count int32, to assigned) {
			t.Helper()
			requireCode(t, want, ask[*kmsg.CreatePartitionsResponse](t, by, &kmsg.CreatePartitionsRequest{
				Version: version, ValidateOnly: validateOnly, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: count, Assignment: to}},
			}).Topics[0].ErrorCode)
		}
		grow(nil, true, 9, nil)
		grow(nil, false, 3, nil)
		grow(kerr.InvalidPartitions, false, 3, nil)
		grow(kerr.InvalidPartitions, false, 1<<30, nil)
		grow(kerr.InvalidReplicaAssignment, false, 5, assigned{{Replicas: []int32{8}}})
		grow(kerr.InvalidReplicaAssignment, true, 4, assigned{{Replicas: []int32{7, 8}}})
		grow(nil, false, 4, assigned{{Replicas: []int32{8}}})
		partitions := f.Image().Topic(name).Partitions
		require.Len(t, partitions, 4)
		assert.EqualValues(t, 8, partitions[3].Leader)
	})
}

func TestPlacement(t *testing.T) {
	for _, modulo := range []bool{false, true} {
		f := newFixture(t, func(c *Config) { c.ModuloPlacement, c.DefaultReplicationFactor = modulo, 2 })
		f.addBroker(t, 8, "rack-a")
		f.addBroker(t, 9, "rack-b")
		for i, p := range f.newTopic(t, 12).Partitions {
			if modulo {
				assert.Equal(t, []int32{7 + int32(i)%3, 7 + int32(i+1)%3}, p.Replicas)
			} else {
				assert.Contains(t, p.Replicas, int32(9), "each partition spans both racks")
			}
		}
	}
}

func TestAlterAndDescribeConfigs(t *testing.T) {
	type edit = kmsg.IncrementalAlterConfigsRequestResourceConfig
	const name = "min.insync.replicas"
	f := newFixture(t)
	f.onEachPlane(t, kmsg.DescribeConfigs, 1, func(t *testing.T, by kmsg.Requestor, version int16) {
		topic := f.newTopic(t, 1).Name
		alter := func(want *kerr.Error, validateOnly bool, edits ...edit) {
			t.Helper()
			requireCode(t, want, ask[*kmsg.IncrementalAlterConfigsResponse](t, by, &kmsg.IncrementalAlterConfigsRequest{
				Version: version % 2, ValidateOnly: validateOnly,
				Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, Configs: edits}},
			}).Resources[0].ErrorCode)
		}
		describe := func(kind kmsg.ConfigResourceType, resource string, names ...string) kmsg.DescribeConfigsResponseResource {
			return ask[*kmsg.DescribeConfigsResponse](t, by, &kmsg.DescribeConfigsRequest{
				Version: version, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: resource, ConfigNames: names}},
			}).Resources[0]
		}
		inForce := func() string {
			configs := describe(kmsg.ConfigResourceTypeTopic, topic, name).Configs
			require.Len(t, configs, 1)
			return fmt.Sprint(*configs[0].Value, " ", configs[0].Source)
		}
		alter(nil, false, edit{Name: name, Value: new("2")})
		alter(nil, true, edit{Name: name, Value: new("3")})
		alter(kerr.InvalidConfig, false, edit{Name: name, Value: new("0")})
		alter(kerr.InvalidRequest, false, edit{Name: name})
		alter(kerr.InvalidConfig, false, edit{Name: name, Value: new("3"), Op: kmsg.IncrementalAlterConfigOpAppend})
		alter(kerr.InvalidConfig, false, edit{Name: name, Value: new("3")}, edit{Name: "colour", Value: new("red")})
		alter(kerr.InvalidRequest, false, edit{Name: name, Value: new("3")}, edit{Name: name, Value: new("4")})
		assert.Equal(t, "2 DYNAMIC_TOPIC_CONFIG", inForce())
		alter(nil, false, edit{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete})
		assert.Equal(t, "1 DEFAULT_CONFIG", inForce())

		assert.True(t, describe(kmsg.ConfigResourceTypeBroker, "7").Configs[0].IsSensitive)
		requireCode(t, kerr.InvalidRequest, describe(kmsg.ConfigResourceTypeBroker, "8").ErrorCode)
		requireCode(t, kerr.UnknownTopicOrPartition, describe(kmsg.ConfigResourceTypeTopic, "missing").ErrorCode)
	})
}

func TestElectLeaders(t *testing.T) {
	f := newFixture(t)
	f.onEachPlane(t, kmsg.ElectLeaders, 0, func(t *testing.T, by kmsg.Requestor, version int16) {
		// A partition is led by its second replica if the first cannot lead when it is created.
		id, name := 100+int32(f.Image().Version), fmt.Sprint("t", f.Image().Version)
		preferred := metadata.Broker{ID: id, Incarnation: "process", Directory: "disk"}
		preferred.Epoch = serve(t, f, controller.Register, &metadata.Arrival{Broker: preferred})
		wanted := wantedTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: assignment{{Replicas: []int32{id, nodeID}}}}
		topicID := f.createTopics(t, 7, false, wanted)[0].TopicID
		elect := func(topics ...kmsg.ElectLeadersRequestTopic) (codes []*kerr.Error) {
			for _, topic := range ask[*kmsg.ElectLeadersResponse](t, by, &kmsg.ElectLeadersRequest{Version: version, Topics: topics}).Topics {
				for _, p := range topic.Partitions {
					codes = append(codes, kerr.TypedErrorForCode(p.ErrorCode))
				}
			}
			return codes
		}
		assert.Equal(t, []*kerr.Error{kerr.PreferredLeaderNotAvailable}, elect())

		serve(t, f, controller.SendHeartbeat, &controller.Heartbeat{Broker: preferred, Applied: preferred.Epoch})
		_, err := f.AlterISR(t.Context(), []metadata.ISRChange{{TopicID: topicID, ISR: []int32{nodeID, id}, BrokerEpochs: []int64{0, preferred.Epoch}}})
		require.NoError(t, err)
		assert.Equal(t, []*kerr.Error{nil}, elect())
		assert.Equal(t, id, f.Image().Topic(name).Partitions[0].Leader)
		assert.Equal(t, []*kerr.Error{kerr.UnknownTopicOrPartition, kerr.ElectionNotNeeded, kerr.UnknownTopicOrPartition},
			elect(kmsg.ElectLeadersRequestTopic{Topic: "missing", Partitions: []int32{0}}, kmsg.ElectLeadersRequestTopic{Topic: name, Partitions: []int32{0, -1}}))
	})
}

func serve[Req, Resp any](t *testing.T, f *fixture, api controller.API[Req, Resp], req *Req) Resp {
	resp, err := api.Serve(t.Context(), f.options.Local, req)
	require.NoError(t, err)
	return resp
}

func TestDescribeCluster(t *testing.T) {
	f := newFixture(t)
	serve(t, f, controller.Register, &metadata.Arrival{Broker: metadata.Broker{
		ID: 8, Incarnation: "process", Directory: "disk", Endpoints: map[string]metadata.Endpoint{"data": {}, "control": {}},
	}})
	f.newTopic(t, 1) // which brings the node's image up to date
	f.onEachPlane(t, kmsg.DescribeCluster, 0, func(t *testing.T, by kmsg.Requestor, version int16) {
		describe := func(endpoints int8) *kmsg.DescribeClusterResponse {
			return ask[*kmsg.DescribeClusterResponse](t, by, &kmsg.DescribeClusterRequest{Version: version, EndpointType: endpoints, IncludeFencedBrokers: true})
		}
		got := describe(brokerEndpoints)
		assert.Equal(t, f.Image().ClusterID, got.ClusterID)
		assert.Len(t, got.Brokers, since(version, 2, 1, 2))
		assert.EqualValues(t, nodeID, describe(controllerEndpoints).ControllerID)
		requireCode(t, since(version, 1, nil, kerr.UnsupportedEndpointType), describe(3).ErrorCode)
	})
}

func TestALateBrokerFetchesALargeSnapshotInChunks(t *testing.T) {
	f := newFixture(t)
	for range 3 {
		f.newTopic(t, topicconfig.MaxTopicPartitions)
	}
	var snapshot strings.Builder
	require.NoError(t, f.Image().Encode(&snapshot))
	require.Greater(t, snapshot.Len(), 2<<20)
	late := f.addBroker(t, 8, "").Image().SortedTopics()
	assert.True(t, slices.EqualFunc(f.Image().SortedTopics(), late, func(a, b *metadata.Topic) bool { return assert.ObjectsAreEqual(a, b) }))
}
