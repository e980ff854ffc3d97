package commitlog

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/internal/seeded"
	"github.com/sluice/sluice/protocol/records"
)

// A specimen is a closed log with every kind of file: two compacted segments, two whole ones and a raised start.
type specimen struct {
	*Log
	files   map[string][]byte
	records []stored
}

func newSpecimen(t testing.TB) specimen {
	l := mustOpen(t, seeded.QuickDir(t), rollingAt(12_000), false)
	for i := range 80 {
		sent := keyed(t, records.None, int64(i), fmt.Sprintf("%d=%500d", i*i%53, i))
		sent.ProducerID, sent.FirstSequence = int64(i%2), int32(i/2)
		_, err := l.Append(batchtest.Encode(sent), int32(i/25))
		require.NoError(t, err)
		if i == 45 {
			require.True(t, mustCompact(t, l, eager, 0))
		}
	}
	require.NoError(t, l.DeleteBefore(2))
	require.NoError(t, l.Close())
	return specimen{l, snapshotOf(t, l.dir), mustConsume(t, l)}
}

// openDamaged requires that whatever is served is as it was written, and returns how much that is.
func (s specimen) openDamaged(t require.TestingT, dir, name string, data []byte, clean bool) (_ *Log, served int) {
	files := maps.Clone(s.files)
	files[name] = data
	restore(t, dir, files)
	l, err := Open(dir, s.config, clean)
	if name == checkpointName && err != nil {
		require.ErrorIs(t, err, durable.ErrDamaged)
		require.ErrorContains(t, err, name)
		require.Equal(t, files, snapshotOf(t, dir))
		return nil, 0
	}
	require.NoError(t, err)
	for _, want := range s.records {
		if want.offset >= l.Bounds().End {
			break
		}
		slice, err := l.ReadBelow(l.Bounds().End, want.offset, 1500, true)
		if err != nil {
			require.ErrorIs(t, err, ErrDamaged)
			require.ErrorContains(t, err, name)
			continue
		}
		for i, r := range batchtest.Decode(t, drain(t, slice)) {
			got := stored{r.Offset, r.Timestamp.UnixMilli(), string(r.Key), string(r.Value)}
			require.Equal(t, s.records[slices.Index(s.records, want)+i], got)
		}
		if served++; served%4 != 0 {
			continue
		}
		if match, err := l.FirstAtOrAfter(want.timestamp, new(records.Budget)); err == nil {
			require.Equal(t, want.offset, match.Offset)
		}
	}
	return l, served
}

func TestNoDamagedFileIsServedAsGood(t *testing.T) {
	s, dir := newSpecimen(t), filepath.Join(seeded.QuickDir(t), "topic-0")
	for _, suffix := range append([]string{checkpointName}, segmentSuffixes...) {
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(s.files)), func(name string) bool { return !strings.HasSuffix(name, suffix) })
		t.Run(suffix, rapid.MakeCheck(func(t *rapid.T) {
			name := rapid.SampledFrom(names).Draw(t, "file")
			l, served := s.openDamaged(t, dir, name, seeded.Damage(t, s.files[name]), rapid.Bool().Draw(t, "clean"))
			if l == nil {
				return
			}
			defer abandon(l)
			if suffix != logSuffix {
				require.Len(t, s.records, served, "the records are all whole")
				require.Equal(t, s.Bounds(), l.Bounds())
				require.Equal(t, s.history, l.history)
			}
		}))
	}
}

// No CRC covers a batch's offset or length.
func TestASealedBatchsOffsetAndLengthAreChecked(t *testing.T) {
	s := newSpecimen(t)
	for _, segment := range s.segments[:3] {
		name := filepath.Base(segment.path(logSuffix))
		var position int
		for b := range records.Batches(s.files[name]) {
			for bit := position % 7; bit < 12*8; bit += 7 {
				data := bytes.Clone(s.files[name])
				data[position+bit/8] ^= 1 << (bit % 8)
				require.NoError(t, os.WriteFile(segment.path(logSuffix), data, 0o644))
				reopened := s.newSegment(segment.base)
				excess, err := s.newSegment(segment.base).load(false, s.checkpoint.GapsBelow)
				require.NoError(t, err)
				require.EqualValues(t, len(data)-position, excess)
				require.NoError(t, os.WriteFile(segment.path(sealSuffix), s.files[filepath.Base(segment.path(sealSuffix))], 0o644))

				_, err = reopened.load(true, s.checkpoint.GapsBelow)
				require.NoError(t, err)
				require.NoError(t, reopened.pin())
				v := view{reopened.contents, reopened}
				require.Equal(t, v.damagedAt(int64(position)), v.vouch(0, v.size))
				reopened.unpin()
			}
			position += len(b)
		}
	}
}

func TestRecordsOnBothSidesOfDamageInASealedSegmentAreServed(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	fill(t, l, 1000)
	require.NoError(t, l.Close())
	rewrite(t, l.active().path(logSuffix), func(data []byte) []byte { data[602*batchBytes+100]++; return data })
	l = mustOpen(t, l.dir, l.config, true)

	s, err := l.ReadBelow(603, 0, math.MaxInt32, true)
	require.NoError(t, err)
	assert.Len(t, drain(t, s), 602*batchBytes)
	_, err = l.Read(602, 1, true)
	require.ErrorContains(t, err, "00000000000000000000.log is damaged at byte 602000")
	after, err := consume(t, l, 605)
	require.NoError(t, err)
	assert.Len(t, after, 395)

	put(t, l)
	_, err = l.Compact(t.Context(), eager, 1000, time.Now())
	require.ErrorIs(t, err, ErrDamaged)
}

func TestSegmentsThatFollowACutAreSetAside(t *testing.T) {
	l := newLog(t, rollingAt(perSegment*batchBytes))
	fill(t, l, 30)
	require.NoError(t, l.Close())
	first := l.segments[0].path(logSuffix)
	rewrite(t, first, func(data []byte) []byte { return append(data, "garbage"...) })
	assert.EqualValues(t, 30, mustOpen(t, l.dir, l.config, true).Bounds().End, "no record is missing")

	require.NoError(t, os.Truncate(first, 5*batchBytes))
	assert.EqualValues(t, 5, mustOpen(t, l.dir, l.config, true).Bounds().End)
	entries, err := filepath.Glob(l.dir + ".aside/*")
	require.NoError(t, err)
	require.Len(t, entries, 2)
	assert.Equal(t, "garbage", string(snapshotOf(t, entries[0])["00000000000000000000.log"]))
	assert.Len(t, snapshotOf(t, entries[1])["00000000000000000020.log"], 10*batchBytes)
}

func TestALargeIndexThatCannotBeReadIsAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "index")
	require.NoError(t, os.WriteFile(path, bytes.Repeat([]byte{1}, 2*scanBufferBytes), 0o644))
	var last byte
	require.NoError(t, withIndex(path, func(index []byte) { last = index[len(index)-1] }))
	assert.EqualValues(t, 1, last)
	require.ErrorIs(t, withIndex(path, func(index []byte) {
		require.NoError(t, os.Truncate(path, 0))
		last = index[len(index)-1]
	}), syscall.EIO)
}

// FuzzOpen overwrites part of one file of a log, and may cut it.
func FuzzOpen(f *testing.F) {
	s, dir := newSpecimen(f), filepath.Join(seeded.QuickDir(f), "topic-0")
	names := slices.Sorted(maps.Keys(s.files))
	for i := range names {
		f.Add(uint8(i), uint16(7*i), []byte{1}, uint16(i%2), i%3 == 0)
	}
	f.Fuzz(func(t *testing.T, file uint8, at uint16, patch []byte, cut uint16, clean bool) {
		name := names[int(file)%len(names)]
		data := bytes.Clone(s.files[name])
		copy(data[int(at)%(len(data)+1):], patch)
		l, _ := s.openDamaged(t, dir, name, data[:max(len(data)-int(cut), 0)], clean)
		if l != nil {
			defer abandon(l)
			end := l.Bounds().End
			require.Equal(t, end, mustAppend(t, l, batchtest.Plain(t, 0, "next")))
			require.NoError(t, l.Close())
			require.Equal(t, end+1, mustOpen(t, dir, s.config, true).Bounds().End)
		}
	})
}

// FuzzSegment is a segment of any bytes. They get the right CRCs, or few would be looked at.
func FuzzSegment(f *testing.F) {
	first, second := batchtest.Sequenced(f, 1, 0, 0, "a", "b"), batchtest.Encode(keyed(f, records.Snappy, 5, "k=v", "k"))
	first.Assign(0, 0)
	second.Assign(2, 1)
	f.Add([]byte(slices.Concat(first, second)), uint8(0))
	dir := filepath.Join(seeded.QuickDir(f), "topic-0")
	f.Fuzz(func(t *testing.T, data []byte, gapsBelow uint8) {
		data = bytes.Clone(data)
		for b := range records.Batches(data) {
			batchtest.Sign(b)
		}
		restore(t, dir, map[string][]byte{fmt.Sprintf("%020d.log", 0): data, checkpointName: durable.Encode(checkpoint{GapsBelow: int64(gapsBelow)})})
		l := mustOpen(t, dir, rollingAt(1<<20), false)
		defer abandon(l)
		var kept []byte
		require.NoError(t, l.each(t.Context(), 0, new(l.Bounds().End), func(b records.Batch, _ bool) error { kept = append(kept, b...); return nil }))
		require.True(t, bytes.HasPrefix(data, kept))
		require.EqualValues(t, len(kept), l.Size())
		// The records inside may be nonsense, so these need only return.
		_, _ = l.FirstAtOrAfter(3, new(records.Budget))
		_, _ = l.MaxTimestamp(1, new(records.Budget))
		require.NoError(t, l.Truncate(l.Bounds().End/2))
	})
}
