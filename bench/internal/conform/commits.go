package conform

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	commitNote  = "a note"
	commitEpoch = 0
)

// commitRequest is from outside the group, as from a consumer that assigns its own partitions.
func (g *group) commitRequest(tp *topic, offset int64) *kmsg.OffsetCommitRequest {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = g.name
	req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: tp.name, TopicID: tp.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{
		Offset: offset, Timestamp: -1, LeaderEpoch: commitEpoch, Metadata: new(commitNote),
	}}}}
	return req
}

func (g *group) send(req *kmsg.OffsetCommitRequest) int16 {
	return one(g.t, "partitions", one(g.t, "topics", call(g.conn(), req).Topics).Partitions).ErrorCode
}

func (g *group) commit(tp *topic, offset int64) int16 { return g.send(g.commitRequest(tp, offset)) }

func (m *member) commitAsMember(tp *topic, offset int64) int16 {
	req := m.commitRequest(tp, offset)
	req.Generation, req.MemberID = m.generation, m.req.MemberID
	return m.send(req)
}

// committed asks for partition 0 of a topic, or with nil for all that the group has, and requires one answer.
func (g *group) committed(tp *topic) kmsg.OffsetFetchResponseTopicPartition {
	t, req := g.t, &kmsg.OffsetFetchRequest{Group: g.name, Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.name, MemberEpoch: -1}}}
	if tp != nil {
		req.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: tp.name, Partitions: []int32{0}}}
		req.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: tp.name, TopicID: tp.id, Partitions: []int32{0}}}
	}
	resp := call(g.conn(), req)
	if resp.Version < 8 {
		t.code("OffsetFetch as a whole", resp.ErrorCode, nil)
		return one(t, "partitions", one(t, "topics", resp.Topics).Partitions)
	}
	answer := one(t, "groups", resp.Groups)
	t.code("OffsetFetch as a whole", answer.ErrorCode, nil)
	return kmsg.OffsetFetchResponseTopicPartition(one(t, "partitions", one(t, "topics", answer.Topics).Partitions))
}

func (g *group) expectCommitted(tp *topic, want int64) {
	answer := g.committed(tp)
	g.t.code("OffsetFetch", answer.ErrorCode, nil)
	equal(g.t, "the committed offset", answer.Offset, want)
}

// deleteOffset returns the group's error, or else the partition's.
func (g *group) deleteOffset(tp *topic) int16 {
	resp := call(g.conn(), &kmsg.OffsetDeleteRequest{Group: g.name, Topics: []kmsg.OffsetDeleteRequestTopic{{
		Topic: tp.name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}},
	}}})
	if resp.ErrorCode != 0 {
		return resp.ErrorCode
	}
	return one(g.t, "partitions", one(g.t, "topics", resp.Topics).Partitions).ErrorCode
}

func useCommits(t *trial) {
	g, tp := t.newGroup(), t.newTopic()
	g.expectCommitted(tp, -1)
	t.code("OffsetCommit", g.commit(tp, 42), nil)
	g.expectCommitted(tp, 42)
	answer := g.committed(tp)
	equal(t, "the commit's metadata", text(answer.Metadata), commitNote)
	if t.version(kmsg.OffsetCommit) >= 6 && t.version(kmsg.OffsetFetch) >= 5 {
		equal(t, "the commit's leader epoch", answer.LeaderEpoch, commitEpoch)
	}
}

func useOffsetDelete(t *trial) {
	g, tp := t.newGroup(), t.newTopic()
	t.code("OffsetDelete in an unknown group", g.deleteOffset(tp), kerr.GroupIDNotFound)
	t.code("OffsetCommit", g.commit(tp, 42), nil)
	t.code("OffsetDelete", g.deleteOffset(tp), nil)
	g.expectCommitted(tp, -1)
}

var commitRules = []Case{
	rule("OffsetCommit/member", "a member's commit may go backwards, and outlasts the member", func(t *trial) {
		tp, m := t.newTopic(), t.loneMember()
		t.code("the first OffsetCommit", m.commitAsMember(tp, 42), nil)
		t.code("the second", m.commitAsMember(tp, 7), nil)
		t.code("LeaveGroup", m.leave(m.req.MemberID, nil), nil)
		m.expectCommitted(tp, 7)
	}),
	rule("OffsetCommit/wrong-generation", "a wrong generation gets ILLEGAL_GENERATION, and an unknown member UNKNOWN_MEMBER_ID", func(t *trial) {
		tp, m := t.newTopic(), t.loneMember()
		m.expectFencing("OffsetCommit", func() int16 { return m.commitAsMember(tp, 42) })
		m.expectCommitted(tp, -1)
	}),
	rule("OffsetCommit/outsider", "a commit from outside a group that has members gets UNKNOWN_MEMBER_ID", func(t *trial) {
		t.code("OffsetCommit", t.loneMember().commit(t.newTopic(), 42), kerr.UnknownMemberID)
	}),
	rule("OffsetCommit/during-rebalance", "a commit is accepted while members join, and gets REBALANCE_IN_PROGRESS while they sync", func(t *trial) {
		tp, m := t.newTopic(), t.loneMember()
		m.newMember().startJoin()
		m.awaitRebalance()
		t.code("a commit before the join", m.commitAsMember(tp, 42), nil)
		m.join()
		t.code("a commit before the sync", m.commitAsMember(tp, 43), kerr.RebalanceInProgress)
	}),
	rule("OffsetCommit/unknown-topic", "an unknown topic gets UNKNOWN_TOPIC_OR_PARTITION", func(t *trial) {
		t.byName(kmsg.OffsetCommit, 9)
		t.code("OffsetCommit", t.newGroup().commit(t.absentTopic(), 42), kerr.UnknownTopicOrPartition)
	}),
	rule("OffsetCommit/unknown-id", "an unknown topic id gets UNKNOWN_TOPIC_ID", func(t *trial) {
		t.need(kmsg.OffsetCommit, 10)
		t.code("OffsetCommit", t.newGroup().commit(t.absentTopic(), 42), kerr.UnknownTopicID)
	}),
	rule("OffsetCommit/large-metadata", "30,000 bytes of metadata get OFFSET_METADATA_TOO_LARGE", func(t *trial) {
		g := t.newGroup()
		req := g.commitRequest(t.newTopic(), 42)
		req.Topics[0].Partitions[0].Metadata = new(strings.Repeat("m", 30_000))
		t.code("OffsetCommit", g.send(req), kerr.OffsetMetadataTooLarge)
	}),
	rule("OffsetFetch/all-topics", "a null list gets all of the group's offsets, and no other group's", func(t *trial) {
		t.need(kmsg.OffsetFetch, 2)
		g, other, tp := t.newGroup(), t.newGroup(), t.newTopic()
		t.code("OffsetCommit", g.commit(tp, 42), nil)
		t.code("the other group's", other.commit(tp, 7), nil)
		g.expectCommitted(nil, 42)
	}),
	rule("OffsetFetch/deleted-topic", "a topic's offsets go when it is deleted", func(t *trial) {
		t.byName(kmsg.OffsetFetch, 9)
		g, tp := t.newGroup(), t.newTopic()
		t.code("OffsetCommit", g.commit(tp, 42), nil)
		t.code("DeleteTopics", t.deleteTopic(tp.name).ErrorCode, nil)
		t.eventually("the offset to go", func() bool { return g.committed(tp).Offset == -1 })
	}),
	rule("OffsetDelete/subscribed", "a topic that a member subscribes to gets GROUP_SUBSCRIBED_TO_TOPIC", func(t *trial) {
		tp := t.newTopic()
		m := t.loneMember(tp.name)
		t.code("OffsetCommit", m.commitAsMember(tp, 42), nil)
		t.code("OffsetDelete", m.deleteOffset(tp), kerr.GroupSubscribedToTopic)
	}),
}
