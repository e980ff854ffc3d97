package differ

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// consumerGroup is one of KIP-848.
type consumerGroup struct {
	name    string
	members [2]consumer
}

type consumer struct {
	epoch    int32 // 0 until it has joined
	instance *string
	assigned []kmsg.ConsumerGroupHeartbeatRequestTopic
}

func (s *sequence) consumer() (string, *consumer) {
	i := pick(s, 0, 0, 1)
	return []string{"first", "second"}[i], &s.consumers.members[i]
}

// consumerHeartbeat names the range assignor, which alone has one right answer, and no valid pattern, which
// Kafka resolves when it likes.
func (s *sequence) consumerHeartbeat() {
	id, m := s.consumer()
	req := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: s.version(kmsg.ConsumerGroupHeartbeat), Group: mostly(s, s.consumers.name, s.consumers.name, ""),
		MemberID: id, MemberEpoch: mostly(s, m.epoch, m.epoch+1, max(m.epoch-1, 0), 0, -1, -2, -3), InstanceID: m.instance,
		RebalanceTimeoutMillis: -1, RackID: mostly(s, nil, new("rack"), new("")), SubscribedTopicRegex: mostly(s, nil, nil, new("(")),
	}
	subscription := some(s, func() string { return s.topic().name })
	switch {
	case req.MemberEpoch == 0:
		req.RebalanceTimeoutMillis = mostly[int32](s, patient, -1)
		req.SubscribedTopicNames = mostly(s, subscription, nil)
		req.ServerAssignor = mostly(s, new("range"), new("unknown"), new(""))
		req.Topics = mostly(s, []kmsg.ConsumerGroupHeartbeatRequestTopic{}, nil, m.assigned)
		if m.epoch == 0 {
			req.InstanceID = mostly(s, pick(s, nil, new(id)), new("first"), new(""))
		}
	case s.chance(20):
		req.SubscribedTopicNames = subscription
	case s.chance(70):
		req.Topics = m.assigned
	}
	resp, ok := send(s, req)
	if !ok {
		return
	}
	m.epoch, m.instance = max(resp.MemberEpoch, 0), req.InstanceID
	if resp.Assignment != nil {
		m.assigned = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for _, t := range resp.Assignment.Topics {
			m.assigned = append(m.assigned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.TopicID, Partitions: t.Partitions})
		}
	}
}

func (s *sequence) describeConsumers() {
	send(s, &kmsg.ConsumerGroupDescribeRequest{
		Version: s.version(kmsg.ConsumerGroupDescribe), IncludeAuthorizedOperations: s.chance(50),
		Groups: some(s, func() string { return mostly(s, s.consumers.name, s.group(), "") }),
	})
}
