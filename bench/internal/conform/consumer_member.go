package conform

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A consumer is a member under the consumer protocol. It always sends every field.
type consumer struct {
	*group
	req      *kmsg.ConsumerGroupHeartbeatRequest // which holds its epoch, and what it owns
	assigned []kmsg.ConsumerGroupHeartbeatRequestTopic
	interval int32
}

// newConsumerGroup is newGroup for one that may end with members of the consumer protocol.
func (t *trial) newConsumerGroup() *group {
	t.need(kmsg.ConsumerGroupHeartbeat, 0)
	t.need(kmsg.ConsumerGroupDescribe, 0)
	g := t.newGroup()
	t.cleanups = append(t.cleanups, func() {
		for _, m := range g.describeConsumers().Members {
			g.leave(m.MemberID, nil)
		}
	})
	return g
}

func (g *group) describeConsumers() kmsg.ConsumerGroupDescribeResponseGroup {
	return one(g.t, "groups", call(g.conn(), &kmsg.ConsumerGroupDescribeRequest{Groups: []string{g.name}}).Groups)
}

func (t *trial) topicOf(partitions int32) *topic {
	wanted := t.wantedTopic(partitions)
	t.code("CreateTopics", t.createTopic(wanted).ErrorCode, nil)
	return t.awaitTopic(wanted.Topic, int(partitions))
}

func (g *group) newConsumer(topics ...string) *consumer {
	return &consumer{group: g, req: &kmsg.ConsumerGroupHeartbeatRequest{
		Group: g.name, MemberID: g.t.newName(), RebalanceTimeoutMillis: sessionMillis,
		SubscribedTopicNames: append([]string{}, topics...), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}}
}

// send takes note of an assignment, but does not yet own it.
func (c *consumer) send() int16 {
	resp := call(c.conn(), c.req)
	if resp.ErrorCode != 0 {
		return resp.ErrorCode
	}
	c.req.MemberID, c.req.MemberEpoch, c.interval = text(resp.MemberID), resp.MemberEpoch, resp.HeartbeatIntervalMillis
	if resp.Assignment != nil {
		c.assigned = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for _, t := range resp.Assignment.Topics {
			c.assigned = append(c.assigned, kmsg.ConsumerGroupHeartbeatRequestTopic(t))
		}
	}
	return 0
}

func (c *consumer) beat() { c.t.code("ConsumerGroupHeartbeat", c.send(), nil) }

func (c *consumer) partitions() (all []int32) {
	for _, t := range c.assigned {
		all = append(all, t.Partitions...)
	}
	slices.Sort(all)
	return all
}

// awaitOffer beats until the consumer is assigned so many partitions.
func (c *consumer) awaitOffer(count int) {
	c.t.eventually("an assignment", func() bool {
		c.beat()
		return len(c.partitions()) == count
	})
}

// await is awaitOffer, after which the consumer says that it owns just those.
func (c *consumer) await(count int) *consumer {
	c.awaitOffer(count)
	c.req.Topics = c.assigned
	c.beat()
	return c
}

// consumerPair has two members that share a topic of two partitions. The first had both at oldEpoch.
func (t *trial) consumerPair() (tp *topic, first, second *consumer, oldEpoch int32) {
	tp = t.topicOf(2)
	first = t.newConsumerGroup().newConsumer(tp.name).await(2)
	oldEpoch, second = first.req.MemberEpoch, first.newConsumer(tp.name)
	second.beat()
	return tp, first.await(1), second.await(1), oldEpoch
}

func (c *consumer) commitAt(tp *topic, partition, epoch int32) int16 {
	c.t.need(kmsg.OffsetCommit, 9)
	req := c.commitRequest(tp, 1)
	req.MemberID, req.Generation, req.Topics[0].Partitions[0].Partition = c.req.MemberID, epoch, partition
	return c.group.send(req)
}

func heartbeatRefusal(name, what string, want *kerr.Error, edit func(*kmsg.ConsumerGroupHeartbeatRequest)) Case {
	return rule("ConsumerGroupHeartbeat/"+name, what+" gets "+want.Message, func(t *trial) {
		t.need(kmsg.ConsumerGroupHeartbeat, 1)
		c := t.newConsumerGroup().newConsumer("topic")
		edit(c.req)
		t.code("ConsumerGroupHeartbeat", c.send(), want)
		t.code("ConsumerGroupDescribe", c.describeConsumers().ErrorCode, kerr.GroupIDNotFound)
	})
}
