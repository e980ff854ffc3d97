package quorum

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Two voters commit an entry without the third. One of the two then loses it, and meets the third alone.
func TestAVoterThatHasForgottenAnEntryDoesNotUndoIt(t *testing.T) {
	t.Parallel()
	overwrite := func(m *member, name string, edit func([]byte) []byte) {
		data, err := os.ReadFile(m.path(name))
		require.NoError(m.t, err)
		require.NoError(m.t, os.WriteFile(m.path(name), edit(data), 0o600))
	}
	for name, prepare := range map[string]func(*member) (lose func()){
		"emptied":  func(m *member) func() { return m.empty },
		"restored": (*member).backUp,
		"damaged": func(m *member) func() {
			return func() {
				overwrite(m, storeName, func(db []byte) []byte {
					return bytes.ReplaceAll(db, []byte("bbbb"), []byte("bbbc"))
				})
			}
		},
		"torn": func(m *member) func() {
			return func() {
				require.NoError(m.t, os.Remove(m.path(witnessName)))
				overwrite(m, storeName, func(db []byte) []byte { return tear(db, true) })
			}
		},
		"rolled back with a damaged memory": func(m *member) func() {
			rollBack := m.image()
			return func() {
				rollBack()
				overwrite(m, memoryName, bytes.ToUpper)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := startGroup(t)
			keeper, loser, behind := g.members[0], g.members[1], g.members[2]
			if name == "restored" && birthOf(loser.path(storeName)) == 0 {
				t.Skip("the file system does not say when a file was made")
			}
			stop(behind, loser)
			lose := prepare(loser)
			start(loser)
			g.commit("bbbb")
			stop(keeper, loser)
			lose()

			start(loser, behind)
			requireNoElection(loser, behind)
			stop(loser) // nor does a restart make it sure
			start(loser)
			requireNoElection(loser)
			start(keeper)
			awaitState("ab", g.members...)

			stop(keeper) // it is a full voter again
			g.commit("c")
			awaitState("abc", loser, behind)
			if name == "damaged" {
				assert.FileExists(t, loser.path(asideName+"/"+storeName))
			}
		})
	}
}

func TestAVoterIsToldThatItWasRolledBack(t *testing.T) {
	t.Parallel()
	g := startGroup(t)
	keeper, loser, behind := g.members[0], g.members[1], g.members[2]
	stop(loser)
	rollBack := loser.image()
	start(loser)
	g.commit("b")
	awaitState("ab", g.members...)
	reached := loser.running.Load().transport.standing().Last
	eventually(t, "the third voter has seen that", func() bool {
		return !behind.running.Load().transport.guard.reportTo("1", standing{}).Seen.before(reached)
	})
	stop(behind)
	g.commit("c")
	stop(keeper, loser)
	rollBack()

	start(behind, loser)
	requireNoElection(loser, behind)
	assert.Contains(t, loser.log.String(), "voter 2 has seen it further on")
	start(keeper)
	awaitState("abc", g.members...)
}

func TestAMajorityRestartsWithoutTheThirdVoter(t *testing.T) {
	t.Parallel()
	g := startGroup(t)
	stop(g.members...)
	require.NoError(t, os.Remove(g.members[0].path(memoryName)), "as an earlier release leaves it")
	start(g.members[:2]...)
	g.commit("b")
	awaitState("ab", g.members[:2]...)
}

func TestTwoEmptiedVotersWaitForTheOneWithTheData(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(*Options){
		"for a while":          func(*Options) {},
		"for good":             func(o *Options) { o.FoundingWait, o.NeverFound = 0, true },
		"if they had belonged": func(o *Options) { o.FoundingWait, o.Joined = 0, o.NodeID == 0 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := startGroup(t)
			stop(g.members...)
			for _, m := range g.members[:2] {
				m.empty()
				edit(&m.options)
				start(m)
			}
			requireNoElection(g.members[:2]...)
			start(g.members[2])
			awaitState("a", g.members...)
		})
	}
}

func TestAMajorityFoundsAClusterAfterTheWait(t *testing.T) {
	t.Parallel()
	g := newGroup(t)
	for _, m := range g.members[:2] {
		m.options.FoundingWait = briskTimeout
		start(m)
	}
	g.commit("a")
	start(g.members[2])
	awaitState("a", g.members...)
}

func TestAnEmptiedVoterDoesNotVoteTwiceInATerm(t *testing.T) {
	t.Parallel()
	g := startGroup(t)
	m := g.members[(g.leader().options.NodeID+1)%3]
	term := m.running.Load().CurrentTerm()
	stop(m)
	m.empty()
	start(m)
	awaitState("a", m)
	vote := func(term uint64) bool {
		resp, err := m.running.Load().transport.receiveVote(t.Context(), &raft.RequestVoteRequest{
			RPCHeader: fromOther, Term: term, LastLogTerm: term, LastLogIndex: 1000, LeadershipTransfer: true,
		})
		require.NoError(t, err)
		return resp.Granted
	}
	assert.False(t, vote(term))
	assert.True(t, vote(term+1000))
}

func newRecall(others ...int32) *recall {
	return &recall{options: &Options{ElectionTimeout: time.Second}, circle: circle{others: others}, answers: map[int32]answer{}}
}

func TestAVoterThatHasJustStartedHoldsOutForTheFullestLog(t *testing.T) {
	r, short := newRecall(1, 2), position{2, 5}
	r.answers[1] = answer{standing: standing{Term: 2, Last: position{2, 6}}}
	assert.False(t, r.mayElect(r.began, "2", short))
	assert.True(t, r.mayElect(r.began, "2", position{2, 6}))
	assert.True(t, r.mayElect(r.began.Add(waryTimeouts*time.Second), "2", short), "not for ever")
	r.answers[1] = answer{standing: r.answers[1].standing, silent: true}
	assert.True(t, r.mayElect(r.began, "2", short), "nor for a voter that has gone")
}

func TestOneOfFiveVotersCanRecoverWithoutAnother(t *testing.T) {
	follower := standing{Term: 3, Last: position{3, 8}}
	leader, unsure := standing{Term: 3, Last: position{3, 9}, Leads: true}, standing{Term: 1, Unsure: true}
	for name, tc := range map[string]struct {
		heard  []standing
		after  time.Duration
		enough bool
	}{
		"three, with the leader":         {[]standing{leader, follower, follower}, time.Minute, true},
		"while an election may be open":  {[]standing{leader, follower, follower}, time.Second, false},
		"no leader":                      {[]standing{follower, follower, follower}, time.Minute, false},
		"a deposed leader":               {[]standing{leader, follower, {Term: 4}}, time.Minute, false},
		"two":                            {[]standing{leader, follower}, time.Minute, false},
		"one of the three has forgotten": {[]standing{leader, follower, unsure}, time.Minute, false},
		"all":                            {[]standing{leader, follower, follower, unsure}, 0, true},
	} {
		r := newRecall(1, 2, 3, 4)
		r.Unsure = true
		now := r.began.Add(tc.after)
		for i, s := range tc.heard {
			r.answers[r.others[i]] = answer{standing: s, asked: now}
		}
		r.review(now, standing{Term: 1, Last: position{1, 1}})
		assert.Equal(t, tc.enough, r.mayElect(now, "1", leader.Last), name)
		assert.False(t, r.mayElect(now, "2", follower.Last), name)
	}
}
