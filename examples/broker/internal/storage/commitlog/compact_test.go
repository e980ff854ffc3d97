package commitlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/internal/seeded"
	"github.com/sluice/sluice/protocol/records"
)

// A stored record is one that a consumer has read. An empty value is a tombstone.
type stored struct {
	offset, timestamp int64
	key, value        string
}

// keyed takes "key=value" or, for a tombstone, "key".
func keyed(t require.TestingT, codec records.Codec, timestamp int64, pairs ...string) kmsg.RecordBatch {
	held := batchtest.Records(timestamp, pairs...)
	for i, pair := range pairs {
		key, value, set := strings.Cut(pair, "=")
		if held[i].Key, held[i].Value = []byte(key), nil; set {
			held[i].Value = []byte(value)
		}
	}
	return batchtest.New(t, codec, held)
}

// put appends a batch for each pair, and then rolls.
func put(t require.TestingT, l *Log, pairs ...string) {
	for _, pair := range pairs {
		mustAppend(t, l, batchtest.Encode(keyed(t, records.None, 0, pair)))
	}
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	require.NoError(t, l.roll())
	l.sealer.Wait()
}

// consume reads as a client does, and returns what it got before any error.
func consume(t require.TestingT, l *Log, from int64) (held []stored, err error) {
	for end := l.Bounds().End; from < end; {
		s, err := l.ReadBelow(end, from, 3000, true)
		if err != nil {
			return held, err
		}
		if s.Length == 0 && s.Bounds.End > end { // later records have replaced the rest
			break
		}
		require.NotZero(t, s.Length)
		for b := range records.Batches(drain(t, s)) {
			require.True(t, b.Intact())
			for _, r := range batchtest.Decode(t, b) {
				if r.Offset >= from {
					held = append(held, stored{r.Offset, r.Timestamp.UnixMilli(), string(r.Key), string(r.Value)})
				}
			}
			require.GreaterOrEqual(t, b.LastOffset(), from)
			from = b.LastOffset() + 1
		}
	}
	return held, nil
}

func mustConsume(t require.TestingT, l *Log) []stored {
	held, err := consume(t, l, l.Bounds().Start)
	require.NoError(t, err)
	return held
}

func pairsIn(t require.TestingT, l *Log) (pairs []string) {
	for _, r := range mustConsume(t, l) {
		pairs = append(pairs, strings.TrimSuffix(r.key+"="+r.value, "="))
	}
	return pairs
}

// table is what a reader ends up with.
func table(held []stored) map[string]stored {
	latest := map[string]stored{}
	for _, r := range held {
		latest[r.key] = r
	}
	maps.DeleteFunc(latest, func(_ string, r stored) bool { return r.value == "" })
	return latest
}

var eager = Compaction{TombstoneMillis: 1000, MaxKeys: 1000}

func mustCompact(t require.TestingT, l *Log, rules Compaction, nowMillis int64) bool {
	l.sealer.Wait()
	done, err := l.Compact(context.Background(), rules, l.Bounds().End, time.UnixMilli(nowMillis))
	require.NoError(t, err)
	return done
}

// follow copies about maxBytes at a time as a follower does, and reports whether it has caught up.
func follow(t require.TestingT, follower, leader *Log, maxBytes int64) bool {
	bounds := leader.Bounds()
	if follower.Bounds().End < bounds.Start {
		require.NoError(t, follower.RestartAt(bounds.Start))
	}
	s, err := leader.Read(follower.Bounds().End, maxBytes, true)
	require.NoError(t, err)
	require.NoError(t, follower.Replicate(drain(t, s), math.MaxInt32, bounds.End))
	require.NoError(t, follower.DeleteBefore(bounds.Start))
	return !s.More
}

func TestCleanedLogsAgreeWithAModel(t *testing.T) {
	root := seeded.QuickDir(t)
	rapid.Check(t, func(t *rapid.T) {
		require.NoError(t, os.RemoveAll(filepath.Join(root, "topic")))
		config := rollingAt(rapid.SampledFrom([]int32{1500, 12_000}).Draw(t, "segment"))
		logs := [2]*Log{mustOpen(t, filepath.Join(root, "topic", "leader"), config, false), mustOpen(t, filepath.Join(root, "topic", "follower"), config, false)}
		defer func() { abandon(logs[0]); abandon(logs[1]) }()
		var written []stored // by offset
		var committed int64
		var epoch int32
		var sequences [3]int32
		var lastSent [3]records.Batch

		check := func(t *rapid.T, l *Log) {
			start, held := l.Bounds().Start, mustConsume(t, l)
			require.EqualValues(t, len(written), l.Bounds().End)
			require.Equal(t, table(written[start:]), table(held))
			if len(written) < 60 { // it reads from every offset
				requireReadableReplies(t, l, held)
			}
			largest, limit := int64(-1), rapid.Int64Range(start, int64(len(written))).Draw(t, "limit")
			if s, _ := l.Read(limit, 1, true); s.Length > 0 {
				limit = records.Batch(drain(t, s)).BaseOffset()
			}
			for _, r := range held {
				require.Equal(t, written[r.offset], r)
				if r.offset < limit {
					largest = max(largest, r.timestamp)
				}
			}
			got, err := l.MaxTimestamp(limit, new(records.Budget))
			require.NoError(t, err)
			require.Equal(t, largest, got)
			for target := int64(0); target < int64(len(written))+40; target += 7 + int64(len(written))/10 {
				want := int64(-1)
				if i := slices.IndexFunc(held, func(r stored) bool { return r.timestamp >= target }); i >= 0 {
					want = held[i].offset
				}
				match, err := l.FirstAtOrAfter(target, new(records.Budget))
				require.NoError(t, err)
				require.Equal(t, want, match.Offset, "at or after %d", target)
			}
			for _, b := range lastSent {
				if b != nil && b.BaseOffset() >= start {
					offset, repeated, err := l.history.Producers.Check(producers.StampOf(b), true)
					require.NoError(t, err)
					require.True(t, repeated)
					require.Equal(t, b.BaseOffset(), offset)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				for range rapid.IntRange(1, 25).Draw(t, "batches") {
					pairs := rapid.SliceOfN(rapid.StringMatching(`[a-h](=v|=w{200})?`), 1, 4).Draw(t, "pairs")
					timestamp := max(0, int64(len(written))+rapid.Int64Range(-30, 30).Draw(t, "skew"))
					sent := keyed(t, rapid.SampledFrom([]records.Codec{records.None, records.None, records.Snappy}).Draw(t, "codec"), timestamp, pairs...)
					id := rapid.IntRange(0, 2).Draw(t, "producer")
					sent.ProducerID, sent.FirstSequence = int64(id), sequences[id]
					lastSent[id], sequences[id] = batchtest.Encode(sent), sequences[id]+sent.NumRecords
					epoch += rapid.SampledFrom([]int32{0, 0, 0, 0, 0, 0, 1}).Draw(t, "elections")
					_, err := logs[0].Append(lastSent[id], epoch)
					require.NoError(t, err)
					for i, pair := range pairs {
						key, value, _ := strings.Cut(pair, "=")
						written = append(written, stored{int64(len(written)), timestamp + int64(i), key, value})
					}
				}
				committed = int64(len(written))
			},
			"append and truncate": func(t *rapid.T) {
				for range rapid.IntRange(1, 8).Draw(t, "batches") {
					_, err := logs[0].Append(batchtest.Encode(keyed(t, records.None, 0, "a="+strings.Repeat("x", 500))), epoch)
					require.NoError(t, err)
				}
				logs[0].sealer.Wait()
				_, err := logs[0].Compact(context.Background(), Compaction{TombstoneMillis: math.MaxInt64, MaxKeys: 100}, committed, time.Now())
				require.NoError(t, err)
				require.NoError(t, logs[0].Truncate(committed))
			},
			"compact": func(t *rapid.T) {
				rules := Compaction{TombstoneMillis: math.MaxInt64, MaxKeys: rapid.SampledFrom([]int{1, 3, 100}).Draw(t, "keys")}
				if logs[1].Bounds().End == committed { // or it could miss a tombstone, as in Kafka
					rules.TombstoneMillis = 0
				}
				mustCompact(t, logs[rapid.IntRange(0, 1).Draw(t, "log")], rules, time.Now().UnixMilli())
			},
			"delete": func(t *rapid.T) {
				l := logs[0]
				want := min(l.Bounds().Start+rapid.Int64Range(0, 20).Draw(t, "records"), committed)
				require.NoError(t, l.DeleteBefore(want))
				require.Equal(t, want, l.Bounds().Start)
			},
			"expire": func(t *rapid.T) {
				keep := Retention{Millis: -1, Bytes: rapid.SampledFrom([]int64{-1, -1, 0, 8000}).Draw(t, "bytes")}
				_, err := logs[0].Expire(keep, committed, time.Now())
				require.NoError(t, err)
			},
			"follow": func(t *rapid.T) {
				for !follow(t, logs[1], logs[0], 2000) {
					if rapid.IntRange(0, 9).Draw(t, "pause") == 0 {
						return
					}
				}
				check(t, logs[1])
				if bounds := logs[0].Bounds(); bounds.Start < bounds.End {
					require.Equal(t, logs[0].Tip(), logs[1].Tip())
					for e := logs[0].EpochAt(bounds.Start); e < epoch; e++ {
						require.Equal(t, max(logs[0].EndOfEpoch(e).End, bounds.Start), max(logs[1].EndOfEpoch(e).End, bounds.Start))
					}
				}
			},
			"restart": func(t *rapid.T) {
				i, clean := rapid.IntRange(0, 1).Draw(t, "log"), rapid.Bool().Draw(t, "clean")
				before := logs[i].Bounds()
				if clean {
					require.NoError(t, logs[i].Close())
				}
				abandon(logs[i])
				logs[i] = mustOpen(t, logs[i].dir, config, clean)
				require.Equal(t, before, logs[i].Bounds())
			},
			"": func(t *rapid.T) { check(t, logs[0]) },
		})
	})
}

func TestCompactionKeepsTheLastOfEachKeyInEveryCodec(t *testing.T) {
	for codec := range records.Zstd + 1 {
		l := newLog(t, rollingAt(1<<20))
		for range 2 { // so that an encoder is used again
			mustAppend(t, l, batchtest.Encode(keyed(t, codec, 10, "a=1", "b=1", "a=2", "c=1")))
		}
		mustAppend(t, l, batchtest.Encode(keyed(t, codec, 10, "d=1", "d=2")))
		mustAppend(t, l, batchtest.Plain(t, 0, "has no key"))
		put(t, l, "c=2")
		mustAppend(t, l, batchtest.Encode(keyed(t, codec, 20, "b=active")))

		require.True(t, mustCompact(t, l, eager, 0))
		assert.Equal(t, []stored{{5, 11, "b", "1"}, {6, 12, "a", "2"}, {9, 11, "d", "2"}, {11, 0, "c", "2"}, {12, 20, "b", "active"}}, mustConsume(t, l))
		s, err := l.ReadBelow(13, 0, 1, true)
		require.NoError(t, err)
		assert.Equal(t, codec, records.Batch(drain(t, s)).Codec())
		assert.False(t, mustCompact(t, l, eager, 0), "nothing is new")
	}
}

func TestTombstonesStayForTheirTimeEvenAcrossARestart(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	put(t, l, "a=1", "b=1", "a")
	rules := Compaction{TombstoneMillis: 100_000, MaxKeys: 10, MinDirtyRatio: 0.5}
	require.True(t, mustCompact(t, l, rules, 1_000_000))
	require.NoError(t, l.Close())
	l = mustOpen(t, l.dir, l.config, true)
	assert.False(t, mustCompact(t, l, rules, 1_099_999))
	assert.Equal(t, []string{"b=1", "a"}, pairsIn(t, l))

	require.True(t, mustCompact(t, l, rules, 1_199_999), "though nothing is new")
	assert.Equal(t, []string{"b=1"}, pairsIn(t, l))
	assert.Equal(t, Bounds{End: 3}, l.Bounds())
	assert.False(t, mustCompact(t, l, rules, 9_000_000))
}

func TestTombstoneTimesTakeBoundedRoom(t *testing.T) {
	var c checkpoint
	for now := range int64(16_000) {
		(&pass{to: now + 1, newTombstones: true}).record(&c, Compaction{TombstoneMillis: 16_000}, now)
	}
	assert.InDelta(t, 24, len(c.Tombstones), 10)
}

func TestWhatCompactionWaitsFor(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	put(t, l, "a=1", "b=1", "c=1", "c=2")
	done, err := l.Compact(t.Context(), eager, 3, time.Now())
	require.NoError(t, err)
	assert.False(t, done, "the high watermark")
	rules := Compaction{MinLagMillis: 50, MinDirtyRatio: 0.5, MaxKeys: 10}
	assert.False(t, mustCompact(t, l, rules, 49), "the lag")
	assert.True(t, mustCompact(t, l, rules, 50))
	put(t, l, "a=2", "b=2")
	assert.False(t, mustCompact(t, l, rules, 50), "the ratio")
	put(t, l, "c=3")
	assert.True(t, mustCompact(t, l, rules, 50))
	assert.Equal(t, []string{"a=2", "b=2", "c=3"}, pairsIn(t, l))
	assert.Len(t, filesOf(t, l.dir, logSuffix), 2, "the segments are merged")
}

func TestTruncatingWhatReplacedARecordStartsTheLogAgain(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	put(t, l, "a=1", "b=1", "a=2")
	mustCompact(t, l, eager, 0)
	require.NoError(t, l.Truncate(2))
	assert.Equal(t, Bounds{}, l.Bounds(), "or it would lack a for good")
}

func TestConsumersAreNotSentOnlyEmptyBatches(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	for _, pair := range []string{"a=1", "a=2", "a=3"} {
		put(t, l, pair)
	}
	l.SetLimits(100, math.MaxInt64) // so that none are merged
	mustCompact(t, l, eager, 0)
	s, err := l.ReadBelow(3, 0, 1, true)
	require.NoError(t, err)
	assert.Equal(t, []string{"3"}, batchtest.Values(t, drain(t, s)))
}

func snapshotOf(t require.TestingT, dir string) map[string][]byte {
	files := map[string][]byte{}
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		files[entry.Name()], err = os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
	}
	return files
}

func restore(t require.TestingT, dir string, files map[string][]byte) {
	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, os.MkdirAll(dir, 0o755))
	for name, data := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
}

// Of what follows the checkpoint's change, a crash may keep any part that keeps the first seal's removal before the rename.
func TestACrashDuringCompactionLosesNothing(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	put(t, l, "a=1", "b=1")
	put(t, l, "a=2", "c=1")
	put(t, l, "b", "c=2", "a=3")
	before, all := snapshotOf(t, l.dir), pairsIn(t, l)
	mustCompact(t, l, eager, 0)
	after, first := snapshotOf(t, l.dir), fmt.Sprintf("%020d", 0)
	require.NoError(t, l.amend(func(c *checkpoint) { *c = checkpoint{GapsBelow: c.GapsBelow} }))
	before[checkpointName] = snapshotOf(t, l.dir)[checkpointName]
	delete(before, first+sealSuffix)

	dir := filepath.Join(seeded.QuickDir(t), "topic-0")
	rapid.Check(t, func(t *rapid.T) {
		files, want := maps.Clone(before), all
		if rapid.Bool().Draw(t, "renamed") {
			want = []string{"b", "c=2", "a=3"}
			for _, name := range slices.Sorted(maps.Keys(before)) {
				if name == first+logSuffix || name != checkpointName && rapid.Bool().Draw(t, name) {
					if files[name] = after[name]; after[name] == nil {
						delete(files, name)
					}
				}
			}
		} else {
			files[compactingName] = after[first+logSuffix][:rapid.IntRange(0, 100).Draw(t, "written")]
		}
		restore(t, dir, files)
		reopened := mustOpen(t, dir, l.config, false)
		defer abandon(reopened)
		require.Equal(t, want, pairsIn(t, reopened))
		require.NoFileExists(t, filepath.Join(dir, compactingName))
		require.Len(t, filesOf(t, dir, logSuffix), len(reopened.segments))
		mustCompact(t, reopened, eager, 0)
		require.Equal(t, []string{"b", "c=2", "a=3"}, pairsIn(t, reopened))
	})
}

func TestAFailedOrOvertakenCompactionChangesNothing(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	put(t, l, "a=1")
	put(t, l, "b=1", "a=2")
	before := snapshotOf(t, l.dir)
	onSync(t, func(*os.File) error { return syscall.ENOSPC })
	_, err := l.Compact(t.Context(), eager, 3, time.Now())
	require.ErrorIs(t, err, syscall.ENOSPC)
	assert.Equal(t, before, snapshotOf(t, l.dir))

	onSync(t, func(*os.File) error { return l.Truncate(2) })
	assert.False(t, mustCompact(t, l, eager, 0))
	assert.Equal(t, []string{"a=1", "b=1"}, pairsIn(t, l))
	_, err = os.Stat(filepath.Join(l.dir, compactingName))
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestReadersSeeWholeBatchesWhileSegmentsAreReplaced(t *testing.T) {
	config := rollingAt(6000)
	config.Files = NewFiles(1)
	l := mustOpen(t, seeded.QuickDir(t), config, false)
	ctx, stop := context.WithCancel(t.Context())
	var group sync.WaitGroup
	repeat := func(step func()) {
		group.Go(func() {
			for ctx.Err() == nil {
				step()
			}
		})
	}
	repeat(func() {
		_, err := l.Compact(t.Context(), eager, l.Bounds().End, time.Now())
		assert.NoError(t, err)
	})
	repeat(func() {
		_, err := l.Expire(Retention{Millis: -1, Bytes: 20_000}, l.Bounds().End, time.Now())
		assert.NoError(t, cmp.Or(err, l.Sync()))
	})
	repeat(func() {
		held, err := consume(t, l, l.Bounds().Start)
		assert.True(t, err == nil || errors.Is(err, kerr.OffsetOutOfRange), err)
		for _, r := range held {
			assert.Equal(t, fmt.Sprintf("%400d", r.offset), r.value)
		}
		_, err = l.FirstAtOrAfter(l.Bounds().Start, new(records.Budget))
		assert.NoError(t, err)
	})
	for i := range int64(1000) {
		mustAppend(t, l, batchtest.Encode(keyed(t, records.None, i, fmt.Sprintf("%d=%400d", i*i%61, i))))
		if i%20 == 0 {
			l.sealer.Wait()
		}
	}
	stop()
	group.Wait()
	want := mustConsume(t, l)
	require.NoError(t, l.Close())
	assert.Zero(t, config.Files.open.Load())
	assert.Equal(t, want, mustConsume(t, mustOpen(t, l.dir, config, false)))
}
