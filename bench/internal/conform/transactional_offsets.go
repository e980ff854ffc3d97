package conform

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func useTransactionalOffsets(t *trial) {
	g, x := t.newGroup(), t.newTransactor()
	x.commitOffset(g, 5)
	g.expectCommitted(x.topic, -1)
	x.complete(true)
	g.expectCommitted(x.topic, 5)
}

func (g *group) expectStable(tp *topic, want int64, refusal *kerr.Error) {
	g.t.need(kmsg.OffsetFetch, 8)
	resp := call(g.conn(), &kmsg.OffsetFetchRequest{RequireStable: true, Groups: []kmsg.OffsetFetchRequestGroup{{
		Group: g.name, MemberEpoch: -1,
		Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: tp.name, TopicID: tp.id, Partitions: []int32{0}}},
	}}})
	answer := one(g.t, "partitions", one(g.t, "topics", one(g.t, "groups", resp.Groups).Topics).Partitions)
	g.t.code("OffsetFetch for stable offsets", answer.ErrorCode, refusal)
	equal(g.t, "the stable offset", answer.Offset, want)
}

var transactionalOffsetRules = []Case{
	rule("TxnOffsetCommit/pending", "an offset is unstable until its transaction ends, and an abort drops it", func(t *trial) {
		g, x := t.newGroup(), t.newTransactor()
		t.code("OffsetCommit", g.commit(x.topic, 3), nil)
		x.commitOffset(g, 5)
		g.expectCommitted(x.topic, 3)
		g.expectStable(x.topic, -1, kerr.UnstableOffsetCommit)
		x.complete(false)
		g.expectStable(x.topic, 3, nil)
	}),
	rule("TxnOffsetCommit/later-wins", "of two commits the later request wins, whenever their transactions end", func(t *trial) {
		g, x, y := t.newGroup(), t.newTransactor(), t.newTransactor()
		x.commitOffset(g, 5)
		t.code("OffsetCommit", g.commit(x.topic, 6), nil)
		g.expectStable(x.topic, -1, kerr.UnstableOffsetCommit)
		x.complete(true)
		g.expectStable(x.topic, 6, nil)

		y.topic = x.topic
		for i, ending := range [][]*transactor{{x, y}, {y, x}} {
			x.commitOffset(g, 7)
			y.commitOffset(g, int64(8+i))
			ending[0].complete(true)
			ending[1].complete(true)
			g.expectStable(x.topic, int64(8+i), nil)
		}
	}),
	rule("TxnOffsetCommit/deleted", "an offset that is deleted while it is pending does not come back", func(t *trial) {
		g, x := t.newGroup(), t.newTransactor()
		x.commitOffset(g, 5)
		t.code("OffsetDelete", g.deleteOffset(x.topic), nil)
		x.complete(true)
		g.expectStable(x.topic, -1, nil)
	}),
	rule("TxnOffsetCommit/not-added", "in the older protocol, a group that is not in the transaction is refused", func(t *trial) {
		g, x := t.newGroup(), t.olderTransactor()
		t.use(kmsg.TxnOffsetCommit, lastOlderTxnCommit)
		t.code("TxnOffsetCommit", x.sendOffset(g, 5, nil), kerr.TransactionAbortable)
		x.commitOffset(g, 6)
		x.complete(true)
		t.use(kmsg.TxnOffsetCommit, lastOlderTxnCommit-1)
		t.code("a late TxnOffsetCommit", x.sendOffset(g, 7, nil), kerr.InvalidTxnState)
		g.expectStable(x.topic, 6, nil)
	}),
	rule("TxnOffsetCommit/fenced-producer", "a fenced producer gets INVALID_PRODUCER_EPOCH, and its offsets are dropped", func(t *trial) {
		g, x := t.newGroup(), t.newTransactor()
		x.commitOffset(g, 5)
		old := *x
		x.takeOver()
		t.code("TxnOffsetCommit", old.sendOffset(g, 6, nil), kerr.InvalidProducerEpoch)
		g.expectStable(x.topic, -1, nil)
	}),
	rule("TxnOffsetCommit/fenced-member", "a commit that names a member needs its id and its generation (KIP-447)", func(t *trial) {
		t.need(kmsg.TxnOffsetCommit, lastOlderTxnCommit+1)
		m, x := t.loneMember(), t.newTransactor()
		as := func(id string, generation int32) int16 {
			return x.sendOffset(m.group, 5, func(r *kmsg.TxnOffsetCommitRequest) { r.MemberID, r.Generation = id, generation })
		}
		t.code("another member", as("stranger", m.generation), kerr.UnknownMemberID)
		t.code("another generation", as(m.req.MemberID, m.generation+1), kerr.IllegalGeneration)
		t.code("the member", as(m.req.MemberID, m.generation), nil)
		t.code("no member", as("", -1), nil)
	}),
	rule("TxnOffsetCommit/unknown", "a missing group, partition or topic is refused in the way of each version", func(t *trial) {
		t.need(kmsg.TxnOffsetCommit, 6)
		g, x := t.newGroup(), t.newTransactor()
		type request = kmsg.TxnOffsetCommitRequest
		asMember := func(r *request) { r.MemberID, r.Generation = "member", 1 }
		t.code("a missing group", x.sendOffset(g, 5, asMember), kerr.GroupIDNotFound)
		t.code("a missing topic", x.sendOffset(g, 5, func(r *request) { r.Topics[0].TopicID[15]++ }), kerr.UnknownTopicID)
		t.code("a missing partition", x.sendOffset(g, 5, func(r *request) { r.Topics[0].Partitions[0].Partition = 9 }),
			kerr.UnknownTopicOrPartition)
		t.use(kmsg.TxnOffsetCommit, 5)
		t.code("a missing group in v5", x.sendOffset(g, 5, asMember), kerr.IllegalGeneration)
	}),
}
