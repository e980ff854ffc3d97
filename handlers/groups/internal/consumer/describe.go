package consumer

import (
	"iter"
	"maps"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups/internal/assign"
)

const classicMemberType, consumerMemberType = 0, 1 // KIP-1099

// State is Kafka's name for how far the group is from its target.
func (g *Group) State() string {
	switch {
	case g.Empty():
		return "Empty"
	case g.epoch != g.targetEpoch:
		return "Assigning"
	}
	for _, m := range g.members {
		if m.state != stable || m.epoch != g.targetEpoch {
			return "Reconciling"
		}
	}
	return "Stable"
}

// Describe fills in an answer to ConsumerGroupDescribe.
func (g *Group) Describe(answer *kmsg.ConsumerGroupDescribeResponseGroup) {
	answer.State, answer.AssignorName = g.State(), g.assignor()
	answer.Epoch, answer.AssignmentEpoch = g.epoch, g.targetEpoch
	for _, m := range g.sortedMembers() {
		holds := held{} // a partition is still its own until it has given it up
		maps.Copy(holds, m.assigned)
		maps.Copy(holds, m.revoking)
		described := kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: m.id, InstanceID: nullable(m.instanceID), RackID: nullable(m.rack), MemberEpoch: m.epoch,
			ClientID: m.client.ID, ClientHost: m.client.Host, MemberType: consumerMemberType,
			SubscribedTopics: append([]string(nil), m.topics...), SubscribedTopicRegex: new(m.pattern),
			Assignment:       kmsg.Assignment{TopicPartitions: g.withNames(holds.sorted())},
			TargetAssignment: kmsg.Assignment{TopicPartitions: g.withNames(m.target)},
		}
		if m.classic != nil {
			described.MemberType = classicMemberType
		}
		answer.Members = append(answer.Members, described)
	}
}

// withNames leaves out topics that have been deleted.
func (g *Group) withNames(sorted []assign.Partition) (topics []kmsg.AssignmentTopicPartition) {
	for id, indexes := range byTopic(sorted) {
		if name, known := g.host.Topics.NameOf(id); known {
			topics = append(topics, kmsg.AssignmentTopicPartition{TopicID: id, Topic: name, Partitions: indexes})
		}
	}
	return topics
}

func byTopic(sorted []assign.Partition) iter.Seq2[[16]byte, []int32] {
	return func(yield func([16]byte, []int32) bool) {
		var indexes []int32
		for i, p := range sorted {
			indexes = append(indexes, p.Index)
			if i+1 < len(sorted) && sorted[i+1].Topic == p.Topic {
				continue
			}
			if !yield(p.Topic, indexes) {
				return
			}
			indexes = nil
		}
	}
}
