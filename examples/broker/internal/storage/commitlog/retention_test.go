package commitlog

import (
	"math"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/protocol/records"
)

// Record n has timestamp n, and the segments start at 0, 20 and 40.
func TestRetention(t *testing.T) {
	for name, tc := range map[string]struct {
		keep                       Retention
		deleteBefore               int64
		committed, start, segments int64
	}{
		"no limits":             {Retention{-1, -1}, 0, 50, 0, 3},
		"just young enough":     {Retention{100 - 19, -1}, 0, 50, 0, 3},
		"just too old":          {Retention{100 - 20, -1}, 0, 50, 20, 2},
		"all too old":           {Retention{1, -1}, 0, 50, 50, 1},
		"too little would stay": {Retention{-1, 30*batchBytes + 1}, 0, 50, 0, 3},
		"enough stays":          {Retention{-1, 30 * batchBytes}, 0, 50, 20, 2},
		"not committed":         {Retention{0, 0}, 0, 39, 20, 2},
		"deleted":               {Retention{-1, -1}, 39, 50, 39, 2},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLog(t, rollingAt(perSegment*batchBytes))
			fill(t, l, 50)
			require.NoError(t, l.DeleteBefore(tc.deleteBefore))
			_, err := l.Expire(tc.keep, tc.committed, time.UnixMilli(100))
			require.NoError(t, err)
			abandon(l)
			assert.Len(t, filesOf(t, l.dir, logSuffix), int(tc.segments))
			assert.LessOrEqual(t, len(filesOf(t, l.dir, offsetIndexSuffix)), int(tc.segments))

			l = mustOpen(t, l.dir, l.config, false)
			assert.Equal(t, Bounds{Start: tc.start, End: 50}, l.Bounds())
			assert.Len(t, mustConsume(t, l), int(50-tc.start))
			_, err = l.Read(tc.start-1, 1, true)
			require.ErrorIs(t, err, kerr.OffsetOutOfRange)
		})
	}
}

func TestASegmentWithoutTimestampsIsAsOldAsItsFile(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	mustAppend(t, l, batchtest.Plain(t, records.NoTimestamp, "x"))
	for want, now := range []time.Time{time.Now(), time.Now().Add(2 * time.Hour)} {
		deleted, err := l.Expire(Retention{Millis: time.Hour.Milliseconds(), Bytes: -1}, 1, now)
		require.NoError(t, err)
		assert.Equal(t, want, deleted)
	}
}

// emptiedLog has a segment whose only record, from time 10, is compacted away, and then one from time 50.
func emptiedLog(t *testing.T) *Log {
	l := newLog(t, rollingAt(1<<20))
	for i, pair := range []string{"a=1", "a=2"} {
		mustAppend(t, l, batchtest.Encode(keyed(t, records.None, 10+40*int64(i), pair)))
		put(t, l)
	}
	l.SetLimits(100, math.MaxInt64) // so that none are merged
	require.True(t, mustCompact(t, l, eager, 60))
	return l
}

func startAfterExpiry(t *testing.T, l *Log, keepMillis int64, now time.Time) int64 {
	_, err := l.Expire(Retention{Millis: keepMillis, Bytes: -1}, l.Bounds().End, now)
	require.NoError(t, err)
	return l.Bounds().Start
}

func TestAnEmptiedSegmentExpiresWhenItsRecordsWouldHave(t *testing.T) {
	l := emptiedLog(t)
	for _, step := range []struct{ keep, start int64 }{{90, 0}, {89, 1}, {50, 1}, {49, 2}} {
		assert.Equal(t, step.start, startAfterExpiry(t, l, step.keep, time.UnixMilli(100)), "keeping %d ms", step.keep)
	}
}

func TestAnEmptiedSegmentWithANewFileShieldsNothing(t *testing.T) {
	follower, leader := newLog(t, rollingAt(100)), emptiedLog(t)
	for caughtUp := false; !caughtUp; {
		caughtUp = follow(t, follower, leader, 1000)
	}
	assert.EqualValues(t, 0, startAfterExpiry(t, follower, 50, time.UnixMilli(100)))
	assert.EqualValues(t, 2, startAfterExpiry(t, follower, 49, time.UnixMilli(100)))
}

func TestRecordsWithoutTimestampsKeepTheirAge(t *testing.T) {
	l, now := newLog(t, rollingAt(1<<20)), time.Now()
	for _, pair := range []string{"a=1", "a=2"} {
		mustAppend(t, l, batchtest.Encode(keyed(t, records.None, records.NoTimestamp, pair)))
	}
	put(t, l)
	require.NoError(t, os.Chtimes(filesOf(t, l.dir, logSuffix)[0], now, now.Add(-time.Hour)))
	mustAppend(t, l, batchtest.Encode(keyed(t, records.None, 0, "b=long expired")))
	require.True(t, mustCompact(t, l, eager, 0))
	assert.EqualValues(t, 0, startAfterExpiry(t, l, (61*time.Minute).Milliseconds(), now))
	assert.EqualValues(t, 3, startAfterExpiry(t, l, (59*time.Minute).Milliseconds(), now))
}

func TestASealThatCannotBeWrittenStopsNeitherSyncsNorRetention(t *testing.T) {
	l := mustOpen(t, t.TempDir(), rollingAt(perSegment*batchBytes), false)
	defer abandon(l)
	require.NoError(t, os.Mkdir(l.active().path(offsetIndexSuffix), 0o755))
	fill(t, l, 30)
	l.sealer.Wait()
	require.Error(t, l.sealErr)
	require.NoError(t, l.Sync())
	deleted, err := l.Expire(Retention{}, perSegment, time.Now())
	require.NoError(t, err)
	assert.Equal(t, 1, deleted)
}

func TestOffsetsDoNotGoBackIfDeletedRecordsWereNeverFlushed(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	fill(t, l, 10)
	require.NoError(t, l.DeleteBefore(8))
	abandon(l)
	require.NoError(t, os.Truncate(l.active().path(logSuffix), 3*batchBytes))
	assert.Equal(t, Bounds{Start: 8, End: 8}, mustOpen(t, l.dir, l.config, false).Bounds())
}

func TestASliceKeepsItsBytesWhateverHappensToItsSegment(t *testing.T) {
	for name, event := range map[string]func(*Log) error{
		"retention":  func(l *Log) error { _, err := l.Expire(Retention{}, 2, time.Now()); return err },
		"compaction": func(l *Log) error { _, err := l.Compact(t.Context(), eager, 2, time.Now()); return err },
		"truncation": func(l *Log) error { return l.Truncate(1) },
		"restart":    func(l *Log) error { return l.RestartAt(0) },
	} {
		l := newLog(t, rollingAt(1<<20))
		put(t, l, "a=1", "a=2")
		s, err := l.Read(0, 1000, true)
		require.NoError(t, err)
		require.NoError(t, event(l))
		put(t, l, "b=later", "c=later")
		now := pairsIn(t, l)
		assert.NotSubset(t, now, []string{"a=1", "a=2"}, name)

		assert.Equal(t, []string{"1", "2"}, batchtest.Values(t, drain(t, s)), name)
		assert.Zero(t, l.config.Files.open.Load(), name)
		abandon(l)
		assert.Equal(t, now, pairsIn(t, mustOpen(t, l.dir, l.config, false)), name)
	}
}

// A segment's fsync can take seconds, and these hold up a failover or the controller's next change.
func TestNothingWaitsForARolledSegmentsSync(t *testing.T) {
	for name, event := range map[string]func(*Log) error{
		"truncation": func(l *Log) error { return l.Truncate(5) },
		"retention":  func(l *Log) error { _, err := l.Expire(Retention{}, 30, time.Now()); return err },
		"deletion":   func(l *Log) error { l.Abandon(); return nil },
	} {
		disk := make(chan struct{})
		onSync(t, func(*os.File) error { <-disk; <-disk; return nil })
		l := newLog(t, rollingAt(perSegment*batchBytes))
		fill(t, l, 30)
		disk <- struct{}{} // the sync has begun
		require.NoError(t, event(l), name)
		close(disk)
		abandon(l)
		assert.Empty(t, filesOf(t, l.dir, sealSuffix), name)
		assert.Equal(t, l.Bounds(), mustOpen(t, l.dir, l.config, false).Bounds(), name)
	}
}

func TestARolledSegmentsFailedSyncIsFinal(t *testing.T) {
	onSync(t, func(*os.File) error { return syscall.EIO })
	l := mustOpen(t, t.TempDir(), rollingAt(1<<20), false)
	put(t, l, "a=1")
	onSync(t, func(*os.File) error { return nil })
	require.ErrorIs(t, l.Sync(), syscall.EIO)
	require.ErrorIs(t, l.Close(), syscall.EIO)
	assert.Empty(t, filesOf(t, l.dir, sealSuffix))
}

func TestReadersThatCanWaitKeepToTheLimitOnOpenFiles(t *testing.T) {
	config, root := rollingAt(1<<20), t.TempDir()
	config.Files = NewFiles(8)
	var logs []*Log
	for i := range 30 {
		logs = append(logs, mustOpen(t, filepath.Join(root, strconv.Itoa(i)), config, false))
		fill(t, logs[i], 1)
	}
	assert.EqualValues(t, 6, config.Files.open.Load())
	var held []Slice
	for _, l := range logs {
		s, err := l.Read(0, math.MaxInt32, false)
		require.NoError(t, err)
		require.Equal(t, s.Length == 0, s.More)
		held = append(held, s)
	}
	assert.EqualValues(t, 8, config.Files.open.Load())
	for i, l := range logs {
		assert.Len(t, readAll(t, l), 1)
		held[i].Release()
		l.Abandon()
	}
	assert.Zero(t, config.Files.open.Load())
}
