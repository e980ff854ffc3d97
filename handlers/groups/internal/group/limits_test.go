package group

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/journal"
)

func TestEveryNameInAJoinCountsAgainstTheBudget(t *testing.T) {
	long := strings.Repeat("x", maxNameBytes)
	for name, edit := range map[string]func(*classicClient, *Client){
		"a member's new client id": func(_ *classicClient, client *Client) { client.ID = long },
		"an instance id":           func(c *classicClient, _ *Client) { c.MemberID, c.InstanceID = "", &long },
		"a protocol type": func(c *classicClient, _ *Client) {
			c.MemberID, c.Group, c.ProtocolType = "", "other", long
		},
	} {
		w, client := newWorld(t), Client{ID: "client"}
		c := w.consumer("range")
		w.stabilize(c)
		w.Budget.MaxBytes = w.Budget.used.Load() + 4096
		edit(c, &client)
		var code int16
		w.Join(w.now, client, &c.JoinGroupRequest, func(resp kmsg.JoinGroupResponse) { code = resp.ErrorCode })
		assert.Equal(t, kerr.GroupMaxSizeReached.Code, code, name)
		assert.LessOrEqual(t, w.Budget.used.Load(), w.Budget.MaxBytes, name)
	}
}

func commitAll(w *world, topics ...kmsg.OffsetCommitRequestTopic) *kerr.Error {
	answers := make([]kmsg.OffsetCommitResponseTopic, len(topics))
	for i, t := range topics {
		answers[i].Partitions = make([]kmsg.OffsetCommitResponseTopicPartition, len(t.Partitions))
	}
	return w.Commit(w.now, &kmsg.OffsetCommitRequest{Group: "g", Generation: -1, Topics: topics}, answers)
}

func TestARepeatedPartitionFreesItsMemoryOnlyOnce(t *testing.T) {
	w := newWorld(t)
	require.Nil(t, w.consumer().commit("orders", 1, strings.Repeat("m", 16)))
	w.Budget.MaxBytes = w.Budget.used.Load()
	assert.Equal(t, kerr.InvalidCommitOffsetSize, commitAll(w,
		kmsg.OffsetCommitRequestTopic{Topic: "orders", Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 100)},
		kmsg.OffsetCommitRequestTopic{Topic: "audit", Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)}))
}

func TestALargeGroupIsDeletedInBatchesThatFitTheSmallestSegment(t *testing.T) {
	w := newWorld(t)
	g := w.groupOrNew("g", w.now)
	for i := range int32(5000) {
		w.setOffset(g, topicPartition{strings.Repeat("t", 249), i}, offset{})
	}
	w.store = func(records []journal.Record) *kerr.Error {
		const recordOverhead = 16
		size := 0
		for _, r := range records {
			size += recordOverhead + len(r.Key) + len(r.Value)
		}
		if size > 1<<20 {
			return kerr.InvalidCommitOffsetSize
		}
		return nil
	}
	assert.Nil(t, w.Delete("g"))
}

func TestAbsentStaticMembersCostNoTicks(t *testing.T) {
	w := newWorld(t)
	static, other := w.static("s", 9), w.consumer("range")
	static.RebalanceTimeoutMillis = 1
	w.stabilize(static, other)
	other.leave()
	w.pass(time.Second)
	assert.Equal(t, session-time.Second, w.NextTick().Sub(w.now))

	require.Zero(t, static.join().joined.ErrorCode)
	assert.Equal(t, static.MemberID, string(static.sync().synced.MemberAssignment))
}

func TestAnInstanceIDIsFreeOnceItsMemberHasLeft(t *testing.T) {
	w := newWorld(t)
	w.stabilize(w.static("s", 9))
	w.failOver()
	leavers := []kmsg.LeaveGroupRequestMember{{InstanceID: new("s")}}
	assert.Zero(t, w.Leave(w.now, "g", leavers)[0].ErrorCode)
	assert.Equal(t, kerr.UnknownMemberID.Code, w.Leave(w.now, "g", leavers)[0].ErrorCode)
	w.stabilize(w.static("s", 9))
}

func BenchmarkLeaveOfStrangersFromALargeGroup(b *testing.B) {
	w := newWorld(b)
	g := w.groupOrNew("g", w.now)
	for range 5000 {
		g.add(&member{id: w.NewID(), instanceID: new(w.NewID())})
	}
	leavers := make([]kmsg.LeaveGroupRequestMember, 20_000)
	for i := range leavers {
		leavers[i].InstanceID = new("none")
	}
	for b.Loop() {
		w.Leave(w.now, "g", leavers)
	}
}
