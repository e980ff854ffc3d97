package commitlog

import (
	"math"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/protocol/records"
)

// watchedLog has 1000 batches that this process wrote, and collects what it reports.
func watchedLog(t *testing.T) (*Log, *[]TroubleKind) {
	config, kinds := rollingAt(1<<20), new([]TroubleKind)
	config.OnTrouble = func(trouble Trouble) { *kinds = append(*kinds, trouble.Kind) }
	l := newLog(t, config)
	fill(t, l, 1000)
	return l, kinds
}

func TestARepeatedReadFindsWhatHasGoneBadSinceItWasWritten(t *testing.T) {
	for name, at := range map[string]int{"offset": 7, "length": 11, "epoch": 15, "records": 100} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, troubles := watchedLog(t)
				readTwice := func(offset int64) (int, error) {
					if first, err := l.Read(offset, math.MaxInt32, true); err == nil {
						first.Release()
					}
					time.Sleep(recheckAfter)
					again, err := l.Read(offset, math.MaxInt32, true)
					again.Release()
					return int(again.Length / batchBytes), err
				}
				batches, err := readTwice(300)
				require.NoError(t, err)
				require.Equal(t, 700, batches)
				require.Empty(t, *troubles)

				rewrite(t, l.active().path(logSuffix), func(data []byte) []byte { data[602*batchBytes+at] ^= 1; return data })
				time.Sleep(rememberReads)
				batches, err = readTwice(301)
				require.NoError(t, err)
				assert.Equal(t, 301, batches)
				assert.Equal(t, []TroubleKind{Corrupted}, *troubles)

				time.Sleep(rememberReads)
				_, err = readTwice(602)
				require.ErrorIs(t, err, ErrDamaged)
			})
		})
	}
}

func TestRechecksAreRationed(t *testing.T) {
	r, start, now := new(repeats), readStart{position: 1}, time.Now()
	const twoSecondsWorth = 2*recheckBytesPerSecond - auditBlockBytes
	var checked []time.Duration
	for since := time.Duration(0); since < 5*time.Second; since += 100 * time.Millisecond {
		if r.due(start, twoSecondsWorth, now.Add(since)) {
			checked = append(checked, since)
		}
	}
	assert.Equal(t, []time.Duration{recheckAfter, recheckAfter + 2*time.Second, recheckAfter + 4*time.Second}, checked)
}

func TestEveryReadThatTheDiskFailsIsReported(t *testing.T) {
	reads := map[string]func(*Log) error{
		"a fetch": func(l *Log) error { _, err := l.Read(5, 1, true); return err },
		"a search": func(l *Log) error {
			_, err := l.FirstAtOrAfter(0, new(records.Budget))
			return err
		},
		"a copy of the last batch": func(l *Log) error {
			return l.each(t.Context(), 999, new(int64(1000)), func(records.Batch, bool) error { return nil })
		},
	}
	before := readAt
	defer func() { readAt = before }()
	for name, read := range reads {
		for cause, want := range map[error][]TroubleKind{syscall.EIO: {Corrupted}, syscall.ENOMEM: nil} {
			l, troubles := watchedLog(t)
			readAt = func(*os.File, []byte, int64) (int, error) { return 0, cause }
			require.ErrorIs(t, read(l), cause, name)
			assert.Equal(t, want, *troubles, "%s: %v", name, cause)
		}
	}
}

func TestASegmentThatHasVanishedIsReported(t *testing.T) {
	l, troubles := watchedLog(t)
	require.NoError(t, l.Close())
	require.NoError(t, os.Remove(l.active().path(logSuffix)))
	_, err := l.Read(0, 1, true)
	require.ErrorIs(t, err, os.ErrNotExist)
	assert.Equal(t, []TroubleKind{Corrupted}, *troubles)
}
