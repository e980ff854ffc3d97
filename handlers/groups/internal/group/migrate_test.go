package group

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (w *world) cooperator() *cooperator {
	return &cooperator{
		world: w, topics: []string{"orders"}, owns: partitions{}, assigned: partitions{},
		generation: -1, mustJoin: true,
	}
}

func (c *cooperator) settle() *cooperator {
	for range 8 {
		c.act(false)
	}
	return c
}

func (w *world) groupType() string { return w.List()[0].GroupType }

// mixed is a stable consumer group that has a member of each protocol.
func (w *world) mixed() (*cooperator, *beater) {
	old, b := w.cooperator().settle(), w.beater("b", "orders").send()
	old.settle()
	w.converge(b)
	return old, b
}

func TestThePolicyDecidesWhichWayALiveGroupMayMove(t *testing.T) {
	w := newWorld(t, func(c *Config) { c.Upgrades = false })
	w.cooperator().settle()
	require.Equal(t, kerr.GroupIDNotFound, w.beater("b", "orders").try())
	w.pass(session)
	require.Len(t, w.beater("b", "orders").send().owns, 4, "an empty group may always move")

	w = newWorld(t, func(c *Config) { c.Downgrades = false })
	old, b := w.mixed()
	require.Nil(t, b.quit(-1))
	assert.Len(t, old.settle().owns, 4)
	assert.Equal(t, "consumer", w.groupType())

	w.Upgrades = false
	assert.Equal(t, kerr.InconsistentGroupProtocol.Code, w.consumer("cooperative").join().joined.ErrorCode)
}

func TestARefusedNewcomerLeavesAClassicGroupAlone(t *testing.T) {
	w := newWorld(t, func(c *Config) { c.Consumer.MaxMembers = 1 })
	w.cooperator().settle()
	before, stored := w.describe(), len(w.log)
	assert.Equal(t, kerr.GroupMaxSizeReached, w.beater("b", "orders").try())
	assert.Equal(t, before, w.describe())
	assert.Len(t, w.log, stored)
}

func TestAnUpgradeInARebalanceKnowsWhatMembersStillOwn(t *testing.T) {
	w := newWorld(t)
	old := w.cooperator().settle()
	old.mustJoin = true
	old.act(false)
	require.Equal(t, "CompletingRebalance", w.describe().State)
	assert.Empty(t, w.beater("b", "orders").send().owns)
}

func TestADowngradeStillRebalancesAfterAFailover(t *testing.T) {
	w := newWorld(t)
	old, b := w.mixed()
	require.Nil(t, b.quit(-1))
	w.failOver()
	assert.Equal(t, "classic", w.groupType())
	assert.Len(t, old.settle().owns, 4)
}

func TestADowngradeWaitsUntilItWouldFenceNobody(t *testing.T) {
	w := newWorld(t)
	behind, b := w.mixed()
	w.cooperator().settle()
	require.Nil(t, b.quit(-1))
	require.Equal(t, "consumer", w.groupType())
	for range 20 {
		behind.act(false)
		require.NotEmpty(t, behind.owns)
	}
}

func TestClassicMembersOfAConsumerGroupMustShareAProtocol(t *testing.T) {
	w := newWorld(t)
	w.mixed()
	assert.Equal(t, kerr.InconsistentGroupProtocol.Code, w.consumer("range").join().joined.ErrorCode)
	assert.Zero(t, w.consumer("range", "cooperative").join().joined.ErrorCode)
}

// The coordinator reads a classic member's subscription and assignment only when the group changes protocol.
func FuzzClassicMetadata(f *testing.F) {
	owned := []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: "orders", Partitions: []int32{0, 9, -1}}}
	subscription := kmsg.ConsumerMemberMetadata{Version: 3, Topics: []string{"orders"}, OwnedPartitions: owned}
	assignment := kmsg.ConsumerMemberAssignment{
		Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "orders", Partitions: []int32{1, 1}}},
	}
	f.Add(subscription.AppendTo(nil), assignment.AppendTo(nil))
	f.Add([]byte{0xff, 0xff}, []byte{0})
	f.Fuzz(func(t *testing.T, subscription, assignment []byte) {
		w := newWorld(t)
		old := w.consumer("range")
		old.Protocols[0].Metadata = subscription
		old.join()
		w.Sync(w.now, &kmsg.SyncGroupRequest{
			Group: "g", Generation: old.generation, MemberID: old.MemberID,
			GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: old.MemberID, MemberAssignment: assignment}},
		}, func(kmsg.SyncGroupResponse) {})
		upgraded := w.beater("b", "orders").try() == nil
		old.join()
		w.failOver()
		assert.Equal(t, upgraded, w.groupType() == "consumer")
		w.pass(time.Hour)
		w.failOver() // which checks that all memory is given back
	})
}
