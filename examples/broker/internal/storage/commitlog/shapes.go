package commitlog

import (
	"slices"
	"sync"

	"github.com/sluice/sluice/protocol/records"
)

// Compaction leaves shapes that are valid, but that some consumers cannot read. They cannot all be avoided when a
// log is written, so a consumer's read steps around them:
//
//   - Some clients never get past a reply with no record that is new to them.
//   - kafka-go panics if two empty batches in a row are followed by anything.

// findFirst returns the batch that a read starts at, and whether it has nothing for a consumer at that offset.
func (v *view) findFirst(q query) (first extent, spent bool, err error) {
	first, err = v.findOffset(q.offset)
	switch {
	case err != nil || !q.forConsumer:
		return first, false, err
	case !first.Empty:
		return first, q.offset > first.Base && q.offset > v.lastRecordOf(first), nil
	}
	first, err = v.findFrom(q.offset, func(header records.Batch) bool {
		return header.LastOffset() >= q.offset && (header.Count() > 0 || header.LastOffset()+1 >= min(v.end, q.limit))
	})
	return first, first.Empty, err
}

// maxLastRecords bounds what a segment remembers.
const maxLastRecords = 1024

// lastRecords remembers the offset of the last record of batches that have gaps, by their position, so that a
// client cannot have one decompressed again with every fetch.
type lastRecords struct {
	mu      sync.Mutex
	offsets map[int64]int64
}

// lastRecordOf returns the batch's last offset if its records cannot be read. It is then served as it is.
func (v *view) lastRecordOf(batch extent) int64 {
	if batch.whole {
		return batch.End - 1
	}
	known := &v.segment.lastRecords
	known.mu.Lock()
	defer known.mu.Unlock()
	if last, ok := known.offsets[batch.Position]; ok {
		return last
	}
	var last int64
	err := v.timestamps(batch, nil, func(m Match) bool {
		last = m.Offset
		return true
	})
	if err != nil {
		last = batch.End - 1
	}
	if known.offsets == nil || len(known.offsets) == maxLastRecords {
		known.offsets = map[int64]int64{}
	}
	known.offsets[batch.Position] = last
	return last
}

// beforeSecondEmpty returns the position of the first empty batch that follows another, or else to. The range must
// have been vouched for.
func (v *view) beforeSecondEmpty(from, to int64) int64 {
	previous := int64(-1 - records.HeaderSize)
	search := func(empties []int64) {
		i, _ := slices.BinarySearch(empties, from)
		for ; i < len(empties) && empties[i] < to; i++ {
			if empties[i] == previous+records.HeaderSize {
				to = empties[i]
			}
			previous = empties[i]
		}
	}
	if a := &v.segment.audit; from < a.size {
		a.mu.Lock()
		search(a.empties)
		a.mu.Unlock()
	}
	search(v.empties)
	return to
}

// noteEmpty needs a.mu. Blocks are audited in any order.
func (a *audit) noteEmpty(position int64) {
	if i, found := slices.BinarySearch(a.empties, position); !found {
		a.empties = slices.Insert(a.empties, i, position)
	}
}

// emptiesBefore is for a segment that is cut short.
func (c *contents) emptiesBefore(position int64) []int64 {
	i, _ := slices.BinarySearch(c.empties, position)
	return slices.Clone(c.empties[:i])
}
