package group

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/journal"
)

// pair is a stable consumer group in which each has two of the four partitions.
func (w *world) pair() (a, b *beater) {
	a, b = w.beater("a", "orders"), w.beater("b", "orders")
	w.converge(a, b)
	return a, b
}

func TestASilentMemberLosesItsPartitionsAfterOneSession(t *testing.T) {
	w := newWorld(t)
	a, b := w.pair()
	w.pass(session - time.Millisecond)
	assert.Len(t, a.send().owns, 2)
	w.pass(time.Millisecond)
	assert.Len(t, a.send().owns, 4)
	assert.Equal(t, kerr.UnknownMemberID, b.try())
}

func TestAMemberThatKeepsAPartitionIsDroppedThoughItBeats(t *testing.T) {
	w := newWorld(t)
	a := w.beater("a", "orders").send()
	b := w.beater("b", "orders").send()
	a.send()
	w.failOver()
	for range rebalanceTimeout / time.Second {
		require.Empty(t, b.send().owns)
		a.send()
		w.pass(time.Second)
	}
	assert.Equal(t, kerr.UnknownMemberID, a.try())
	assert.Len(t, b.send().owns, 4)
}

func TestAnExpiryThatCannotBeStoredIsTriedAgain(t *testing.T) {
	w := newWorld(t)
	w.pair()
	w.failure = kerr.CoordinatorNotAvailable
	w.pass(2 * session)
	require.Len(t, w.consumerGroup().Members, 2)
	w.failure = nil
	w.pass(time.Second)
	assert.Equal(t, "Empty", w.consumerGroup().State)
}

func TestHeartbeatsOfAStableGroupStoreNothing(t *testing.T) {
	w := newWorld(t)
	a, b := w.beater("a", "orders"), w.beater("b")
	b.SubscribedTopicRegex = new("o")
	w.converge(a, b)
	stored := len(w.log)
	w.failOver()
	w.topicIDs["unrelated"], w.revision, a.terse = 9, 1, false
	w.converge(a, b)
	assert.Len(t, w.log, stored)
}

func TestTheAssignorRunsAtMostOnceInItsInterval(t *testing.T) {
	w := newWorld(t)
	w.timing.Assignment = time.Second
	a := w.beater("a", "orders", "audit").send()
	require.Len(t, a.owns, 8)
	w.beater("b", "orders").send()
	a.SubscribedTopicNames, a.terse = []string{"orders"}, false
	assert.Len(t, a.send().assigned, 4, "a topic that it has dropped goes at once")
	assert.Equal(t, "Assigning", w.consumerGroup().State)
	w.pass(time.Second)
	assert.Len(t, a.release().send().assigned, 2)
}

func TestTheAssignorIsTheOneThatMostAskFor(t *testing.T) {
	w := newWorld(t)
	a, b := w.pair()
	assert.Equal(t, "uniform", w.consumerGroup().AssignorName)
	a.ServerAssignor, a.terse = new("range"), false
	w.converge(a, b)
	described := w.consumerGroup()
	assert.Equal(t, "range", described.AssignorName)
	assert.Equal(t, []int32{0, 1}, described.Members[0].Assignment.TopicPartitions[0].Partitions)
}

func TestAStaticMembersPartitionsWaitOneSessionForIt(t *testing.T) {
	w := newWorld(t)
	old, next, other := w.beater("old", "orders"), w.beater("next", "orders"), w.beater("other", "orders")
	old.InstanceID, next.InstanceID = new("i"), new("i")
	w.converge(old, other)
	had, epoch := maps.Clone(old.owns), other.MemberEpoch
	require.Nil(t, old.quit(-2))
	w.failOver()
	assert.Equal(t, had, next.send().owns)
	assert.Equal(t, epoch, other.send().MemberEpoch)

	require.Nil(t, next.quit(-2))
	w.pass(session / 2)
	assert.Len(t, other.send().owns, 2)
	w.pass(session / 2)
	assert.Len(t, other.send().owns, 4)
}

func TestAPartitionsEpochOutlivesItsCoordinator(t *testing.T) {
	w := newWorld(t)
	a := w.beater("a", "orders").send()
	first := a.MemberEpoch
	w.converge(a, w.beater("b", "orders"))
	w.failOver()
	assert.Nil(t, a.commitAt(first, 0))
	assert.Equal(t, kerr.StaleMemberEpoch, a.commitAt(first, 3))
	assert.Equal(t, kerr.StaleMemberEpoch, a.commitAt(first-1, 0))
}

func TestAConsumerGroupsOffsetsExpireFromWhenItEmptied(t *testing.T) {
	w := newWorld(t)
	w.timing.Session = 10 * retention
	a := w.beater("a", "orders").send()
	require.Nil(t, a.commitAt(a.MemberEpoch, 0))
	w.pass(2 * retention)
	require.Nil(t, a.quit(-1))
	w.pass(retention / 2)
	w.failOver()
	w.pass(retention/2 - time.Minute)
	require.EqualValues(t, 7, w.committed("orders"))
	w.pass(2 * time.Hour)
	assert.Empty(t, w.List())
}

func TestAMemberOverALimitIsRefusedAndTheGroupCarriesOn(t *testing.T) {
	for name, exceed := range map[string]func(*world, *beater){
		"members": func(w *world, _ *beater) { w.Consumer.MaxMembers = 2 },
		"memory":  func(w *world, _ *beater) { w.Budget.MaxBytes = w.Budget.used.Load() },
		"memory for its topic's partitions": func(w *world, c *beater) {
			w.Budget.MaxBytes, w.grown["audit"], c.SubscribedTopicNames = 1<<20, 10_000, []string{"audit"}
		},
		"bytes": func(_ *world, c *beater) { c.SubscribedTopicNames = []string{strings.Repeat("x", 16<<20)} },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			a, b := w.pair()
			c, stored := w.beater("c", "orders"), len(w.log)
			exceed(w, c)
			assert.Equal(t, kerr.GroupMaxSizeReached, c.try())
			w.converge(a, b)
			assert.Len(t, w.log, stored)
		})
	}
}

func TestAGroupOverTheBudgetStillSharesOutWhatALeaverHad(t *testing.T) {
	for name, c := range map[string]struct {
		leaversTopics []string
		failOver      bool
	}{
		"and is loaded before it does":  {[]string{"orders"}, true},
		"though a topic goes with that": {[]string{"orders", "audit"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.grown["orders"] = 16
			stayer, leaver := w.beater("a", "orders"), w.beater("b", c.leaversTopics...)
			w.converge(stayer, leaver)
			w.Budget.MaxBytes = 1 // as when a coordinator has taken over another's groups
			require.Nil(t, leaver.quit(-1))
			if c.failOver {
				w.failOver()
			}
			assert.Len(t, stayer.send().owns, 20)

			w.grown["orders"]++
			w.revision++
			assert.Equal(t, kerr.GroupMaxSizeReached, stayer.try(), "growth is still refused")
		})
	}
}

func TestPatternsAndWhatTheyMatchAreLimited(t *testing.T) {
	for name, c := range map[string]struct {
		topics, admitted int
		pattern          func(int) string
	}{
		"patterns":      {0, 100, func(n int) string { return fmt.Sprint(n) }},
		"subscriptions": {5000, 100, func(int) string { return "wide" }},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, func(c *Config) { c.Consumer.MaxMembers = 1000 })
			w.timing.Assignment = time.Hour
			for n := range c.topics {
				w.topicIDs[fmt.Sprint("wide", n)] = 0 // matched, but with no partitions
			}
			join := func(n int) *kerr.Error {
				b := w.beater(fmt.Sprint(n))
				b.SubscribedTopicRegex = new(c.pattern(n))
				return b.try()
			}
			for n := range c.admitted {
				require.Nil(t, join(n))
			}
			assert.Equal(t, kerr.GroupMaxSizeReached, join(c.admitted))
		})
	}
}

func TestARefusedFirstMemberLeavesNoGroup(t *testing.T) {
	w := newWorld(t, func(c *Config) { c.Budget.MaxBytes = 1000 })
	assert.Equal(t, kerr.GroupMaxSizeReached, w.beater("a", "orders").try())
	assert.Empty(t, w.List())
	assert.Zero(t, w.Budget.used.Load())
}

func FuzzReplayOfConsumerGroups(f *testing.F) {
	w := newWorld(f)
	w.cooperator().settle()
	b := w.beater("b", "orders")
	b.SubscribedTopicRegex, b.InstanceID = new("a"), new("i")
	b.send()
	for _, r := range compacted(w.log, false) {
		f.Add(r.Key, r.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		damaged := newWorld(t)
		record := journal.Record{Key: key, Value: value}
		if NewShard(newWorld(t).Config, nil, w.now).Replay(record) != nil {
			return
		}
		damaged.log = append(compacted(w.log, false), record)
		damaged.failOver()
		_ = damaged.beater("c", "orders").try()
		damaged.consumerGroup()
		damaged.pass(time.Minute)
	})
}
