package group

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/seeded"
)

func TestMain(m *testing.M) { seeded.Main(m) }

func TestASecondMemberCausesARebalanceAndWaitsForTheLeadersAssignment(t *testing.T) {
	w := newWorld(t)
	a, b := w.consumer("range"), w.consumer("range")
	w.stabilize(a)
	require.Nil(t, b.join().joined)
	assert.Equal(t, kerr.RebalanceInProgress, a.heartbeat())
	assert.Nil(t, a.commit("orders", 7, ""), "a member may commit before it gives up its partitions")

	assert.Len(t, a.join().joined.Members, 2)
	assert.Empty(t, b.joined.Members)
	assert.Equal(t, a.MemberID, b.joined.LeaderID)
	assert.Nil(t, a.heartbeat())
	assert.Equal(t, kerr.RebalanceInProgress, a.commit("orders", 8, ""))
	require.Nil(t, b.sync().synced)
	a.sync()
	assert.Equal(t, b.MemberID, string(b.synced.MemberAssignment))

	assert.Equal(t, a.generation, b.join().generation, "an unchanged follower causes no rebalance")
	assert.Nil(t, a.heartbeat())
	b.generation--
	assert.Equal(t, kerr.IllegalGeneration, b.heartbeat())
	assert.Zero(t, b.leave())
	assert.Equal(t, kerr.UnknownMemberID, b.heartbeat())
	assert.Equal(t, kerr.RebalanceInProgress, a.heartbeat())
}

func TestAnEmptyGroupWaitsWhileNewcomersArrive(t *testing.T) {
	w := newWorld(t, func(c *Config) { c.InitialDelay = 3 * time.Second })
	a := w.consumer("range").join()
	w.pass(2 * time.Second)
	w.consumer("range").join()
	w.pass(3*time.Second - 1)
	require.Nil(t, a.joined)
	w.pass(1)
	assert.Len(t, a.joined.Members, 2)
	assert.EqualValues(t, 1, a.generation)
}

func TestAnInvitedMemberHoldsUpARebalanceForOneSession(t *testing.T) {
	w := newWorld(t)
	a, b := w.consumer("range"), w.consumer("range")
	a.Version, b.Version = 4, 4
	assert.Equal(t, kerr.MemberIDRequired.Code, a.join().joined.ErrorCode)
	assert.Equal(t, kerr.MemberIDRequired.Code, b.join().joined.ErrorCode)
	require.Nil(t, a.join().joined)
	w.pass(session)
	assert.Len(t, a.joined.Members, 1)
	assert.Equal(t, kerr.UnknownMemberID.Code, b.join().joined.ErrorCode)
}

func TestMembersVoteAmongCommonProtocols(t *testing.T) {
	w := newWorld(t)
	a := w.consumer("own", "range", "sticky")
	w.stabilize(a, w.consumer("sticky", "range"), w.consumer("other", "sticky", "range"))
	assert.Equal(t, "sticky", *a.joined.Protocol)
	assert.Equal(t, kerr.InconsistentGroupProtocol.Code, w.consumer("own").join().joined.ErrorCode)
}

func TestAJoinsProtocolIsJudgedBeforeItsMemberID(t *testing.T) {
	w := newWorld(t)
	w.stabilize(w.consumer("range"))
	for protocol, want := range map[string]*kerr.Error{"range": kerr.UnknownMemberID, "own": kerr.InconsistentGroupProtocol} {
		stranger := w.consumer(protocol)
		stranger.MemberID = "stranger"
		assert.Equal(t, want.Code, stranger.join().joined.ErrorCode, protocol)
	}
}

func TestEachKindOfAbsenteeIsEvicted(t *testing.T) {
	w := newWorld(t)
	a, b := w.consumer("range"), w.consumer("range")
	w.stabilize(a, b)
	w.beat(session-1, a)
	assert.Len(t, w.describe().Members, 2)
	w.pass(1)
	assert.Len(t, w.describe().Members, 1, "silent for a session")

	c := w.consumer("range").join()
	w.beat(rebalanceTimeout, a)
	assert.Equal(t, c.MemberID, c.joined.LeaderID, "alive, but never joined; the parked one did not expire")
	assert.Equal(t, kerr.UnknownMemberID, a.heartbeat())

	w.beat(rebalanceTimeout, c)
	assert.Equal(t, "Empty", w.describe().State, "alive, but never synced")
}

func TestAStaticMemberRestartsWithoutARebalance(t *testing.T) {
	for _, version := range []int16{5, 9} {
		w := newWorld(t)
		old, other := w.static("one", version), w.static("two", version)
		w.stabilize(old, other)
		restarted := w.static("one", version).join()
		assert.Equal(t, old.generation, restarted.generation)
		if version >= 9 {
			assert.True(t, restarted.joined.SkipAssignment)
			assert.Equal(t, restarted.MemberID, restarted.joined.LeaderID)
		} else {
			assert.Equal(t, old.MemberID, restarted.joined.LeaderID)
		}
		w.failOver()
		assert.Equal(t, old.MemberID, string(restarted.sync().synced.MemberAssignment))
		assert.Equal(t, kerr.FencedInstanceID, old.heartbeat())
		assert.Nil(t, other.heartbeat())

		newcomer := w.consumer("range").join()
		w.beat(rebalanceTimeout, restarted, other)
		assert.Len(t, newcomer.joined.Members, 3, "static members survive a missed join")
		assert.Zero(t, w.Leave(w.now, "g", []kmsg.LeaveGroupRequestMember{{InstanceID: new("two")}})[0].ErrorCode)
		assert.Len(t, w.describe().Members, 2)
	}
}

func TestWhatCannotBeStoredIsNotAcknowledged(t *testing.T) {
	w := newWorld(t)
	a := w.consumer("range")
	w.stabilize(a)
	require.Nil(t, a.commit("orders", 1, ""))
	w.failure = kerr.CoordinatorNotAvailable
	assert.Equal(t, w.failure, a.commit("orders", 2, ""))
	assert.EqualValues(t, 1, w.committed("orders"))
	assert.Equal(t, w.failure.Code, a.join().sync().synced.ErrorCode)
	assert.Equal(t, "PreparingRebalance", w.describe().State)
}

func TestLimitsJustBelowAndAbove(t *testing.T) {
	w := newWorld(t, func(c *Config) { c.MaxMembers = 2 })
	tool := w.consumer()
	assert.Nil(t, tool.commit("orders", 1, strings.Repeat("m", 16)))
	assert.Equal(t, kerr.OffsetMetadataTooLarge, tool.commit("orders", 2, strings.Repeat("m", 17)))
	assert.Equal(t, kerr.UnknownTopicOrPartition, tool.commit("missing", 1, ""))

	w.Budget.MaxBytes = w.Budget.used.Load()
	assert.Nil(t, tool.commit("orders", 3, ""), "a full broker still moves the offsets that it has")
	assert.Equal(t, kerr.InvalidCommitOffsetSize, tool.commit("audit", 1, ""))
	assert.Equal(t, kerr.GroupMaxSizeReached.Code, w.consumer("range").join().joined.ErrorCode)
	w.Budget.MaxBytes = 1 << 20

	for millis, wanted := range map[int32]int16{5999: 26, 6000: 0, 3_600_000: 0, 3_600_001: 26} {
		c := w.consumer("range")
		c.SessionTimeoutMillis = millis
		assert.Equal(t, wanted, c.join().joined.ErrorCode, "a session of %d ms", millis)
		c.leave()
	}
	w.stabilize(w.consumer("range"), w.consumer("range"))
	assert.Equal(t, kerr.GroupMaxSizeReached.Code, w.consumer("range").join().joined.ErrorCode)
	assert.Equal(t, kerr.UnknownMemberID, tool.commit("orders", 4, ""), "the group is in use")
}

func TestOffsetsOutliveTheirGroupByTheRetentionTime(t *testing.T) {
	w := newWorld(t)
	a := w.consumer("range")
	w.stabilize(a)
	require.Nil(t, a.commit("orders", 1, ""))
	require.Nil(t, a.commit("audit", 2, ""))
	w.beat(retention+time.Hour, a)
	assert.EqualValues(t, 1, w.committed("orders"))
	assert.EqualValues(t, -1, w.committed("audit"), "nobody subscribes to it")
	a.leave()
	w.failOver()
	w.pass(retention - time.Minute)
	assert.EqualValues(t, 1, w.committed("orders"))
	w.pass(time.Hour)
	w.failOver()
	assert.Equal(t, "Dead", w.describe().State)
}

func TestDeletions(t *testing.T) {
	w := newWorld(t)
	a := w.consumer("range")
	w.stabilize(a)
	require.Nil(t, a.commit("orders", 1, ""))
	require.Nil(t, a.commit("audit", 2, ""))
	first := []kmsg.OffsetDeleteRequestTopicPartition{{}}
	answers, err := w.DeleteOffsets(&kmsg.OffsetDeleteRequest{
		Group: "g",
		Topics: []kmsg.OffsetDeleteRequestTopic{
			{Topic: "orders", Partitions: first}, {Topic: "audit", Partitions: first},
		},
	})
	require.Nil(t, err)
	assert.Equal(t, kerr.GroupSubscribedToTopic.Code, answers[0].Partitions[0].ErrorCode)
	assert.EqualValues(t, -1, w.committed("audit"))

	assert.Len(t, w.Fetch("g", nil), 1)
	w.topicIDs["orders"]++
	assert.Empty(t, w.Fetch("g", nil), "the topic was deleted and made again")

	assert.Equal(t, kerr.NonEmptyGroup, w.Delete("g"))
	a.leave()
	assert.Nil(t, w.Delete("g"))
	w.failOver()
	assert.Equal(t, kerr.GroupIDNotFound, w.Delete("g"))
}

func TestAnyOrderOfEventsAnswersEachRequestOnceAndLosesNoCommit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, func(c *Config) {
			c.InitialDelay = time.Duration(rapid.IntRange(0, 3).Draw(t, "delay")) * time.Second
		})
		consumers := []*classicClient{
			w.consumer("range"), w.consumer("sticky", "range"), w.consumer("range"), w.static("s", 5),
			w.static("s", 9), w.static("z", 9),
		}
		consumers[2].Version = 9
		pick := func(t *rapid.T) *classicClient {
			return consumers[rapid.IntRange(0, len(consumers)-1).Draw(t, "consumer")]
		}
		acknowledged := int64(-1)
		t.Repeat(map[string]func(*rapid.T){
			"join":      func(t *rapid.T) { pick(t).join() },
			"join more": func(t *rapid.T) { pick(t).join().join() },
			"sync":      func(t *rapid.T) { pick(t).sync() },
			"heartbeat": func(t *rapid.T) { _ = pick(t).heartbeat() },
			"leave":     func(t *rapid.T) { pick(t).leave() },
			"restart":   func(t *rapid.T) { c := pick(t); c.MemberID, c.generation = "", -1 },
			"pass": func(t *rapid.T) {
				w.pass(time.Duration(rapid.IntRange(1, 70).Draw(t, "seconds")) * time.Second)
			},
			"fail over": func(*rapid.T) { w.failOver() },
			"disk": func(t *rapid.T) {
				w.failure = rapid.SampledFrom([]*kerr.Error{nil, nil, kerr.CoordinatorNotAvailable}).Draw(t, "failure")
			},
			"commit": func(t *rapid.T) {
				if pick(t).commit("orders", acknowledged+1, "") == nil {
					acknowledged++
				}
			},
			"": func(t *rapid.T) {
				require.Equal(t, acknowledged, w.committed("orders"))
				for _, c := range consumers {
					require.GreaterOrEqual(t, c.waiting, 0, "answered twice")
				}
			},
		})
		w.pass(3 * rebalanceTimeout)
		for _, c := range consumers {
			require.Zero(t, c.waiting, "never answered")
		}
		require.Empty(t, w.describe().Members)
		w.failOver()
	})
}

func FuzzReplay(f *testing.F) {
	seed := newWorld(f)
	seed.stabilize(seed.consumer("range"))
	records := seed.log
	f.Add(records[0].Key, records[0].Value)
	committed := seed.offsetRecord("g", topicPartition{"orders", 0}, offset{offset: 1, expires: 2})
	f.Add(committed.Key, committed.Value)
	f.Add(pendingKey{7, 0, "g", topicPartition{"orders", 0}}.encode(), committed.Value)
	f.Add(producerKey(7), make([]byte, 14))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		w, record := newWorld(t), records[0]
		record.Key, record.Value = key, value
		if w.Replay(record) == nil {
			w.Resume(w.now)
			w.consumer("range").join().sync()
			w.pass(time.Second)
		}
		w.Close()
		require.Zero(t, w.Budget.used.Load())
	})
}
