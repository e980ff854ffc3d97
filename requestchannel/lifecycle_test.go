package requestchannel

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/clock"
)

var (
	errCause  = errors.New("a cause")
	deadlines = &Limits{
		IdleTimeout: 600 * time.Second, ReadTimeout: 30 * time.Second,
		WriteTimeout: 20 * time.Second, LoginTimeout: 10 * time.Second,
	}
)

func second(n int) clock.Instant { return clock.Instant(n) * clock.Instant(time.Second) }

func opened(flags Flag) *lifecycle {
	l := new(lifecycle)
	l.open(flags, 0)
	return l
}

func TestEachEventHappensOnceAndTheGravestReasonWins(t *testing.T) {
	var (
		closes  = ending{inputEnded, ClientClosed, nil}
		drained = ending{inputEnded, Shutdown, nil}
		garbage = ending{inputEnded, BadFrame, errCause}
		resets  = ending{Disconnected, ClientReset, nil}
		fails   = ending{Refusing, HandlerFailed, errCause}
		evicted = ending{Aborted, MemoryPressure, errCause}
	)
	for _, tc := range []struct {
		first, then ending
		actions     actions
		reason      Reason
	}{
		{closes, resets, dropReplies, ClientReset},
		{closes, garbage, 0, ClientClosed},
		{drained, resets, dropReplies, Shutdown},
		{resets, garbage, 0, BadFrame},
		{garbage, fails, dropRequests | tellProcessor, HandlerFailed},
		{fails, fails, 0, HandlerFailed},
		{fails, evicted, recordClose | dropRequests | dropReplies | tellProcessor, HandlerFailed},
		{evicted, resets, 0, MemoryPressure},
		{evicted, fails, 0, MemoryPressure},
	} {
		l := opened(0)
		l.apply(tc.first)
		assert.Equal(t, tc.actions, l.apply(tc.then), "%v, then %v", tc.first.reason, tc.then.reason)
		assert.Equal(t, tc.reason, l.why.reason, "%v, then %v", tc.first.reason, tc.then.reason)
	}
}

func TestGentleCloseWaitsForRepliesAndAnAbortOnlyForTheWriter(t *testing.T) {
	l := opened(Established | LoggedIn)
	l.apply(ending{inputEnded, Shutdown, nil})
	assert.Equal(t, Finishing, l.check(0, deadlines, activity{busy: true}).phase)
	last := l.check(0, deadlines, activity{})
	assert.Equal(t, verdict{phase: Finished, next: clock.Never, ending: ending{Aborted, Shutdown, nil}}, last)

	l.apply(last.ending)
	assert.Equal(t, Finishing, l.check(0, deadlines, activity{busy: true, writing: true}).phase)
	assert.Equal(t, Dead, l.check(0, deadlines, activity{busy: true}).phase)
}

func TestIdleAndLoginDeadlines(t *testing.T) {
	l := opened(Established)
	assert.Equal(t, second(10), l.check(0, deadlines, activity{}).next)
	assert.Equal(t, LoginTimeout, l.check(second(10), deadlines, activity{busy: true}).ending.reason)

	l = opened(Established | LoggedIn)
	assert.Equal(t, second(1200), l.check(second(600), deadlines, activity{busy: true}).next)
	assert.Equal(t, IdleTimeout, l.check(second(600), deadlines, activity{}).ending.reason)
}

func TestTrickleDoesNotMoveTheReadDeadline(t *testing.T) {
	l, midFrame := opened(Established|LoggedIn), activity{reading: true}
	l.read(second(1), false, true)
	l.read(second(20), false, true)
	assert.Equal(t, second(31), l.check(second(20), deadlines, midFrame).next)
	l.read(second(25), true, true)
	assert.Equal(t, second(55), l.check(second(31), deadlines, midFrame).next)
	assert.Equal(t, ReadTimeout, l.check(second(55), deadlines, midFrame).ending.reason)
}

func TestBlockedWriteIsRetriedOnceForEachStall(t *testing.T) {
	l, blocked := opened(Established|LoggedIn), activity{busy: true, blocked: true}
	l.wrote(second(1), 100, false)
	assert.True(t, l.check(second(21), deadlines, blocked).retryWrite)
	l.wrote(second(21), progressBytes, false)
	assert.Equal(t, second(41), l.check(second(21), deadlines, blocked).next)
	assert.True(t, l.check(second(41), deadlines, blocked).retryWrite)
	l.wrote(second(41), 100, false)
	assert.Equal(t, WriteTimeout, l.check(second(42), deadlines, blocked).ending.reason)
}

func TestAnyLifeEndsWithOneRecordAndAReasonThatThenStands(t *testing.T) {
	kinds := []Flag{PeerClosed, Draining, inputEnded, Disconnected, Refusing, Aborted, Expelled}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		l, now := opened(Flag(random.IntN(4))), clock.Instant(1)
		var recorded []ending
		apply := func(e ending) {
			if l.apply(e)&recordClose != 0 {
				recorded = append(recorded, l.why)
			}
		}
		for range random.IntN(6) {
			apply(ending{kinds[random.IntN(len(kinds))], Reason(random.IntN(int(reasonCount))), nil})
		}
		// Left alone, with or without a reply that is never read, it closes after a few looks.
		blocked := random.IntN(2) == 0
		l.wrote(now, 0, !blocked)
		var v verdict
		for looks := 0; v.phase < Finished; looks++ {
			require.Less(t, looks, 8, "seed %d", seed)
			v = l.check(now, deadlines, activity{busy: blocked, blocked: blocked})
			if v.ending.event != 0 {
				apply(v.ending)
			} else if !v.retryWrite {
				require.Greater(t, v.next, now, "seed %d", seed)
				now = v.next
			}
		}
		for _, kind := range kinds {
			apply(ending{kind, SocketFailed, errCause})
		}
		require.Equal(t, []ending{l.why}, recorded, "seed %d", seed)
	}
}
