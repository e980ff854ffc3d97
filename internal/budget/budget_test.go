package budget

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// script plays named accounts against a budget of 256 MiB, so that an eighth is 32 MiB.
type script struct {
	Budget[string]
	t        *testing.T
	accounts map[string]*Account[string]
}

func newScript(t *testing.T) *script {
	s := &script{t: t, accounts: map[string]*Account[string]{}}
	s.SetLimit(256 * mib)
	return s
}

func (s *script) of(name string) *Account[string] {
	if s.accounts[name] == nil {
		s.accounts[name] = &Account[string]{Owner: name}
	}
	return s.accounts[name]
}

func (s *script) holds(name string, kind Kind, bytes int) { s.Add(s.of(name), kind, bytes) }

func (s *script) wakes(names ...string) {
	s.t.Helper()
	var woken []string
	for _, wake := range s.Serve() {
		woken = append(woken, wake.Owner)
	}
	require.Equal(s.t, names, woken)
}

func (s *script) byClient(name string, d time.Duration) Stall[string] {
	return Stall[string]{Account: s.of(name), For: d, ByClient: true}
}

func (s *script) parked(name string, d time.Duration) Stall[string] {
	return Stall[string]{Account: s.of(name), For: d}
}

func (s *script) victims(stalls ...Stall[string]) (names []string) {
	for _, victim := range s.Victims(stalls) {
		names = append(names, victim.Account.Owner)
	}
	return names
}

var largePartial, largeFrames, largeResults = Partial + kinds, Frames + kinds, Results + kinds

func TestLargeTransfersNeverHoldUpSmallOnes(t *testing.T) {
	s := newScript(t)
	s.holds("uploaders", largePartial, 200*mib)
	s.holds("readers", largeResults, 400*mib)
	assert.False(t, s.MayRead(s.of("large"), mib, 40*mib))
	assert.False(t, s.MayReserve(s.of("large"), 50*mib))

	assert.True(t, s.MayRead(s.of("small"), 2*mib, mib))
	assert.True(t, s.MayRun(s.of("small"), Ordinary))
	assert.True(t, s.MayReserve(s.of("small"), mib))
}

func TestNewcomerIsReadInTheSecondHalf(t *testing.T) {
	s := newScript(t)
	s.holds("crowd", Frames, 200*mib)
	assert.True(t, s.MayRead(s.of("newcomer"), 8*kib, 0))
	assert.False(t, s.MayRead(s.of("newcomer"), 8*kib, 100*kib), "it could not finish that frame there")
	s.wakes()
	s.holds("crowd", Frames, -100*mib)
	s.wakes("newcomer")
	assert.False(t, s.Contended())
}

func TestTurnsAlternateBetweenTheSmallestFrameAndTheLongestWaiter(t *testing.T) {
	s := newScript(t)
	s.holds("crowd", largePartial, 128*mib)
	for _, frame := range []struct {
		name  string
		bytes int
	}{{"first", 90 * mib}, {"second", 80 * mib}, {"least", 2 * mib}, {"lesser", 3 * mib}} {
		require.False(t, s.MayRead(s.of(frame.name), mib, frame.bytes))
	}
	for _, name := range []string{"least", "first", "lesser", "second"} {
		s.wakes(name)
		s.wakes()
		assert.True(t, s.MayRead(s.of(name), 90*mib, 90*mib))
		assert.False(t, s.EndTurn(s.of(name), 90*mib), "its frame is unfinished")
		assert.True(t, s.EndTurn(s.of(name), 0))
	}
}

func TestSmallTurnEndsWhenItsFrameProvesLarge(t *testing.T) {
	s := newScript(t)
	s.holds("crowd", Partial, 128*mib)
	s.holds("sender", Frames, 32*kib)
	require.False(t, s.MayRead(s.of("sender"), 8*kib, 0))
	s.wakes("sender")
	require.False(t, s.MayRead(s.of("other"), 64*kib, 100*kib))
	assert.True(t, s.EndTurn(s.of("sender"), 40*mib))
	s.wakes("other")
}

func TestRepliesStopHandlersButFramesDoNot(t *testing.T) {
	s := newScript(t)
	s.holds("senders", Frames, 100*mib)
	s.holds("senders", Partial, 70*mib)
	assert.True(t, s.MayRun(s.of("a"), Ordinary))
	s.holds("hoarder", Results, 70*mib)
	assert.True(t, s.MayRun(s.of("modest"), Modest))
	assert.False(t, s.MayRun(s.of("a"), Ordinary))
	assert.False(t, s.MayRun(s.of("b"), Ordinary))
	s.holds("senders", Partial, -70*mib)
	assert.True(t, s.MayRun(s.of("hoarder"), Unblocking))
	s.wakes()
	s.holds("hoarder", Results, -70*mib)
	s.wakes("b", "a")
}

func TestReservationsAreGrantedInOrderAndOneOfAnySizeAlone(t *testing.T) {
	s := newScript(t)
	require.True(t, s.MayReserve(s.of("a"), 100*mib))
	require.False(t, s.MayReserve(s.of("huge"), 500*mib))
	require.False(t, s.MayReserve(s.of("b"), 2*mib), "it would fit, but is not first")
	require.False(t, s.MayReserve(s.of("huge"), 400*mib), "asking again keeps its place")
	s.Leave(s.of("a"), Reserve)
	s.wakes("huge")
	assert.True(t, s.MayReserve(s.of("huge"), 400*mib))
	assert.EqualValues(t, 400*mib, s.Used())
	s.Leave(s.of("huge"), Reserve)
	s.wakes("b")
}

func TestDecodingIsAdmittedAQuarterAtATime(t *testing.T) {
	s := newScript(t)
	require.True(t, s.MayDecode(s.of("a"), 40*mib))
	require.False(t, s.MayDecode(s.of("b"), 40*mib))
	require.False(t, s.MayDecode(s.of("c"), 10*mib))
	s.Leave(s.of("b"), Decode)
	s.wakes("c")
}

func TestStalledClientsGoLongestFirstAndOnlyWhileOthersWait(t *testing.T) {
	s := newScript(t)
	for _, name := range []string{"old", "older", "recent", "parked"} {
		s.holds(name, Partial, 40*mib)
	}
	stalls := []Stall[string]{
		s.parked("parked", time.Hour), s.byClient("old", 2*time.Second),
		s.byClient("older", 3*time.Second), s.byClient("recent", patience/2),
	}
	assert.Empty(t, s.victims(stalls...))
	require.False(t, s.MayRead(s.of("waiter"), 64*kib, mib))
	assert.Equal(t, []string{"older"}, s.victims(stalls...), "what is stuck is then within three eighths")
}

func TestLargeTransferIsClosedOnlyForAnotherAndAfterLonger(t *testing.T) {
	s := newScript(t)
	s.holds("reader", largeResults, 120*mib)
	s.holds("crowd", Results, 100*mib)
	require.False(t, s.MayRun(s.of("small"), Ordinary))
	assert.Empty(t, s.victims(s.byClient("reader", time.Hour)))
	require.False(t, s.MayReserve(s.of("large"), 50*mib))
	assert.Empty(t, s.victims(s.byClient("reader", largePatience/2)))
	assert.Equal(t, []string{"reader"}, s.victims(s.byClient("reader", largePatience)))
}

func TestParkedLargeFramesAreSparedWhileAnyLargeTransferMoves(t *testing.T) {
	s := newScript(t)
	s.holds("parked", largeFrames, 170*mib)
	s.holds("reader", largeResults, 50*mib)
	require.False(t, s.MayRead(s.of("waiter"), mib, 40*mib))
	s.wakes()
	assert.Empty(t, s.victims(s.parked("parked", time.Hour)))
	s.holds("reader", largeResults, -50*mib)
	assert.Equal(t, []string{"parked"}, s.victims(s.parked("parked", time.Hour)))
}

func TestAWriteThatWaitsForStorageIsSparedUntilSmallRequestsWaitToo(t *testing.T) {
	writing := func(s *script, d time.Duration) Stall[string] {
		return Stall[string]{Account: s.of("writer"), For: d, Writing: true}
	}
	for kind, frameBytes := range map[Kind]int{Frames: mib / 2, largeFrames: 40 * mib} {
		s := newScript(t)
		s.holds("writer", kind, 170*mib)
		require.False(t, s.MayRead(s.of("waiter"), 64*kib, frameBytes))
		s.wakes()
		assert.Equal(t, []string{"writer"}, s.victims(s.parked("writer", writePatience/2)))
		assert.Empty(t, s.victims(writing(s, writePatience/2)))
		assert.Equal(t, []string{"writer"}, s.victims(writing(s, writePatience)))
	}

	s := newScript(t)
	s.holds("writer", Frames, 260*mib)
	require.False(t, s.MayRead(s.of("heartbeat"), kib, 0))
	assert.Equal(t, []string{"writer"}, s.victims(writing(s, urgentPatience)))
}
