package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicapi"
)

// reassignmentsPerCommand keeps a command within its size limit.
const reassignmentsPerCommand = 2000

var (
	errRepeatedPartition = reject.With(kerr.InvalidRequest, "the request names this partition more than once")
	errTooManyReplicas   = reject.With(kerr.InvalidReplicaAssignment, "the partition is given more replicas than a cluster can have brokers")
	errNoReplicas        = reject.With(kerr.InvalidReplicaAssignment, "the partition is given no replicas")
)

// alterReassignments starts to move partitions to other brokers, or cancels that (KIP-455).
func alterReassignments(ctx context.Context, c *call, req *kmsg.AlterPartitionAssignmentsRequest, resp *kmsg.AlterPartitionAssignmentsResponse) error {
	type partition struct {
		topic string
		index int32
	}
	entries, mentions := 0, map[partition]int{}
	for _, t := range req.Topics {
		entries += max(1, len(t.Partitions))
		if err := topicapi.CheckEntries(entries); err != nil {
			return err
		}
		for _, p := range t.Partitions {
			mentions[partition{t.Topic, p.Partition}]++
		}
	}
	ctx, cancel := topicapi.WithTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	// Kafka answers an empty request with the default.
	resp.AllowReplicationFactorChange = req.Version == 0 || req.AllowReplicationFactorChange || len(req.Topics) == 0
	image, err := c.sync(ctx)
	if resp.ErrorCode, resp.ErrorMessage = explain(err); resp.ErrorCode != 0 {
		return nil
	}

	var (
		moves   []metadata.Reassignment
		answers []*kmsg.AlterPartitionAssignmentsResponseTopicPartition
	)
	for _, wanted := range req.Topics {
		t, unknown := topicNamed(image, wanted.Topic)
		partitions := make([]kmsg.AlterPartitionAssignmentsResponseTopicPartition, len(wanted.Partitions))
		for i, p := range wanted.Partitions {
			refusal := unknown
			switch {
			case unknown != nil:
			case mentions[partition{wanted.Topic, p.Partition}] > 1:
				refusal = errRepeatedPartition
			case p.Replicas != nil && len(p.Replicas) == 0:
				refusal = errNoReplicas
			case len(p.Replicas) > metadata.MaxBrokers:
				refusal = errTooManyReplicas
			default:
				answers = append(answers, &partitions[i])
				moves = append(moves, metadata.Reassignment{
					TopicID: t.ID, Partition: p.Partition, Target: p.Replicas, KeepReplicationFactor: !resp.AllowReplicationFactorChange,
				})
			}
			partitions[i].Partition = p.Partition
			partitions[i].ErrorCode, partitions[i].ErrorMessage = explain(refusal)
		}
		resp.Topics = append(resp.Topics, kmsg.AlterPartitionAssignmentsResponseTopic{Topic: wanted.Topic, Partitions: partitions})
	}
	for some := range slices.Chunk(moves, reassignmentsPerCommand) {
		for i, err := range c.commit(ctx, &metadata.Command{Reassign: some}, len(some)) {
			answers[i].ErrorCode, answers[i].ErrorMessage = explain(err)
		}
		answers = answers[len(some):]
	}
	return nil
}
