package commitlog

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/internal/seeded"
	"github.com/sluice/sluice/protocol/records"
)

func TestMain(m *testing.M) { seeded.Main(m) }

func rollingAt(segmentBytes int32) Config {
	return Config{SegmentBytes: segmentBytes, SegmentMillis: math.MaxInt64, Files: NewFiles(100), Logger: slog.New(slog.DiscardHandler)}
}

func mustOpen(t require.TestingT, dir string, config Config, clean bool) *Log {
	l, err := Open(dir, config, clean)
	require.NoError(t, err)
	return l
}

func newLog(t testing.TB, config Config) *Log {
	l := mustOpen(t, filepath.Join(t.TempDir(), "topic-0"), config, false)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	return l
}

// abandon leaves the files as the death of the process would.
func abandon(l *Log) {
	l.sealer.Wait()
	l.Abandon()
}

func mustAppend(t require.TestingT, l *Log, b records.Batch) int64 {
	offset, err := l.Append(b, 7)
	require.NoError(t, err)
	return offset
}

func drain(t require.TestingT, s Slice) []byte {
	defer s.Release()
	data := make([]byte, s.Length)
	if s.Length > 0 {
		_, err := s.File.ReadAt(data, s.Position)
		require.NoError(t, err)
	}
	return data
}

func readAll(t require.TestingT, l *Log) (values []string) {
	for int64(len(values)) < l.Bounds().End {
		s, err := l.Read(int64(len(values)), 1<<30, true)
		require.NoError(t, err)
		more := batchtest.Values(t, drain(t, s))
		require.NotEmpty(t, more)
		values = append(values, more...)
	}
	return values
}

func filesOf(t require.TestingT, dir, suffix string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, "*"+suffix))
	require.NoError(t, err)
	return paths
}

func TestLogAgreesWithAModel(t *testing.T) {
	root := seeded.QuickDir(t)
	rapid.Check(t, func(t *rapid.T) {
		dir := filepath.Join(root, "topic-0")
		require.NoError(t, os.RemoveAll(dir))
		config := rollingAt(40_000)
		l := mustOpen(t, dir, config, false)
		defer func() { abandon(l) }()
		var holders []records.Batch // by offset
		var timestamps []int64
		var epoch int32

		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				for range rapid.IntRange(1, 12).Draw(t, "batches") {
					value := strings.Repeat("v", rapid.SampledFrom([]int{0, 200, 900, 2000}).Draw(t, "size"))
					count := rapid.IntRange(1, 3).Draw(t, "count")
					timestamp := max(0, int64(len(holders))+rapid.Int64Range(-30, 30).Draw(t, "skew"))
					sent := batchtest.New(t, records.None, batchtest.Records(timestamp, slices.Repeat([]string{value}, count)...))
					sent.ProducerID, sent.FirstSequence = rapid.Int64Range(0, 2).Draw(t, "producer"), 0
					for _, held := range holders {
						if held.ProducerID() == sent.ProducerID {
							sent.FirstSequence++
						}
					}
					b := batchtest.Encode(sent)
					epoch += rapid.SampledFrom([]int32{0, 0, 0, 0, 1, 2}).Draw(t, "elections")
					offset, err := l.Append(b, epoch)
					require.NoError(t, err)
					require.EqualValues(t, len(holders), offset)
					for i := range int64(count) {
						holders, timestamps = append(holders, b), append(timestamps, timestamp+i)
					}
				}
			},
			"read": func(t *rapid.T) {
				for offset, want := range holders {
					s, err := l.Read(int64(offset), 1, true)
					require.NoError(t, err)
					require.Equal(t, want.LastOffset()+1 < int64(len(holders)), s.More)
					require.Equal(t, []byte(want), drain(t, s))
				}
			},
			"read below": func(t *rapid.T) {
				limit := rapid.IntRange(0, len(holders)).Draw(t, "limit")
				var want, got []byte
				for offset, b := range holders {
					if b.LastOffset() == int64(offset) && offset < limit {
						want = append(want, b...)
					}
				}
				for offset, more := int64(0), true; more; {
					s, err := l.ReadBelow(int64(limit), offset, 1<<20, true)
					require.NoError(t, err)
					data := drain(t, s)
					got, offset, more = append(got, data...), offset+int64(len(batchtest.Decode(t, data))), s.More
				}
				require.Equal(t, want, got)
			},
			"truncate": func(t *rapid.T) {
				offset := int64(max(0, len(holders)-rapid.IntRange(0, 40).Draw(t, "records")))
				require.NoError(t, l.Truncate(offset))
				if offset < int64(len(holders)) {
					offset = holders[offset].BaseOffset()
					holders, timestamps = holders[:offset], timestamps[:offset]
				}
			},
			"search": func(t *rapid.T) {
				for target := int64(0); target < int64(len(holders))+35; target += 3 {
					want := NoMatch
					if i := slices.IndexFunc(timestamps, func(ts int64) bool { return ts >= target }); i >= 0 {
						want = Match{Offset: int64(i), Timestamp: timestamps[i], LeaderEpoch: holders[i].LeaderEpoch()}
					}
					got, err := l.FirstAtOrAfter(target, new(records.Budget))
					require.NoError(t, err)
					require.Equal(t, want, got)
				}
			},
			"restart": func(t *rapid.T) {
				clean := rapid.Bool().Draw(t, "clean")
				if clean {
					require.NoError(t, l.Close())
				} else {
					abandon(l)
				}
				l = mustOpen(t, dir, config, clean)
			},
			"": func(t *rapid.T) {
				require.Equal(t, Bounds{End: int64(len(holders))}, l.Bounds())
				largest, err := l.MaxTimestamp(math.MaxInt64, new(records.Budget))
				require.NoError(t, err)
				require.Equal(t, slices.Max(append([]int64{-1}, timestamps...)), largest)
				requireHistory(t, l, holders, epoch)
			},
		})
	})
}

// requireHistory checks a log's epochs and producers against the batch at each of its offsets.
func requireHistory(t require.TestingT, l *Log, holders []records.Batch, lastEpoch int32) {
	for epoch := range lastEpoch + 2 {
		want := EpochEnd{Epoch: epoch}
		for _, b := range holders {
			if b.LeaderEpoch() <= epoch {
				want = EpochEnd{Epoch: b.LeaderEpoch(), End: b.LastOffset() + 1}
			}
		}
		require.Equal(t, want, l.EndOfEpoch(epoch))
	}
	newest := map[int64]records.Batch{}
	for _, b := range holders {
		newest[b.ProducerID()] = b
	}
	require.Len(t, l.history.Producers, len(newest))
	for _, b := range newest {
		offset, err := l.Append(slices.Clone(b), lastEpoch)
		require.NoError(t, err)
		require.Equal(t, b.BaseOffset(), offset, "a repeat is not written")
	}
}

func TestFilesAreInKafkasFormat(t *testing.T) {
	l := newLog(t, rollingAt(20_000))
	var log []byte
	var positions []uint32
	for i := range int64(7) { // 3,077 bytes each, so six fill a segment
		b := batchtest.Plain(t, 10*i, strings.Repeat("x", 3000), "")
		mustAppend(t, l, b)
		positions, log = append(positions, uint32(len(log))), append(log, b...)
	}
	require.NoError(t, l.Close())

	be := binary.BigEndian
	var index, timeIndex []byte
	for _, i := range []uint32{2, 4} {
		index = be.AppendUint32(be.AppendUint32(index, 2*i+1), positions[i])
	}
	for _, i := range []uint32{2, 4, 5} {
		timeIndex = be.AppendUint32(be.AppendUint64(timeIndex, uint64(10*i+1)), 2*i+1)
	}
	for name, want := range map[string][]byte{
		"00000000000000000000.log":       log[:positions[6]],
		"00000000000000000000.index":     index,
		"00000000000000000000.timeindex": timeIndex,
		"00000000000000000012.log":       log[positions[6]:],
	} {
		got, err := os.ReadFile(filepath.Join(l.dir, name))
		require.NoError(t, err)
		assert.Equal(t, want, got, name)
	}
}

func TestReadLimits(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	b := batchtest.Plain(t, 0, "value")
	size := int64(len(b))
	for range 3 {
		mustAppend(t, l, b)
	}
	for _, tc := range []struct {
		offset, maxBytes int64
		atLeastOne       bool
		length           int64
		more             bool
	}{
		{0, 1 << 20, false, 3 * size, false},
		{1, size + 5, false, size + 5, true},
		{1, size - 1, false, 0, true},
		{1, -1, true, size, true},
		{3, 1 << 20, true, 0, false},
	} {
		s, err := l.Read(tc.offset, tc.maxBytes, tc.atLeastOne)
		require.NoError(t, err)
		assert.Equal(t, tc.more, s.More, "%+v", tc)
		assert.Len(t, drain(t, s), int(tc.length), "%+v", tc)
	}
	for _, offset := range []int64{-1, 4} {
		s, err := l.Read(offset, 100, true)
		require.ErrorIs(t, err, kerr.OffsetOutOfRange)
		assert.Equal(t, Bounds{End: 3}, s.Bounds)
	}
	assert.Equal(t, 1, l.active().pins, "only the appender's pin is left")
}

func TestRollsByAge(t *testing.T) {
	config := rollingAt(1 << 20)
	config.SegmentMillis = 100
	l := newLog(t, config)
	for _, timestamp := range []int64{1000, 1100, 1101, 900} {
		mustAppend(t, l, batchtest.Plain(t, timestamp, "x"))
	}
	require.Len(t, l.segments, 2)
	assert.EqualValues(t, 2, l.active().base)
}

func TestRollsBeforeARelativeOffsetOverflows(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	huge := batchtest.New(t, records.None, batchtest.Records(0, "x"))
	huge.LastOffsetDelta = math.MaxInt32 - 1
	mustAppend(t, l, batchtest.Encode(huge))
	mustAppend(t, l, batchtest.Plain(t, 0, "fits"))
	mustAppend(t, l, batchtest.Plain(t, 0, "does not"))
	assert.EqualValues(t, math.MaxInt32+1, l.active().base)
}

func TestRefusedAppends(t *testing.T) {
	l := newLog(t, rollingAt(100))
	_, err := l.Append(batchtest.Plain(t, 0, strings.Repeat("x", 100)), 0)
	require.ErrorIs(t, err, kerr.RecordListTooLarge)
	require.NoError(t, l.Close())
	_, err = l.Append(batchtest.Plain(t, 0, "x"), 0)
	require.ErrorIs(t, err, ErrClosed)
	assert.NoDirExists(t, l.dir)
}

func TestSliceOutlivesItsLog(t *testing.T) {
	l := newLog(t, rollingAt(100))
	mustAppend(t, l, batchtest.Plain(t, 0, "first"))
	s, err := l.Read(0, 1000, true)
	require.NoError(t, err)
	mustAppend(t, l, batchtest.Plain(t, 0, "second"))
	require.NoError(t, l.Close())
	require.NoError(t, os.RemoveAll(l.dir))

	assert.Equal(t, []string{"first"}, batchtest.Values(t, drain(t, s)))
	assert.ErrorIs(t, s.File.Close(), os.ErrClosed, "the last release closes the file")
}

func TestShortWriteLeavesTheLogUndamaged(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	first := batchtest.Plain(t, 0, "before")
	mustAppend(t, l, first)
	large := batchtest.Plain(t, 0, strings.Repeat("x", 5000))

	// The kernel writes up to the limit and then fails, as on a full disk.
	var usual unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &usual))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1000, Max: usual.Max}))
	_, err := l.Append(large, 0)
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &usual))
	require.ErrorIs(t, err, unix.EFBIG)

	stored, err := os.ReadFile(l.active().path(logSuffix))
	require.NoError(t, err)
	assert.Equal(t, []byte(first), stored)
	assert.EqualValues(t, 1, mustAppend(t, l, batchtest.Plain(t, 0, "after")))
	assert.Equal(t, []string{"before", "after"}, readAll(t, l))
}

func TestReadersDoNotWaitForAnAppender(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	mustAppend(t, l, batchtest.Plain(t, 0, "x"))
	l.appendMu.Lock() // as during a slow write
	defer l.appendMu.Unlock()
	assert.Equal(t, []string{"x"}, readAll(t, l))
}

func TestConcurrentAppendsAndReads(t *testing.T) {
	const writers, each = 4, 300
	l := newLog(t, rollingAt(20_000))
	var group errgroup.Group
	for w := range writers {
		group.Go(func() error {
			for i := range each {
				b := batchtest.Plain(t, int64(i), fmt.Sprintf("%d/%100d", w, i))
				offset, err := l.Append(b, 0)
				if err != nil {
					return err
				}
				s, err := l.Read(offset, 0, true)
				if err != nil {
					return err
				}
				assert.Equal(t, []byte(b), drain(t, s))
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	assert.Len(t, readAll(t, l), writers*each)
}

func TestHotPathAllocatesNothing(t *testing.T) {
	l := newLog(t, rollingAt(1<<30))
	b := batchtest.Plain(t, 0, "x")
	var length int64
	assert.Zero(t, testing.AllocsPerRun(200, func() {
		offset, _ := l.Append(b, 0)
		s, _ := l.Read(offset, 1<<20, true)
		length = s.Length
		s.Release()
	}))
	assert.EqualValues(t, len(b), length)
}

func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{100, 16 << 10} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			l := newLog(b, rollingAt(1<<30))
			raw := batchtest.Plain(b, 0, strings.Repeat("x", size))
			b.SetBytes(int64(len(raw)))
			for b.Loop() {
				if _, err := l.Append(raw, 0); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
