package commitlog

import (
	"errors"
	"math"
	"os"
	"slices"
	"sort"
	"sync"

	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/protocol/records"
)

// A Slice is a range of a segment file that starts at a batch, ready for
// sendfile. As in Kafka, its last batch may be cut short. File is nil if
// Length is 0; otherwise it stays open, and the range unchanged, until Release.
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

// Load reads the slice into buffer, which it may grow, and returns the batches before any that is cut short
// or damaged. It fails if there are none, so the slice must be from a Read with atLeastOne, and not empty.
func (s Slice) Load(buffer []byte) ([]byte, error) {
	buffer = slices.Grow(buffer[:0], int(s.Length))[:s.Length]
	if _, err := s.pinned.ReadAt(buffer, s.Position); err != nil {
		return nil, err
	}
	var size int64
	for b := range records.Batches(buffer) {
		if !b.Intact() {
			break
		}
		size += b.Size()
	}
	if size == 0 {
		return nil, s.pinned.damagedAt(s.Position)
	}
	return buffer[:size], nil
}

// Read returns up to maxBytes, starting at the first batch that ends at or after offset. Unless
// atLeastOne is set, the slice is empty if that batch alone is larger or too many files are open.
// Bounds is set even with an error.
func (l *Log) Read(offset, maxBytes int64, atLeastOne bool) (Slice, error) {
	return l.read(query{limit: math.MaxInt64, offset: offset, maxBytes: maxBytes, atLeastOne: atLeastOne})
}

// ReadBelow is Read for a consumer, to whom the log seems to stop before the batch that holds
// limit. An offset between there and the real end gives an empty slice. It starts at the
// next batch that has a record at or after offset, if there is one, and never holds two empty batches in a row.
func (l *Log) ReadBelow(limit, offset, maxBytes int64, atLeastOne bool) (Slice, error) {
	return l.read(query{limit: limit, offset: offset, maxBytes: maxBytes, atLeastOne: atLeastOne, forConsumer: true})
}

type query struct {
	limit, offset, maxBytes int64
	atLeastOne, forConsumer bool
}

func (l *Log) read(q query) (Slice, error) {
	if bounds := l.Bounds(); q.offset >= q.limit && q.offset >= bounds.Start && q.offset <= bounds.End || q.offset == bounds.End {
		return Slice{Bounds: bounds}, nil // most partitions of most fetches
	}
	l.namesMu.RLock()
	defer l.namesMu.RUnlock()
	for {
		v, bounds := l.viewAt(q.offset)
		slice := Slice{Bounds: bounds}
		if err := recordapi.CheckOffset(q.offset, bounds.Start, bounds.End); err != nil {
			return slice, err
		}
		q.limit = min(q.limit, bounds.End)
		slice.More = q.offset < q.limit
		if !slice.More || !q.atLeastOne && (q.maxBytes < records.HeaderSize || !l.config.Files.admits(v.segment)) {
			return slice, nil
		}
		if err := v.segment.pinToRead(); err != nil {
			return slice, err
		}
		first, spent, err := v.findFirst(q)
		if err == nil && spent && first.End < q.limit {
			v.segment.unpin()
			q.offset = first.End
			continue
		}
		if err == nil {
			err = v.measure(&slice, first, q)
		}
		if err != nil || slice.Length == 0 {
			v.segment.unpin()
			return Slice{Bounds: bounds, More: slice.More}, err
		}
		slice.File, slice.pinned = v.segment.file, v.segment
		return slice, nil
	}
}

// A view is a segment as it was at one moment. It is used with the segment pinned, and with no
// lock held but a share of namesMu.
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

// measure sets the slice's range, which starts at first and stops short of any damage.
func (v *view) measure(slice *Slice, first extent, q query) error {
	stop := v.size
	if q.limit < v.end {
		found, err := v.findOffset(q.limit)
		if stop, err = upToDamage(found.Position, err); err != nil {
			return err
		}
	}
	if slice.More = first.Position < stop; !slice.More || first.Size > q.maxBytes && !q.atLeastOne {
		return nil
	}
	end := first.Position + min(max(q.maxBytes, first.Size), stop-first.Position)
	end, err := upToDamage(end, v.vouch(first.Position, end))
	if err == nil {
		end, err = v.recheck(first, end)
	}
	if q.forConsumer {
		end = v.beforeSecondEmpty(first.Position, end)
	}
	slice.Position, slice.Length = first.Position, end-first.Position
	slice.More = end < stop || v.end < q.limit
	return err
}

func upToDamage(position int64, err error) (int64, error) {
	if damage, ok := errors.AsType[*damageError](err); ok {
		return damage.position, nil
	}
	return position, err
}

// findOffset returns the first batch that ends at or after offset.
func (v *view) findOffset(offset int64) (extent, error) {
	if offset >= v.last.Base && v.last.Position >= v.segment.audit.size {
		return v.last, nil
	}
	return v.findFrom(offset, func(header records.Batch) bool { return header.LastOffset() >= offset })
}

// relative is an offset as the indexes hold it.
func (v *view) relative(offset int64) int32 { return int32(min(max(offset-v.base, -1), math.MaxInt32)) }

func (v *view) withOffsets(use func(offsetIndex)) error {
	if !v.indexesOnDisk {
		use(v.offsets)
		return nil
	}
	return v.segment.failedRead(withIndex(v.segment.path(offsetIndexSuffix), func(index []byte) { use(index) }))
}

// A headerWindow holds the headers of all the batches between two index entries.
type headerWindow [indexInterval + records.HeaderSize]byte

var headerWindows = sync.Pool{New: func() any { return new(headerWindow) }}

// findFrom returns the first batch that matches, starting at the last index entry at or before
// offset. One of them must. A marker is shown whole.
func (v *view) findFrom(offset int64, matches func(header records.Batch) bool) (extent, error) {
	var position int64
	if err := v.withOffsets(func(x offsetIndex) { position = x.floor(v.relative(offset)).position }); err != nil {
		return extent{}, err
	}
	window := headerWindows.Get().(*headerWindow)
	defer headerWindows.Put(window)
	var ahead records.Batch // the file from position on
	for position+records.HeaderSize <= v.size {
		if err := v.vouch(position, position+1); err != nil {
			return extent{}, err
		}
		if len(ahead) < records.HeaderSize || ahead.Control() && int64(len(ahead)) < ahead.Size() {
			ahead = window[:min(int64(len(window)), v.size-position)]
			if _, err := v.segment.ReadAt(ahead, position); err != nil {
				return extent{}, err
			}
		}
		size := ahead.Size()
		if size < records.HeaderSize || size > v.size-position {
			break
		}
		if matches(ahead) {
			return extentOf(ahead, position), nil
		}
		position += size
		ahead = ahead[min(size, int64(len(ahead))):]
	}
	return extent{}, v.damagedAt(position)
}
