package commitlog

import (
	"fmt"
	"math"
	"os"
	"sort"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/batch"
	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// A Slice is a range of a segment file that starts at a batch, ready for
// sendfile. As in Kafka, its last batch may be cut short. File is nil if
// Length is 0; otherwise it stays open until Release.
type Slice struct {
	File             *os.File
	Position, Length int64

	Bounds Bounds // the log's, when the slice was taken
	More   bool   // the log went on after the slice

	pinned *segment
}

// Release gives up the file. Call it once.
func (s Slice) Release() {
	if s.pinned != nil {
		s.pinned.unpin()
	}
}

// Read returns up to maxBytes, starting at the batch that holds offset. If that
// batch alone is larger, it is returned whole when atLeastOne is set, and
// otherwise the slice is empty. Bounds is set even with an error.
func (l *Log) Read(offset, maxBytes int64, atLeastOne bool) (Slice, error) {
	return l.ReadBelow(math.MaxInt64, offset, maxBytes, atLeastOne)
}

// ReadBelow is Read for a log that seems to stop before the batch that holds
// limit. An offset between there and the real end gives an empty slice.
func (l *Log) ReadBelow(limit, offset, maxBytes int64, atLeastOne bool) (Slice, error) {
	v, bounds := l.viewAt(offset)
	slice := Slice{Bounds: bounds}
	if offset < bounds.Start || offset > bounds.End {
		return slice, reject.With(kerr.OffsetOutOfRange, "offset %d is outside %d to %d", offset, bounds.Start, bounds.End)
	}
	limit = min(limit, bounds.End)
	slice.More = offset < limit
	if !slice.More || maxBytes < batch.HeaderSize && !atLeastOne {
		return slice, nil
	}
	if err := v.segment.pin(); err != nil {
		return slice, err
	}
	first, err := v.findOffset(offset)
	stop := extent{position: v.size}
	if err == nil && limit < v.end {
		stop, err = v.findOffset(limit)
	}
	slice.More = first.position < stop.position
	if err != nil || !slice.More || first.size > maxBytes && !atLeastOne {
		v.segment.unpin()
		return slice, err
	}
	slice.File, slice.pinned = v.segment.file, v.segment
	slice.Position = first.position
	slice.Length = min(max(maxBytes, first.size), stop.position-first.position)
	slice.More = slice.Position+slice.Length < stop.position || v.end < limit
	return slice, nil
}

// A view is a segment as it was at one moment. It is used with no lock held,
// and with the segment pinned.
type view struct {
	contents
	segment *segment
}

func (l *Log) viewAt(offset int64) (view, Bounds) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	after := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].base > offset })
	s := l.segments[max(after-1, 0)]
	return view{s.contents, s}, l.bounds()
}

func (v *view) findOffset(offset int64) (extent, error) {
	if offset >= v.lastBase {
		return v.last, nil
	}
	return v.findFrom(int32(offset-v.base), func(header batch.Batch) bool { return header.LastOffset() >= offset })
}

// A headerWindow holds the headers of all the batches between two index entries.
type headerWindow [indexInterval + batch.HeaderSize]byte

var headerWindows = sync.Pool{New: func() any { return new(headerWindow) }}

// findFrom returns the first batch that matches, starting at the last index
// entry at or before a relative offset.
func (v *view) findFrom(offset int32, matches func(header batch.Batch) bool) (extent, error) {
	position := v.offsets.floor(offset).position
	if v.indexesOnDisk {
		search := func(index []byte) { position = offsetIndex(index).floor(offset).position }
		if err := withMapped(v.segment.path(offsetIndexSuffix), search); err != nil {
			return extent{}, err
		}
	}
	window := headerWindows.Get().(*headerWindow)
	defer headerWindows.Put(window)
	var ahead batch.Batch // the file from position on
	for position+batch.HeaderSize <= v.size {
		if len(ahead) < batch.HeaderSize {
			ahead = window[:min(int64(len(window)), v.size-position)]
			if _, err := v.segment.file.ReadAt(ahead, position); err != nil {
				return extent{}, fmt.Errorf("reading %s at byte %d: %w", v.segment.file.Name(), position, err)
			}
		}
		size := ahead.Size()
		if size < batch.HeaderSize || size > v.size-position {
			break
		}
		if matches(ahead) {
			return extent{position: position, size: size}, nil
		}
		position += size
		ahead = ahead[min(size, int64(len(ahead))):]
	}
	return extent{}, v.damagedAt(position)
}

func (v *view) damagedAt(position int64) error {
	return fmt.Errorf("%s is damaged at byte %d", v.segment.file.Name(), position)
}
