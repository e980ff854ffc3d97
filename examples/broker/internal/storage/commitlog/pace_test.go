package commitlog

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func logToCompact(t *testing.T) *Log {
	l := mustOpen(t, t.TempDir(), rollingAt(1<<20), false)
	put(t, l, "a=1", "b=1", "a=2")
	put(t, l, "b=2", "c=1")
	return l
}

func TestTheThrottleIsToldOfBothReadsAndOfTheCopy(t *testing.T) {
	l, rules := logToCompact(t), eager
	before, counted := l.Size(), int64(0)
	rules.Throttle = func(bytes int64) time.Duration {
		counted += bytes
		return 0
	}
	require.True(t, mustCompact(t, l, rules, 0))
	assert.Equal(t, 2*before+l.Size(), counted)
}

func TestAThrottledPassHoldsNothingUpAndGivesWay(t *testing.T) {
	for name, c := range map[string]struct {
		interrupt func(*Log, context.CancelFunc) error
		want      error
	}{
		"shutdown":   {func(_ *Log, cancel context.CancelFunc) error { cancel(); return nil }, context.Canceled},
		"close":      {func(l *Log, _ context.CancelFunc) error { return l.Close() }, ErrClosed},
		"deletion":   {func(l *Log, _ context.CancelFunc) error { l.Abandon(); return nil }, ErrClosed},
		"truncation": {func(l *Log, _ context.CancelFunc) error { return l.Truncate(4) }, nil},
	} {
		for phase, passes := range map[string]int64{"reading keys": 0, "copying": 1} {
			t.Run(name+" while "+phase, func(t *testing.T) {
				l, rules := logToCompact(t), eager
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				allowed, interrupted := passes*l.Size(), false
				rules.Throttle = func(bytes int64) time.Duration {
					if allowed -= bytes; allowed >= 0 {
						return 0
					}
					if !interrupted { // on the pass's own goroutine, so a lock that it held would never be freed
						interrupted = true
						require.NoError(t, c.interrupt(l, cancel))
					}
					return time.Millisecond
				}
				done, err := l.Compact(ctx, rules, l.Bounds().End, time.Now())
				require.ErrorIs(t, err, c.want)
				assert.False(t, done)
				assert.NoFileExists(t, filepath.Join(l.dir, compactingName))
			})
		}
	}
}
