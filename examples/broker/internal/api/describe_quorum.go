package api

import (
	"context"
	"encoding/base64"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/handlers/logs/topicapi"
)

const (
	// metadataTopic is Kafka's name for the controller's log, which has one partition.
	metadataTopic = "__cluster_metadata"

	// quorumWait is how long a request that has no timeout of its own waits for a controller to answer.
	quorumWait = 5 * time.Second
)

// describeQuorum lists the voters, and as observers every other node that follows the controller (KIP-836, KIP-853).
func describeQuorum(
	ctx context.Context, c *call, req *kmsg.DescribeQuorumRequest, resp *kmsg.DescribeQuorumResponse,
) error {
	resp.ErrorMessage = new("")
	if len(req.Topics) != 1 || req.Topics[0].Topic != metadataTopic ||
		len(req.Topics[0].Partitions) != 1 || req.Topics[0].Partitions[0].Partition != 0 {
		return refuseQuorums(req, resp)
	}
	state, err := c.quorumState(ctx)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = explain(err)
		return nil
	}
	answer := kmsg.DescribeQuorumResponseTopicPartition{
		ErrorMessage: new(""), LeaderID: state.Leader, LeaderEpoch: int32(state.Term), HighWatermark: int64(state.Committed),
	}
	for _, p := range state.Seats {
		if p.Learner {
			answer.Observers = append(answer.Observers, replicaState(p))
			continue
		}
		answer.CurrentVoters = append(answer.CurrentVoters, replicaState(p))
		at := endpointOf(p.Addr)
		listener := kmsg.DescribeQuorumResponseNodeListener{Name: c.ControlListener, Host: at.Host, Port: uint16(at.Port)}
		resp.Nodes = append(resp.Nodes, kmsg.DescribeQuorumResponseNode{
			NodeID: p.ID, Listeners: []kmsg.DescribeQuorumResponseNodeListener{listener},
		})
	}
	for _, p := range state.Observers {
		answer.Observers = append(answer.Observers, replicaState(p))
	}
	resp.Topics = []kmsg.DescribeQuorumResponseTopic{
		{Topic: metadataTopic, Partitions: []kmsg.DescribeQuorumResponseTopicPartition{answer}},
	}
	return nil
}

// refuseQuorums answers a request for anything but the one log that there is.
func refuseQuorums(req *kmsg.DescribeQuorumRequest, resp *kmsg.DescribeQuorumResponse) error {
	entries, reason := 0, "the only quorum is that of partition 0 of "+metadataTopic
	for _, t := range req.Topics {
		entries += max(1, len(t.Partitions))
		if err := topicapi.CheckEntries(entries); err != nil {
			return err
		}
		answer := kmsg.DescribeQuorumResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.DescribeQuorumResponseTopicPartition{
				Partition: p.Partition, ErrorCode: kerr.UnknownTopicOrPartition.Code, ErrorMessage: &reason,
			})
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return nil
}

func (c *call) quorumState(ctx context.Context) (state controller.QuorumState, err error) {
	ctx, cancel := context.WithTimeout(ctx, quorumWait)
	defer cancel()
	c.yield(func() { state, err = c.controller.DescribeQuorum(ctx) })
	for i, p := range state.Seats { // a founder that has been down since this controller began
		if b, isBroker := c.Member.Image().Broker(p.ID); isBroker && p.Directory == "" {
			state.Seats[i].Directory = metadata.DirectoryUUID(b.Directory)
		}
	}
	return state, err
}

func replicaState(p quorum.Progress) kmsg.DescribeQuorumResponseTopicPartitionReplicaState {
	millis := func(at time.Time) int64 { return max(at.UnixMilli(), -1) }
	state := kmsg.DescribeQuorumResponseTopicPartitionReplicaState{
		ReplicaID: p.ID, LogEndOffset: int64(p.End),
		LastFetchTimestamp: millis(p.Heard), LastCaughtUpTimestamp: millis(p.CaughtUp),
	}
	if p.End == 0 {
		state.LogEndOffset = -1
	}
	directory, _ := base64.RawURLEncoding.DecodeString(p.Directory) // one that is not known stays zero
	copy(state.ReplicaDirectoryID[:], directory)
	return state
}
