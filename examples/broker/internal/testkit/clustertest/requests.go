package clustertest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/reactor/client"
)

// The requests here go straight to one node and are never retried, so a test sees each error code.

const (
	requestTimeout = 45 * time.Second

	// serverTimeoutMillis is the shorter, so that a node that times out can say so.
	serverTimeoutMillis = 40_000
)

// Call sends one request on a new connection.
func Call[Response kmsg.Response](n *Node, plane Plane, req kmsg.Request) (resp Response, err error) {
	addr := n.Addr(plane)
	if addr == "" {
		return resp, fmt.Errorf("node %d is down", n.ID)
	}
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	conn, err := client.Dialer{ClientID: "test"}.Dial(ctx, addr)
	if err != nil {
		return resp, err
	}
	defer conn.Close()
	reply, err := conn.Request(ctx, req)
	if err != nil {
		return resp, err
	}
	return reply.(Response), nil
}

// State is a partition's leader, -1 for none, and its in-sync replicas in rising order.
type State struct {
	Leader int32
	ISR    []int32
}

// States returns what the node believes of each of a topic's partitions. It asks the control plane.
func (n *Node) States(topic string) ([]State, error) {
	resp, err := Call[*kmsg.MetadataResponse](n, Control, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}})
	if err != nil {
		return nil, err
	}
	states := make([]State, len(resp.Topics[0].Partitions))
	for _, p := range resp.Topics[0].Partitions {
		states[p.Partition] = State{p.Leader, slices.Sorted(slices.Values(p.ISR))}
	}
	return states, kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

// AwaitState waits until every running broker gives partition 0 this leader and these in-sync replicas.
func (c *Cluster) AwaitState(topic string, leader int32, isr ...int32) {
	c.t.Helper()
	c.awaitBrokers(topic, func(states []State) bool { return states[0].Leader == leader && slices.Equal(states[0].ISR, isr) })
}

// AwaitInSync waits until every running broker gives each partition a leader and that many in-sync replicas.
func (c *Cluster) AwaitInSync(topic string, replicas int) {
	c.t.Helper()
	c.awaitBrokers(topic, func(states []State) bool {
		return !slices.ContainsFunc(states, func(s State) bool { return s.Leader < 0 || len(s.ISR) != replicas })
	})
}

func (c *Cluster) awaitBrokers(topic string, wanted func([]State) bool) {
	c.t.Helper()
	c.Await(func() error {
		for _, id := range c.config.Brokers {
			if n := c.Node(id); n.Addr(Control) != "" {
				if states, err := n.States(topic); err != nil {
					return fmt.Errorf("node %d, topic %s: %w", id, topic, err)
				} else if !wanted(states) {
					return fmt.Errorf("node %d has %s as %+v", id, topic, states)
				}
			}
		}
		return nil
	})
}

// Controller returns the node that leads the voters, once one says that it does.
func (c *Cluster) Controller() (controller *Node) {
	c.t.Helper()
	c.Await(func() error {
		for _, id := range slices.Concat(c.config.Voters, c.config.Spares) {
			resp, err := Call[*kmsg.DescribeClusterResponse](c.Node(id), Control, &kmsg.DescribeClusterRequest{Version: 1, EndpointType: 2})
			if err == nil && resp.ErrorCode == 0 && resp.ControllerID == id {
				controller = c.Node(id)
				return nil
			}
		}
		return fmt.Errorf("none of %v is the controller", c.config.Voters)
	})
	return controller
}

// CreateTopic creates a topic with a manual assignment and name=value settings, and waits for all brokers to know it.
func (c *Cluster) CreateTopic(name string, assignment [][]int32, settings ...string) {
	c.t.Helper()
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for partition, replicas := range assignment {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(partition), Replicas: replicas})
	}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	resp, err := Call[*kmsg.CreateTopicsResponse](c.Node(assignment[0][0]), Data, &kmsg.CreateTopicsRequest{
		Version: 7, TimeoutMillis: serverTimeoutMillis, Topics: []kmsg.CreateTopicsRequestTopic{topic},
	})
	require.NoError(c.t, err)
	require.NoError(c.t, kerr.ErrorForCode(resp.Topics[0].ErrorCode))
	c.AwaitInSync(name, len(assignment[0]))
}

// DeleteTopic sends DeleteTopics.
func (n *Node) DeleteTopic(plane Plane, topic string) error {
	resp, err := Call[*kmsg.DeleteTopicsResponse](n, plane, &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: serverTimeoutMillis, TopicNames: []string{topic}})
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

// ElectPreferred asks for a preferred election in partition 0.
func (n *Node) ElectPreferred(plane Plane, topic string) error {
	resp, err := Call[*kmsg.ElectLeadersResponse](n, plane, &kmsg.ElectLeadersRequest{
		Version: 2, TimeoutMillis: serverTimeoutMillis, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: []int32{0}}},
	})
	if err != nil {
		return err
	}
	if resp.ErrorCode != 0 {
		return kerr.ErrorForCode(resp.ErrorCode)
	}
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

// SetConfig changes one of a topic's settings.
func (n *Node) SetConfig(topic, name, value string) error {
	resp, err := Call[*kmsg.IncrementalAlterConfigsResponse](n, Control, &kmsg.IncrementalAlterConfigsRequest{
		Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
		}},
	})
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Resources[0].ErrorCode)
}

// The values of acks that get a reply.
const (
	AcksAll    int16 = -1
	AcksLeader int16 = 1
)

// Write produces one record to partition 0.
func (n *Node) Write(topic string, acks int16, value string) error {
	resp, err := Call[*kmsg.ProduceResponse](n, Data, &kmsg.ProduceRequest{
		Version: 9, Acks: acks, TimeoutMillis: serverTimeoutMillis, Topics: []kmsg.ProduceRequestTopic{{
			Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchtest.Plain(n.cluster.t, time.Now().UnixMilli(), value)}},
		}},
	})
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

// Read returns the values that a consumer can see in the first segment of partition 0.
func (n *Node) Read(topic string) ([]string, error) {
	req, partition := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	req.Version, req.ReplicaID, req.MaxBytes, partition.PartitionMaxBytes = 12, -1, 1<<20, 1<<20
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	resp, err := Call[*kmsg.FetchResponse](n, Data, req)
	if err != nil {
		return nil, err
	}
	fetched := resp.Topics[0].Partitions[0]
	return batchtest.Values(n.cluster.t, fetched.RecordBatches), kerr.ErrorForCode(fetched.ErrorCode)
}
