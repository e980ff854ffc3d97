package commitlog

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/internal/seeded"
	"github.com/sluice/sluice/protocol/records"
)

const (
	batchBytes = 1000
	perSegment = 20
)

// fill appends n batches of batchBytes each, and returns their values.
func fill(t require.TestingT, l *Log, n int) (values []string) {
	for i := range n {
		values = append(values, fmt.Sprintf("%930d", i))
		b := batchtest.Plain(t, int64(i%64), values[i])
		require.Len(t, b, batchBytes)
		mustAppend(t, l, b)
	}
	return values
}

func rewrite(t require.TestingT, path string, edit func([]byte) []byte) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, edit(data), 0o644))
}

func TestRecoveryKeepsExactlyTheBatchesBeforeTheDamage(t *testing.T) {
	root := seeded.QuickDir(t)
	rapid.Check(t, func(t *rapid.T) {
		dir := filepath.Join(root, "topic-0")
		require.NoError(t, os.RemoveAll(dir))
		config := rollingAt(perSegment * batchBytes)
		l := mustOpen(t, dir, config, false)
		values := fill(t, l, 50)
		abandon(l)

		victim := rapid.IntRange(0, len(values)-1).Draw(t, "batch")
		s := l.segments[victim/perSegment]
		at := victim%perSegment*batchBytes + rapid.IntRange(0, batchBytes-1).Filter(func(i int) bool {
			return i < 12 || i >= 16 // nothing protects the leader epoch
		}).Draw(t, "byte")
		if rapid.Bool().Draw(t, "torn") {
			require.NoError(t, os.Truncate(s.path(logSuffix), int64(at)))
		} else {
			rewrite(t, s.path(logSuffix), func(data []byte) []byte { data[at] ^= 0x40; return data })
			require.NoError(t, s.removeFiles(sealSuffix)) // as if it had never been flushed
		}

		l = mustOpen(t, dir, config, false)
		require.EqualValues(t, victim, mustAppend(t, l, batchtest.Plain(t, 0, "next")))
		abandon(l)
		l = mustOpen(t, dir, config, false)
		require.Equal(t, append(values[:victim], "next"), readAll(t, l))
		require.Len(t, filesOf(t, dir, logSuffix), victim/perSegment+1)
	})
}

func TestGarbageAfterACleanShutdownIsCut(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	values := fill(t, l, 10)
	require.NoError(t, l.Close())
	path := l.active().path(logSuffix)
	rewrite(t, path, func(data []byte) []byte { return append(data, make([]byte, 4096)...) })

	assert.Equal(t, values, readAll(t, mustOpen(t, l.dir, l.config, true)))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.EqualValues(t, 10*batchBytes, info.Size())
}

func TestOnlyAnUncleanStartRechecksTheLastSegment(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	fill(t, l, 10)
	require.NoError(t, l.Close())
	rewrite(t, l.active().path(logSuffix), func(data []byte) []byte { data[batchBytes+100]++; return data })

	trusting := mustOpen(t, l.dir, l.config, true)
	assert.EqualValues(t, 10, trusting.Bounds().End)
	_, err := trusting.FirstAtOrAfter(1, new(records.Budget))
	require.ErrorContains(t, err, "damaged at byte 1000")
	assert.EqualValues(t, 1, mustOpen(t, l.dir, l.config, false).Bounds().End)
}

func TestBadIndexesAreRebuilt(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"empty":     func([]byte) []byte { return nil },
		"ragged":    func(data []byte) []byte { return data[:len(data)-3] },
		"zeroed":    func(data []byte) []byte { return make([]byte, len(data)) },
		"misplaced": func(data []byte) []byte { data[len(data)-1]++; return data },
	} {
		for _, suffix := range []string{offsetIndexSuffix, timeIndexSuffix} {
			t.Run(name+suffix, func(t *testing.T) {
				l := newLog(t, rollingAt(perSegment*batchBytes))
				values := fill(t, l, 30)
				require.NoError(t, l.Close())
				path := l.segments[0].path(suffix)
				want, err := os.ReadFile(path)
				require.NoError(t, err)
				rewrite(t, path, damage)

				assert.Equal(t, values, readAll(t, mustOpen(t, l.dir, l.config, true)))
				got, err := os.ReadFile(path)
				require.NoError(t, err)
				assert.Equal(t, want, got)
			})
		}
	}
}

func TestFailedSealIsReportedAndLosesNothing(t *testing.T) {
	dir := t.TempDir()
	obstacle := filepath.Join(dir, "00000000000000000000.timeindex")
	require.NoError(t, os.Mkdir(obstacle, 0o755))
	l := mustOpen(t, dir, rollingAt(perSegment*batchBytes), false)
	values := fill(t, l, 30)
	require.ErrorContains(t, l.Close(), "timeindex")
	assert.Equal(t, values, readAll(t, l))

	require.NoError(t, os.Remove(obstacle))
	assert.Equal(t, values, readAll(t, mustOpen(t, dir, l.config, false)))
}

func TestALostFirstSegmentIsNotTakenForRetention(t *testing.T) {
	l := newLog(t, rollingAt(perSegment*batchBytes))
	fill(t, l, 30)
	require.NoError(t, l.Close())
	require.NoError(t, os.Remove(l.segments[0].path(logSuffix)))
	replicated := l.config
	replicated.Replicated = true

	_, err := Open(l.dir, replicated, true)
	require.ErrorIs(t, err, ErrDamaged)
	for _, config := range []Config{l.config, replicated} { // a lone log serves the rest, and forgets the loss
		assert.Equal(t, Bounds{Start: perSegment, End: 30}, mustOpen(t, l.dir, config, true).Bounds())
	}
}
