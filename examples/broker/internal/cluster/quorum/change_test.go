package quorum

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

type secondLevel struct{}

func (secondLevel) Level() int      { return metadata.SecondLevel }
func (secondLevel) Reach(int) error { return nil }

// A shifting group is founded by its first member alone. The test plays the controller, and each node's memory.
type shifting struct {
	*group
	addrs  []Voter
	roster atomic.Pointer[Roster]
	text   string // every letter that has been committed
}

func startShifting(t *testing.T, size int32) *shifting {
	s := &shifting{group: newGroupOf(t, size)}
	s.addrs = s.members[0].options.Voters
	s.roster.Store(new(Roster))
	for _, m := range s.members {
		m.options.Voters, m.options.SnapshotEntries = s.addrs[:1], 8 // stale from the first change on
		m.options.Network.Level = secondLevel{}
		m.newDisk()
	}
	s.start(s.members...)
	var tending sync.WaitGroup
	tending.Go(s.tend)
	t.Cleanup(tending.Wait)
	s.commitNext()
	return s
}

func (m *member) newDisk() {
	m.empty()
	m.options.Network = new(*m.options.Network)
	m.options.Network.Directory = metadata.FormatID(metadata.NewID())
}

func (s *shifting) start(members ...*member) {
	for _, m := range members {
		m.options.Known = *s.roster.Load()
		start(m)
	}
}

func (s *shifting) directoryOf(id int32) string {
	if q := s.members[id].running.Load(); q != nil {
		return q.transport.options.Network.Directory
	}
	return ""
}

func (s *shifting) tend() {
	for ; s.t.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
		for _, m := range s.members {
			q := m.running.Load()
			if q == nil {
				continue
			}
			if q.State() == raft.Leader {
				_ = q.Tend(s.directoryOf) // the next round tries again
				s.roster.Store(new(q.Roster()))
			}
			q.Learn(*s.roster.Load())
		}
	}
}

func (s *shifting) commitNext() {
	letter := string(rune('A' + len(s.text)))
	s.commit(letter)
	s.text += letter
}

func (s *shifting) voter(m *member) Voter {
	return Voter{ID: m.options.NodeID, Addr: s.addrs[m.options.NodeID].Addr, Directory: m.options.Network.Directory}
}

// change asks each leader in turn, and then waits until the roster shows the result.
func (s *shifting) change(m *member, votes bool) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("node %d votes: %v", m.options.NodeID, votes), func() bool {
		q := s.leader().running.Load()
		if votes {
			_ = q.Add(s.voter(m), s.directoryOf)
		} else if q.Remove(m.options.NodeID, s.directoryOf) != nil {
			return false
		}
		return slices.Contains(s.roster.Load().Voters, s.voter(m)) == votes
	})
}

// settle waits until each of the voters has all that was committed.
func (s *shifting) settle(voters ...*member) {
	s.t.Helper()
	s.commitNext()
	awaitState(s.text, voters...)
}

func TestNoScheduleOfChangesLosesAnEntry(t *testing.T) {
	t.Parallel()
	seeds, steps := uint64(1), 12
	if os.Getenv("SLUICE_FULL") != "" {
		seeds, steps = 24, 50
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			s, random := startShifting(t, 5), rand.New(rand.NewPCG(seed, 1))
			voters := s.members[:1:1]
			for range steps {
				voters = s.step(random, voters)
				s.settle(voters...)
			}
		})
	}
}

// step changes or harms one member, and returns the voters after that.
func (s *shifting) step(random *rand.Rand, voters []*member) []*member {
	m, absent := s.members[random.IntN(len(s.members))], voters[random.IntN(len(voters))]
	votes, kind := slices.Contains(voters, m), random.IntN(6)
	s.t.Logf("node %d, which votes: %v, of %d voters; kind %d", m.options.NodeID, votes, len(voters), kind)
	if kind == 0 && len(voters) > 3 && absent != m { // it misses the change
		stop(absent)
		defer s.start(absent)
	}
	switch {
	case kind < 4 && !votes:
		s.change(m, true)
		return append(slices.Clip(voters), m)
	case kind < 2 && len(voters) > 1:
		s.change(m, false)
		return slices.DeleteFunc(slices.Clone(voters), func(other *member) bool { return other == m })
	}
	stop(m)
	switch {
	case kind == 4 && (!votes || len(voters) > 2):
		m.newDisk()
	case kind >= 3 && (!votes || len(voters) > 1):
		m.empty()
	}
	s.start(m)
	if votes {
		eventually(s.t, "it has its seat", func() bool {
			roster := s.roster.Load()
			return !roster.Changed || slices.Contains(roster.Voters, s.voter(m))
		})
	}
	return voters
}

// Such a log says that its voter needs nobody's vote.
func TestALogFromBeforeTheQuorumGrewElectsNobody(t *testing.T) {
	t.Parallel()
	s := startShifting(t, 3)
	founder, others := s.members[0], s.members[1:]
	stop(founder)
	restore := founder.backUp()
	s.start(founder)
	for _, m := range others {
		s.change(m, true)
	}
	s.settle(s.members...)
	stop(founder)
	restore()
	founder.options.Known, founder.options.Seeds = Roster{}, []string{s.addrs[1].Addr}
	_, err := Open(founder.options, new(transcript))
	require.ErrorContains(t, err, "it is from when this was the only voter")

	stop(others...) // and it may be only what the voter had copied when it was stopped
	require.NoError(t, (&memory{Unsure: true}).save(founder.options.Dir))
	s.start(founder)
	q := founder.running.Load()
	term := q.CurrentTerm()
	require.Never(t, func() bool { return q.CurrentTerm() != term }, 3*briskTimeout, time.Millisecond, "it does not stand")
	_, err = deliver[raft.TimeoutNowResponse](t.Context(), q.transport,
		raft.RPC{Command: &raft.TimeoutNowRequest{RPCHeader: fromOther}})
	require.NoError(t, err)
	eventually(t, "if it is made to, it is denied its own vote", func() bool {
		return strings.Contains(founder.log.String(), "failed to persist vote")
	})
	s.start(others...)
	s.settle(s.members...)
}

// A node stores the voters that it has heard of only some time after it begins to copy their log.
func TestTheStartOfALogElectsNobodyOnANodeThatKnowsNoVoters(t *testing.T) {
	t.Parallel()
	g := newGroupOf(t, 1)
	m := g.members[0]
	start(m)
	g.commit("a")
	stop(m)
	require.NoError(t, (&memory{Unsure: true}).save(m.options.Dir))
	m.options.Voters = nil
	start(m)
	assert.True(t, m.isUnsure())
	assert.Equal(t, raft.Follower, m.running.Load().State())
}

func TestALeaderCanMoveItsOwnSeat(t *testing.T) {
	t.Parallel()
	s := startShifting(t, 3)
	s.change(s.members[1], true)
	s.settle(s.members[:2]...)
	var moved *member
	eventually(t, "the leader is not where its seat says", func() bool {
		moved = cmp.Or(moved, s.leader())
		q, was := moved.running.Load(), s.voter(moved)
		was.Addr = s.addrs[2].Addr
		if !slices.Contains(q.Roster().Voters, was) && q.place(was) != nil && !slices.Contains(q.Roster().Voters, was) {
			moved = nil // it had lost the lead
		}
		return slices.Contains(s.roster.Load().Voters, was)
	})
	s.change(moved, true)
}

func TestARemovedVoterIsNotRecoveredWhileLaterOnesRun(t *testing.T) {
	t.Parallel()
	s := startShifting(t, 3)
	founder, removed, later := s.members[0], s.members[1], s.members[2]
	s.change(removed, true)
	s.change(removed, false)
	s.change(later, true)
	s.settle(founder, later)
	stop(founder, removed)
	removed.options.Known = *s.roster.Load()
	_, err := Reclaim(t.Context(), removed.options, []int32{0})
	require.ErrorContains(t, err, "voter 2")
}

func TestAChangeThatWouldLoseTheMajorityIsRefused(t *testing.T) {
	t.Parallel()
	s := startShifting(t, 3)
	q := s.leader().running.Load()
	require.ErrorContains(t, q.Remove(0, s.directoryOf), "the last voter")
	stop(s.members[2])
	require.ErrorIs(t, q.Add(s.voter(s.members[2]), s.directoryOf), kerr.RequestTimedOut)
	mistaken := s.voter(s.members[2])
	mistaken.Addr = s.addrs[1].Addr
	require.ErrorContains(t, q.Add(mistaken, s.directoryOf), "the node at this address has")
	assert.False(t, q.Roster().Changed, "a refusal changes nothing")

	s.start(s.members[2])
	s.change(s.members[1], true)
	s.change(s.members[2], true)
	s.settle(s.members...)
	leader := s.leader().options.NodeID
	stop(s.members[(leader+1)%3])
	require.ErrorContains(t, s.leader().running.Load().Remove((leader+2)%3, s.directoryOf), "would leave no majority")
}

// Raft would go on with a list of voters that it has failed to store.
func TestALeaderThatCannotStoreAChangeStops(t *testing.T) {
	g := newGroupOf(t, 1)
	m := g.members[0]
	var cause error
	m.options.Fail = func(err error) { cause = err }
	start(m)
	g.commit("a")
	q := m.running.Load()
	require.NoError(t, q.store.Close())
	require.Error(t, q.place(Voter{ID: 1, Addr: m.options.Voters[0].Addr}))
	require.ErrorContains(t, cause, "must be restarted")
	assert.Equal(t, raft.Shutdown, q.State())
}

func TestAnUnsureVoterAsksTheVotersOfTheFullestLog(t *testing.T) {
	at := func(id int32) Voter { return Voter{ID: id, Addr: fmt.Sprint("host:", id)} }
	r, own := newRecall(), standing{Term: 1, Last: position{1, 1}, Seats: foundingSeats([]Voter{at(1), at(2), at(3)})}
	r.options.NodeID, r.options.Network, r.options.Voters = 1, network(), []Voter{at(1), at(2), at(3)}
	r.Unsure = true
	hear := func(id int32, index uint64, voters ...int32) (waitsFor string) {
		s := standing{Term: 2, Last: position{2, index}}
		for _, voter := range voters {
			s.Seats = append(s.Seats, seat{Voter: at(voter)})
		}
		r.answers[id] = answer{standing: s}
		r.redraw(own)
		return r.review(r.began, own)
	}
	hear(2, 5, 1, 2, 3)
	assert.Contains(t, hear(3, 9, 1, 3, 4), "the voters [4] to answer", "though all the founders have")
	assert.Contains(t, hear(4, 12, 1, 4, 5), "the voters [5] to answer")
	assert.False(t, r.mayTakePart())
	assert.Contains(t, hear(5, 11, 1, 4, 5), "the log up to entry 12")
	assert.False(t, r.mayElect(r.began, "5", position{2, 11}))
	assert.True(t, r.mayElect(r.began, "4", position{2, 12}))
}

func FuzzSeats(f *testing.F) {
	for _, all := range []seats{
		foundingSeats([]Voter{{ID: 10}, {ID: 2}}),
		{{Voter: Voter{ID: 1, Addr: "[::1]:9093", Directory: "AAAAAAAAAAAAAAAAAAAAAA"}}, {Voter{ID: 2, Addr: "b:1"}, true}},
	} {
		encoded := raft.EncodeConfiguration(all.configuration())
		decoded, err := decodeSeats(encoded)
		require.NoError(f, err)
		require.Equal(f, all, decoded)
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		all, err := decodeSeats(encoded)
		require.True(t, errors.Is(err, errBadSeats) || bytes.Equal(encoded, raft.EncodeConfiguration(all.configuration())))
	})
}

type lineWatcher func(line []byte)

func (w lineWatcher) Write(line []byte) (int, error) {
	w(line)
	return len(line), nil
}

// It can fail only under the race detector. The leader is held just before it rewrites a seat, which
// it announces in its log, until the follower has stored the entry that moves that seat.
func TestAnAnswerDoesNotRaceTheMoveOfItsSeat(t *testing.T) {
	t.Parallel()
	s := startShifting(t, 2)
	s.change(s.members[1], true)
	s.settle(s.members...)
	stop(s.members...)
	var moves atomic.Int32
	hold := func(line []byte) {
		if !bytes.Contains(line, []byte("updating peer")) {
			return
		}
		first, second := s.members[0].running.Load(), s.members[1].running.Load()
		for began := time.Now(); first.LastIndex() != second.LastIndex() && time.Since(began) < time.Second; {
			runtime.Gosched()
		}
		moves.Add(1)
	}
	for _, m := range s.members {
		m.options.Logger = slog.New(slog.NewTextHandler(lineWatcher(hold), &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	s.start(s.members...)
	s.settle(s.members...)
	round := 0
	eventually(t, "a seat has moved four times", func() bool {
		round++
		leader := s.leader()
		v := s.voter(s.members[1-leader.options.NodeID])
		if round%2 == 1 {
			v.Addr = strings.Replace(v.Addr, "127.0.0.1", "localhost", 1)
		}
		return leader.running.Load().place(v) == nil && moves.Load() >= 4
	})
	s.settle(s.members...)
}

func TestClosingEndsAChangeThatWaitsToBeApplied(t *testing.T) {
	t.Parallel()
	g := newGroupOf(t, 1)
	m := g.members[0]
	start(m)
	g.commit("a")
	q := m.running.Swap(nil)
	var closing sync.WaitGroup
	defer closing.Wait()
	m.state.mu.Lock() // which holds up the next entry, and the change behind it
	defer m.state.mu.Unlock()
	before := q.LastIndex()
	q.Apply([]byte("b"), 0)
	var ended atomic.Bool
	go func() {
		assert.ErrorIs(t, q.place(m.options.Voters[0]), kerr.NotController)
		ended.Store(true)
	}()
	eventually(t, "the change is committed", func() bool { return q.CommitIndex() == before+2 })
	closing.Go(func() { assert.NoError(t, q.Close()) })
	eventually(t, "the change has ended", ended.Load)
}
