package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers/logs/topicapi"
)

// listReassignments gives those in progress among the partitions named, or among all if the list is
// null. Kafka's topic tool asks whenever it describes a topic, so it is answered with no controller too.
func listReassignments(ctx context.Context, c *call, req *kmsg.ListPartitionReassignmentsRequest, resp *kmsg.ListPartitionReassignmentsResponse) error {
	entries, asked := 0, map[string]map[int32]bool{}
	for _, t := range req.Topics {
		entries += max(1, len(t.Partitions))
		if err := topicapi.CheckEntries(entries); err != nil {
			return err
		}
		if asked[t.Topic] == nil {
			asked[t.Topic] = map[int32]bool{}
		}
		for _, index := range t.Partitions {
			asked[t.Topic][index] = true
		}
	}
	for _, t := range metadata.SortByName(c.freshImage(ctx).UnsettledTopics()) {
		answer, wanted := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Name}, asked[t.Name]
		for i, p := range t.Partitions {
			if p.Reassigning() && (req.Topics == nil || wanted[int32(i)]) {
				answer.Partitions = append(answer.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: int32(i), Replicas: p.Replicas, AddingReplicas: p.Adding, RemovingReplicas: p.Removing,
				})
			}
		}
		if answer.Partitions != nil {
			resp.Topics = append(resp.Topics, answer)
		}
	}
	return nil
}
