package conform

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type heartbeatRequest = kmsg.ConsumerGroupHeartbeatRequest

var consumerGroupUses = map[kmsg.Key]func(*trial){
	kmsg.ConsumerGroupHeartbeat: func(t *trial) {
		c := t.newConsumerGroup().newConsumer(t.topicOf(2).name)
		if t.version(kmsg.ConsumerGroupHeartbeat) == 0 {
			c.req.MemberID = "" // for the server to choose
		}
		equal(t, "the partitions", c.await(2).partitions(), []int32{0, 1})
		t.check(c.req.MemberID != "" && c.req.MemberEpoch > 0 && c.interval > 0, "it has no id, epoch or interval")
		c.req.MemberEpoch = -1
		c.beat()
		equal(t, "the epoch after leaving", c.req.MemberEpoch, -1)
		equal(t, "the state", c.describeConsumers().State, "Empty")
	},
	kmsg.ConsumerGroupDescribe: func(t *trial) {
		tp := t.topicOf(1)
		c := t.newConsumerGroup().newConsumer(tp.name)
		c.req.RackID = new("rack")
		described := c.await(1).describeConsumers()
		equal(t, "the state and assignor",
			[]string{described.State, described.AssignorName}, []string{"Stable", "uniform"})
		m, epoch := one(t, "members", described.Members), c.req.MemberEpoch
		equal(t, "the epochs",
			[]int32{described.Epoch, described.AssignmentEpoch, m.MemberEpoch}, []int32{epoch, epoch, epoch})
		equal(t, "the member",
			[]string{m.MemberID, m.ClientID, text(m.RackID)}, []string{c.req.MemberID, "bench", "rack"})
		equal(t, "its topics and pattern", append(m.SubscribedTopics, text(m.SubscribedTopicRegex)),
			[]string{tp.name, ""})
		equal(t, "its assignment's topic", one(t, "topics", m.Assignment.TopicPartitions).Topic, tp.name)
		equal(t, "its target", m.TargetAssignment, m.Assignment)
		t.check(t.version(kmsg.ConsumerGroupDescribe) == 0 || m.MemberType == 1, "its type is %d", m.MemberType)
	},
}

var consumerGroupRules = []Case{
	heartbeatRefusal("no-group", "an empty group id", kerr.InvalidRequest, func(r *heartbeatRequest) { r.Group = "" }),
	heartbeatRefusal("no-member", "an empty member id", kerr.InvalidRequest,
		func(r *heartbeatRequest) { r.MemberID = "" }),
	heartbeatRefusal("no-subscription", "a join with no subscription", kerr.InvalidRequest,
		func(r *heartbeatRequest) { r.SubscribedTopicNames = nil }),
	heartbeatRefusal("null-partitions", "a join with null for its partitions", kerr.InvalidRequest,
		func(r *heartbeatRequest) { r.Topics = nil }),
	heartbeatRefusal("not-static", "epoch -2 with no instance id", kerr.InvalidRequest,
		func(r *heartbeatRequest) { r.MemberEpoch = -2 }),
	heartbeatRefusal("bad-assignor", "an unknown assignor", kerr.UnsupportedAssignor,
		func(r *heartbeatRequest) { r.ServerAssignor = new("other") }),
	heartbeatRefusal("bad-pattern", "a malformed pattern", kerr.InvalidRegularExpression,
		func(r *heartbeatRequest) { r.SubscribedTopicRegex = new("[") }),
	heartbeatRefusal("unknown-group", "an epoch in an unknown group", kerr.GroupIDNotFound,
		func(r *heartbeatRequest) { r.MemberEpoch = 1 }),
	rule("ConsumerGroupHeartbeat/hand-over",
		"a partition is given only once its last owner has given it up", func(t *trial) {
			tp := t.topicOf(2)
			first := t.newConsumerGroup().newConsumer(tp.name).await(2)
			epoch, second := first.req.MemberEpoch, first.newConsumer(tp.name)
			second.beat()
			first.awaitOffer(1)
			equal(t, "the epoch of a member that has yet to give up a partition", first.req.MemberEpoch, epoch)
			second.beat()
			equal(t, "the newcomer's partitions meanwhile", len(second.partitions()), 0)
			equal(t, "the state meanwhile", first.describeConsumers().State, "Reconciling")
			t.check(first.await(1).partitions()[0] != second.await(1).partitions()[0], "both have the same partition")
			equal(t, "the state", first.describeConsumers().State, "Stable")
		}),
	rule("ConsumerGroupHeartbeat/epochs",
		"the last epoch is accepted, as a reply may be lost, and others are fenced", func(t *trial) {
			_, first, second, oldEpoch := t.consumerPair()
			epoch := first.req.MemberEpoch
			first.req.MemberEpoch = oldEpoch
			first.beat()
			equal(t, "the epoch", first.req.MemberEpoch, epoch)
			first.req.MemberEpoch = epoch + 1
			t.code("a later epoch", first.send(), kerr.FencedMemberEpoch)
			first.req.MemberEpoch, first.req.Topics = oldEpoch, second.assigned
			t.code("the last epoch with another's partition", first.send(), kerr.FencedMemberEpoch)
			first.req.MemberID = "nobody"
			t.code("an unknown member", first.send(), kerr.UnknownMemberID)
		}),
	rule("ConsumerGroupHeartbeat/straggler",
		"a member that keeps a partition past its rebalance timeout is dropped", func(t *trial) {
			tp := t.topicOf(2)
			first := t.newConsumerGroup().newConsumer(tp.name)
			first.req.RebalanceTimeoutMillis = 500
			second := first.await(2).newConsumer(tp.name)
			second.beat()
			first.awaitOffer(1)
			second.await(2)
			t.code("its heartbeat", first.send(), kerr.UnknownMemberID)
		}),
	rule("ConsumerGroupHeartbeat/static",
		"an instance's next process gets its partitions, once the last has left", func(t *trial) {
			tp := t.topicOf(2)
			g := t.newConsumerGroup()
			old, next := g.newConsumer(tp.name), g.newConsumer(tp.name)
			old.req.InstanceID, next.req.InstanceID = new("instance"), new("instance")
			epoch := old.await(2).req.MemberEpoch
			t.code("a join while the instance runs", next.send(), kerr.UnreleasedInstanceID)
			old.req.MemberEpoch = -2
			old.beat()
			next.beat()
			equal(t, "the partitions and epoch", append(next.partitions(), next.req.MemberEpoch), []int32{0, 1, epoch})
			old.req.MemberEpoch = epoch
			t.code("the old process's heartbeat", old.send(), kerr.FencedInstanceID)
			t.need(kmsg.LeaveGroup, 3)
			t.code("LeaveGroup by its instance id", g.leave("", new("instance")), nil)
			equal(t, "the state", g.describeConsumers().State, "Empty")
		}),
	rule("ConsumerGroupHeartbeat/pattern", "a pattern matches whole names", func(t *trial) {
		t.need(kmsg.ConsumerGroupHeartbeat, 1)
		whole, part, c := t.topicOf(2), t.topicOf(1), t.newConsumerGroup().newConsumer()
		c.req.SubscribedTopicRegex = new("(" + whole.name + ")+|" + part.name[1:])
		equal(t, "the topic's id", one(t, "topics", c.await(2).assigned).TopicID, whole.id)
	}),
	rule("ConsumerGroupHeartbeat/topics-change",
		"a topic that is made, grown or deleted changes the assignment", func(t *trial) {
			wanted := t.wantedTopic(1)
			c := t.newConsumerGroup().newConsumer(wanted.Topic).await(0)
			t.code("CreateTopics", t.createTopic(wanted).ErrorCode, nil)
			c.await(1)
			t.code("CreatePartitions", t.awaitTopic(wanted.Topic, 1).grow(2), nil)
			c.await(2)
			t.code("DeleteTopics", t.deleteTopic(wanted.Topic).ErrorCode, nil)
			c.await(0)
		}),
	rule("OffsetCommit/member-epoch",
		"an older epoch is good only for a partition that the member has held since", func(t *trial) {
			tp, first, second, oldEpoch := t.consumerPair()
			kept, given := first.partitions()[0], second.partitions()[0]
			t.code("the current epoch", first.commitAt(tp, kept, first.req.MemberEpoch), nil)
			t.code("a later epoch", first.commitAt(tp, kept, first.req.MemberEpoch+1), kerr.StaleMemberEpoch)
			t.code("an older epoch, for a partition kept", first.commitAt(tp, kept, oldEpoch), nil)
			t.code("an older epoch, for a partition given up", first.commitAt(tp, given, oldEpoch), kerr.StaleMemberEpoch)
			t.code("an epoch before the partition was given", second.commitAt(tp, given, oldEpoch), kerr.StaleMemberEpoch)
			t.code("no member", first.commit(tp, 1), kerr.UnknownMemberID)
		}),
	rule("OffsetFetch/member-epoch", "a member must give its current epoch, and a tool none", func(t *trial) {
		t.need(kmsg.OffsetFetch, 9)
		c := t.newConsumerGroup().newConsumer(t.topicOf(1).name).await(1)
		fetch := func(id *string, epoch int32) int16 {
			asked := []kmsg.OffsetFetchRequestGroup{{Group: c.name, MemberID: id, MemberEpoch: epoch}}
			return one(t, "groups", call(c.conn(), &kmsg.OffsetFetchRequest{Groups: asked}).Groups).ErrorCode
		}
		t.code("the current epoch", fetch(&c.req.MemberID, c.req.MemberEpoch), nil)
		t.code("another epoch", fetch(&c.req.MemberID, c.req.MemberEpoch+1), kerr.StaleMemberEpoch)
		t.code("an unknown member", fetch(new("nobody"), c.req.MemberEpoch), kerr.UnknownMemberID)
		t.code("no member", fetch(nil, -1), nil)
	}),
	rule("ListGroups/consumer-group",
		"a consumer group has its own type, and is not described as a classic one", func(t *trial) {
			t.need(kmsg.ListGroups, 5)
			t.need(kmsg.DescribeGroups, 6)
			c := t.newConsumerGroup().newConsumer(t.topicOf(1).name).await(1)
			g := one(t, "groups of that name", c.list("stable"))
			equal(t, "the group",
				[]string{g.GroupType, g.ProtocolType, g.GroupState}, []string{"consumer", protocolType, "Stable"})
			t.code("DescribeGroups", c.describe().ErrorCode, kerr.GroupIDNotFound)
		}),
	rule("DeleteGroups/consumer-group", "a consumer group keeps its offsets while it has members", func(t *trial) {
		tp := t.topicOf(1)
		c := t.newConsumerGroup().newConsumer(tp.name).await(1)
		t.code("OffsetCommit", c.commitAt(tp, 0, c.req.MemberEpoch), nil)
		t.code("DeleteGroups", c.delete(), kerr.NonEmptyGroup)
		t.code("OffsetDelete", c.deleteOffset(tp), kerr.GroupSubscribedToTopic)
		c.req.MemberEpoch = -1
		c.beat()
		t.code("DeleteGroups once it is empty", c.delete(), nil)
		t.code("ConsumerGroupDescribe", c.describeConsumers().ErrorCode, kerr.GroupIDNotFound)
	}),
}
