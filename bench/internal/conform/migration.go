package conform

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// classicOwner is the lone member of a classic group, and has both partitions of a topic.
func (t *trial) classicOwner(tp *topic) *member {
	m := t.newConsumerGroup().newMember(tp.name)
	m.join()
	req := m.syncRequest(m)
	req.GroupAssignment[0].MemberAssignment = (&kmsg.ConsumerMemberAssignment{
		Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: tp.name, Partitions: []int32{0, 1}}},
	}).AppendTo(nil)
	t.code("SyncGroup", call(m.own, req).ErrorCode, nil)
	return m
}

// rejoin returns the partitions that a classic member of a consumer group is given.
func (m *member) rejoin() []int32 {
	equal(m.t, "the leader", m.join().LeaderID, "")
	resp := call(m.own, m.syncRequest())
	m.t.code("SyncGroup", resp.ErrorCode, nil)
	var assignment kmsg.ConsumerMemberAssignment
	m.t.must("reading the assignment", assignment.ReadFrom(resp.MemberAssignment))
	return one(m.t, "topics", assignment.Topics).Partitions
}

var migrationRules = []Case{
	rule("ConsumerGroupHeartbeat/migration",
		"a classic group converts for a newcomer, and back when it leaves", func(t *trial) {
			tp := t.topicOf(2)
			old := t.classicOwner(tp)
			t.code("OffsetCommit", old.commitAsMember(tp, 7), nil)
			t.code("ConsumerGroupDescribe before", old.describeConsumers().ErrorCode, kerr.GroupIDNotFound)
			newcomer := old.newConsumer(tp.name)
			t.eventually("a target", func() bool {
				newcomer.beat()
				return old.describeConsumers().State == "Reconciling"
			})
			equal(t, "the newcomer's partitions before the other has joined again", len(newcomer.partitions()), 0)
			old.awaitRebalance()
			t.check(one(t, "partitions", old.rejoin()) != newcomer.await(1).partitions()[0], "both have the same partition")
			t.code("the classic member's Heartbeat", old.heartbeat(), nil)
			old.expectCommitted(tp, 7)

			newcomer.req.MemberEpoch = -1
			newcomer.beat()
			t.code("ConsumerGroupDescribe after", old.describeConsumers().ErrorCode, kerr.GroupIDNotFound)
			equal(t, "the state", old.describe().State, "PreparingRebalance")
			equal(t, "the leader", old.join().LeaderID, old.req.MemberID)
			old.expectCommitted(tp, 7)
		}),
	rule("ConsumerGroupHeartbeat/custom-assignor",
		"a classic group whose assignments hold user data is not converted", func(t *trial) {
			old := t.newConsumerGroup().newMember("topic").settle()
			t.code("ConsumerGroupHeartbeat", old.newConsumer("topic").send(), kerr.GroupIDNotFound)
			t.code("the classic member's Heartbeat", old.heartbeat(), nil)
		}),
	rule("JoinGroup/consumer-group", "only consumers may join a consumer group, until it is empty", func(t *trial) {
		c := t.newConsumerGroup().newConsumer("topic").await(0)
		m := c.newMember("topic")
		m.req.ProtocolType, m.req.MemberID = "connect", "worker"
		t.code("JoinGroup", call(m.own, m.req).ErrorCode, kerr.InconsistentGroupProtocol)
		c.req.MemberEpoch = -1
		c.beat()
		m.req.MemberID = ""
		equal(t, "the generation", m.join().Generation, 1)
		equal(t, "the protocol type", m.describe().ProtocolType, "connect")
	}),
}
