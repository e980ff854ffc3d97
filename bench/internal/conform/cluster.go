package conform

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/records"
)

// otherBroker returns one that is not at addr.
func (t *trial) otherBroker(addr string) (id int32, otherAddr string) {
	for _, b := range t.latestMetadata().Brokers {
		if otherAddr = address(b.Host, b.Port); otherAddr != addr {
			return b.NodeID, otherAddr
		}
	}
	t.skip("needs two brokers")
	return 0, ""
}

// movedTopic is a filled topic as it was known before a move to another broker, and as it is after.
func (t *trial) movedTopic() (before, after *topic) {
	t.need(kmsg.AlterPartitionAssignments, 0)
	t.otherBroker(t.server.Addr)
	before = t.filledTopic()
	id, addr := t.otherBroker(before.leader)
	t.code("the move", before.reassign([]int32{id}), nil)
	t.eventually("the move to end", func() bool {
		p := one(t, "partitions", one(t, "topics", t.latestMetadata(before.name).Topics).Partitions)
		after = &topic{t: t, name: before.name, id: before.id, leader: addr, first: p}
		return p.Leader == id && slices.Equal(p.Replicas, []int32{id})
	})
	t.eventually("the new leader", func() bool {
		req := after.listOffsetsRequest(latest)
		req.Topics[0].Partitions[0].CurrentLeaderEpoch = after.epoch(0)
		return after.list(req).ErrorCode == 0
	})
	return before, after
}

var clusterRules = []Case{
	rule("Fetch/stale-epoch", "after a move, the new leader has the records, and the old leader epoch gets FENCED_LEADER_EPOCH", func(t *trial) {
		t.need(kmsg.Fetch, 9)
		before, after := t.movedTopic()
		req := after.fetchRequest(0)
		t.expectBatches(after.fetch(req), 0, 2)
		req.Topics[0].Partitions[0].CurrentLeaderEpoch = before.epoch(0)
		t.code("Fetch", after.fetch(req).ErrorCode, kerr.FencedLeaderEpoch)
	}),
	rule("Produce/not-leader", "a broker that does not lead the partition answers NOT_LEADER_OR_FOLLOWER", func(t *trial) {
		tp := t.newTopic()
		_, tp.leader = t.otherBroker(tp.leader)
		t.code("Produce", tp.produce(records.Encode(batchOf("a"))).ErrorCode, kerr.NotLeaderForPartition)
		t.code("ListOffsets", tp.listOffsets(latest).ErrorCode, kerr.NotLeaderForPartition)
	}),
	rule("JoinGroup/not-coordinator", "a broker that is not the group's coordinator answers NOT_COORDINATOR", func(t *trial) {
		m := t.newGroup().newMember()
		_, addr := t.otherBroker(m.coordinator)
		var code int16
		t.eventually("that broker to know of the offsets topic", func() bool {
			code = call(t.to(addr), m.req).ErrorCode
			return code != kerr.CoordinatorNotAvailable.Code
		})
		t.code("JoinGroup", code, kerr.NotCoordinator)
	}),
}
