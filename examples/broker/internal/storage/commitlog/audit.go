package commitlog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sort"
	"sync"

	"github.com/sluice/sluice/protocol/records"
)

// ErrDamaged is wrapped by the error for a stored batch that is not as it was written.
var ErrDamaged = errors.New("a segment is damaged")

const auditBlockBytes = 256 << 10

// An audit checks the batches that Open took on a seal's word, each before it is first used. The
// broker does not see what sendfile sends, and some clients do not check CRCs.
type audit struct {
	size int64 // this process has written or checked whatever lies beyond; fixed once the segment is shared

	mu      sync.Mutex
	done    []bool // for each block, whether the index intervals that start in it have been checked
	damaged []span
	empties []int64 // the positions of checked batches that have no records, in order
}

// A span runs from a bad batch to the next that the index can find.
type span struct{ from, to int64 }

// A damageError is a place in a segment that does not hold what was written there.
type damageError struct {
	path     string
	position int64
}

func (e *damageError) Error() string {
	return fmt.Sprintf("%s is damaged at byte %d", e.path, e.position)
}
func (e *damageError) Unwrap() error { return ErrDamaged }

func (v *view) damagedAt(position int64) error { return v.segment.damagedAt(position) }

func (s *segment) damagedAt(position int64) error {
	return s.failedRead(&damageError{path: s.path(logSuffix), position: position})
}

// vouch returns a *damageError for the first damage between two positions. The first must be an
// index entry's, or lie in what an earlier call covered.
func (v *view) vouch(from, to int64) error { return v.check(&v.segment.audit, from, to) }

func (v *view) check(a *audit, from, to int64) error {
	if to = min(to, a.size); from >= to {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.done == nil {
		a.done = make([]bool, a.size/auditBlockBytes+1)
	}
	for block := from / auditBlockBytes; block*auditBlockBytes < to; block++ {
		if !a.done[block] {
			if err := v.auditBlock(a, block*auditBlockBytes); err != nil {
				return err
			}
			a.done[block] = true
		}
	}
	first := to
	for _, bad := range a.damaged {
		if bad.to > from {
			first = min(first, bad.from)
		}
	}
	if first < to {
		return v.damagedAt(first)
	}
	return nil
}

const scanBufferBytes = 64 << 10

var scanBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, scanBufferBytes) }}

func (v *view) auditBlock(a *audit, start int64) error {
	var entries []offsetEntry // those in the block, and then where the last one's interval ends
	err := v.withOffsets(func(x offsetIndex) {
		if start == 0 && (x.len() == 0 || x.at(0).position > 0) {
			entries = append(entries, offsetEntry{lastOffset: -1})
		}
		i := sort.Search(x.len(), func(i int) bool { return x.at(i).position >= start })
		for ; i < x.len() && x.at(i).position < min(start+auditBlockBytes, a.size); i++ {
			entries = append(entries, x.at(i))
		}
		stop := offsetEntry{position: a.size}
		if i < x.len() {
			stop.position = min(a.size, x.at(i).position)
		}
		entries = append(entries, stop)
	})
	if err != nil {
		return err
	}
	r := scanBuffers.Get().(*bufio.Reader)
	defer scanBuffers.Put(r)
	defer r.Reset(nil)
	stop, inPlace := entries[len(entries)-1].position, false
	for i, entry := range entries[:len(entries)-1] {
		if !inPlace {
			r.Reset(io.NewSectionReader(v.segment, entry.position, stop-entry.position))
		}
		next := entries[i+1].position
		good, err := v.auditInterval(a, r, entry, next)
		if err != nil {
			return err
		}
		if inPlace = good == next; inPlace {
			continue
		}
		if n := len(a.damaged); n > 0 && a.damaged[n-1].to == good {
			a.damaged[n-1].to = next
		} else {
			a.damaged = append(a.damaged, span{good, next})
		}
	}
	return nil
}

// auditInterval returns how far the batches are good. The index confirms the offsets of the first,
// unless it starts the segment, and the others have no gaps between them.
func (v *view) auditInterval(a *audit, r *bufio.Reader, first offsetEntry, stop int64) (good int64, err error) {
	var buffer [records.HeaderSize]byte
	header, end := records.Batch(buffer[:]), v.base
	for good = first.position; good < stop; good, end = good+header.Size(), header.LastOffset()+1 {
		intact, err := records.Skim(r, stop-good, &buffer)
		inOrder := header.BaseOffset() == end
		if good == first.position && first.lastOffset >= 0 {
			inOrder = header.LastOffset() == v.base+int64(first.lastOffset)
		}
		if !intact || !inOrder || !v.segment.log.epochFits(header) {
			return good, err
		}
		if header.Count() == 0 {
			a.noteEmpty(good)
		}
	}
	return good, nil
}
