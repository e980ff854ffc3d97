package group

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/journal"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/protocol/records"
)

func commitOf(offset int64) (*kmsg.OffsetCommitRequest, []kmsg.OffsetCommitResponseTopic) {
	req := &kmsg.OffsetCommitRequest{Version: 9, Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: "orders", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset}}},
	}}
	return req, []kmsg.OffsetCommitResponseTopic{{Partitions: make([]kmsg.OffsetCommitResponseTopicPartition, 1)}}
}

func (w *world) pend(producerID int64, epoch int16, offset int64) *kerr.Error {
	req, answers := commitOf(offset)
	return w.CommitInTransaction(w.now, producerID, epoch, w.Marks(producerID), req, answers)
}

func commitMarker(producerID int64, epoch int16, version int8) recordapi.Marker {
	return recordapi.Marker{
		Marker:             records.Marker{ProducerID: producerID, ProducerEpoch: epoch, Commit: true, CoordinatorEpoch: 5},
		TransactionVersion: version,
	}
}

// compactAndFailOver keeps only each key's last record, and no tombstone.
func (w *world) compactAndFailOver() {
	var kept []journal.Record
	seen := map[string]bool{}
	for _, r := range slices.Backward(w.log) {
		if !seen[string(r.Key)] && r.Value != nil {
			kept = append(kept, r)
		}
		seen[string(r.Key)] = true
	}
	slices.Reverse(kept)
	w.log = kept
	w.failOver()
}

func (w *world) isStable() bool {
	answers := w.Fetch("g", []kmsg.OffsetFetchRequestGroupTopic{{Topic: "orders", Partitions: []int32{0}}})
	w.RefuseUnstable("g", answers)
	return answers[0].Partitions[0].ErrorCode == 0
}

// Each request has a higher offset than the last, so the one that wins is the highest to be committed.
func TestTheLatestRequestThatCommitsWinsThroughCompaction(t *testing.T) {
	for seed := range uint64(100) {
		w, rng := newWorld(t), rand.New(rand.NewPCG(seed, 0))
		want, open, epochs := int64(-1), map[int64]int64{}, map[int64]int16{}
		for offset := range int64(100) {
			switch id, roll := rng.Int64N(3), rng.IntN(10); {
			case roll < 4:
				require.Nil(t, w.pend(id, epochs[id], offset))
				open[id] = offset
			case roll < 7:
				epochs[id]++
				marker := commitMarker(id, epochs[id], firstWithNewEpoch)
				marker.Commit = roll > 4
				require.Nil(t, w.Mark(w.now, marker))
				if pending, exists := open[id]; exists && marker.Commit {
					want = max(want, pending)
				}
				delete(open, id)
			case roll < 8:
				req, answers := commitOf(offset)
				require.Nil(t, w.Commit(w.now, req, answers))
				want = offset
			case roll < 9:
				w.failOver()
			default:
				w.compactAndFailOver()
			}
			require.Equal(t, want, w.committed("orders"), "seed %d, step %d", seed, offset)
			require.Equal(t, len(open) == 0, w.isStable(), "seed %d, step %d", seed, offset)
		}
	}
}

func TestALateCommitCannotLeaveAnOffsetPending(t *testing.T) {
	w := newWorld(t)
	marks := w.Marks(7)
	require.Nil(t, w.Mark(w.now, commitMarker(7, 0, 0)))
	req, answers := commitOf(1)
	assert.Equal(t, kerr.ConcurrentTransactions, w.CommitInTransaction(w.now, 7, 0, marks, req, answers))

	require.Nil(t, w.Mark(w.now, commitMarker(7, 1, firstWithNewEpoch)))
	w.compactAndFailOver()
	assert.Equal(t, kerr.InvalidProducerEpoch, w.pend(7, 0, 1))
	assert.True(t, w.isStable())
}

func TestALateMarkerCannotEndTheNextTransaction(t *testing.T) {
	w := newWorld(t)
	repeated, deposed := commitMarker(7, 1, firstWithNewEpoch), commitMarker(7, 1, 0)
	deposed.CoordinatorEpoch--
	require.Nil(t, w.Mark(w.now, repeated))
	require.Nil(t, w.pend(7, 1, 9))
	w.compactAndFailOver()
	assert.Nil(t, w.Mark(w.now, repeated))
	assert.Equal(t, kerr.TransactionCoordinatorFenced, w.Mark(w.now, deposed))
	assert.Equal(t, kerr.InvalidProducerEpoch, w.Mark(w.now, commitMarker(7, 0, 0)))
	assert.EqualValues(t, -1, w.committed("orders"))
	assert.False(t, w.isStable())
}

func TestPendingOffsetsOutlastRetentionAndThenNothingIsLeft(t *testing.T) {
	w := newWorld(t)
	require.Nil(t, w.pend(7, 0, 9))
	w.pass(3 * retention)
	require.Len(t, w.List(), 1)
	require.False(t, w.isStable())
	require.Nil(t, w.Mark(w.now, commitMarker(7, 0, 0)))
	require.EqualValues(t, 9, w.committed("orders"))
	w.pass(producerRetention + time.Hour)
	assert.Zero(t, w.Budget.used.Load())
	w.compactAndFailOver()
	assert.Empty(t, w.log)
}

func TestTransactionalOffsetsWaitForTheLevelAndKeepToTheBudget(t *testing.T) {
	w := newWorld(t, func(c *Config) { c.Level, c.Budget.MaxBytes = func() int { return 1 }, groupCost })
	assert.Equal(t, kerr.UnsupportedForMessageFormat, w.Mark(w.now, commitMarker(7, 0, 0)))
	assert.Equal(t, kerr.InvalidCommitOffsetSize, w.pend(7, 0, 9))
	assert.Empty(t, w.log)
}

func TestAConsumerGroupFencesTransactionalCommits(t *testing.T) {
	w := newWorld(t)
	member := w.beater("a", "orders").send()
	as := func(id string, epoch int32) *kerr.Error {
		req, answers := commitOf(1)
		req.MemberID, req.Generation = id, epoch
		return w.CommitInTransaction(w.now, 7, 0, 0, req, answers)
	}
	epoch := member.request().MemberEpoch
	assert.Equal(t, kerr.UnknownMemberID, as("stranger", epoch))
	assert.Equal(t, kerr.StaleMemberEpoch, as("a", epoch+1))
	assert.True(t, w.isStable())
	assert.Nil(t, as("a", epoch))
	assert.Nil(t, as("", -1))
}

func TestAnOffsetThatMissedItsMarkerIsNotCommittedWithALaterTransaction(t *testing.T) {
	for _, marker := range []recordapi.Marker{commitMarker(7, 1, 0), commitMarker(7, 2, firstWithNewEpoch)} {
		w := newWorld(t)
		require.Nil(t, w.pend(7, 0, 9))
		require.Nil(t, w.Mark(w.now, marker))
		assert.EqualValues(t, -1, w.committed("orders"))
		assert.True(t, w.isStable())
	}
}

func TestAPendingOffsetKeepsItsGroupWhenTheClassicRecordGoes(t *testing.T) {
	w := newWorld(t)
	require.Nil(t, w.pend(7, 0, 9))
	w.log = append(w.log, journal.Record{Key: groupKey("g")})
	w.failOver()
	assert.Len(t, w.List(), 1)
}

func TestAnAbortByHandCannotShutTheCoordinatorOut(t *testing.T) {
	numbered := commitMarker(7, 0, 0)
	numbered.Serial = 1
	for _, marker := range []recordapi.Marker{numbered, commitMarker(7, 1, firstWithNewEpoch)} {
		w := newWorld(t)
		require.Nil(t, w.Mark(w.now, recordapi.Marker{Marker: records.Marker{ProducerID: 7, CoordinatorEpoch: 1000}}))
		require.Nil(t, w.pend(7, 0, 9))
		require.Nil(t, w.Mark(w.now, marker))
		assert.EqualValues(t, 9, w.committed("orders"))
	}
}

func TestProducersThatHaveGoneMakeRoomForGroups(t *testing.T) {
	for count, remembered := range map[int64]int{50: 50, 200: 0} {
		w := newWorld(t, func(c *Config) { c.Budget.MaxBytes = 100 * producerCost })
		for id := range count {
			require.Nil(t, w.Mark(w.now, commitMarker(id, 1, firstWithNewEpoch)))
		}
		w.pass(2 * time.Hour)
		assert.Len(t, w.producers, remembered)
		assert.Nil(t, w.pend(count, 0, 9))
	}
}
