package commitlog

import (
	"math"

	"github.com/sluice/sluice/protocol/records"
)

// indexInterval is Kafka's index.interval.bytes.
const indexInterval = 4096

// contents describes the batches in a segment. A copy stays true of the prefix
// it was taken from, because files and indexes only grow.
type contents struct {
	base, end int64 // offsets; end is one past the last, and is the next segment's base
	size      int64
	last      extent // the newest batch, which is what most readers want

	firstTimestamp int64     // the first batch's largest
	newest         timeEntry // the largest timestamp, and the first batch with it

	empties []int64 // the positions of batches with no records, but for those left to the segment's audit

	offsets       offsetIndex
	times         timeIndex
	indexesOnDisk bool // and not in the two fields above
}

// An extent is where a batch lies, in its file and among the offsets.
type extent struct {
	Position int64 `json:"position"`
	Size     int64 `json:"size"`
	Base     int64 `json:"base"`
	End      int64 `json:"end"`
	Empty    bool  `json:"empty"` // compaction has left it no records

	whole bool // it is known to have a record at every offset
}

func extentOf(header records.Batch, position int64) extent {
	base, end, count := header.BaseOffset(), header.LastOffset()+1, int64(header.Count())
	return extent{
		Position: position, Size: header.Size(), Base: base, End: end, Empty: count == 0, whole: count == end-base,
	}
}

func emptyContents(base int64) contents {
	return contents{base: base, end: base, firstTimestamp: records.NoTimestamp, newest: timeEntry{timestamp: records.NoTimestamp}}
}

// add records that the batch with this header now ends the file. One that follows a gap in the
// offsets is always indexed, since its CRC does not cover its offset and nothing else would confirm it.
func (c *contents) add(header records.Batch) {
	lastOffset := int32(header.LastOffset() - c.base)
	if c.size == 0 {
		c.firstTimestamp = header.MaxTimestamp()
	}
	if header.MaxTimestamp() > c.newest.timestamp {
		c.newest = timeEntry{timestamp: header.MaxTimestamp(), lastOffset: lastOffset}
	}
	if c.size-c.offsets.last().position > indexInterval || header.BaseOffset() > c.end {
		c.offsets = c.offsets.with(offsetEntry{lastOffset: lastOffset, position: c.size})
		c.times = c.times.with(c.newest)
	}
	c.last = extentOf(header, c.size)
	if c.last.Empty {
		c.empties = append(c.empties, c.size)
	}
	c.size, c.end = c.size+c.last.Size, c.last.End
}

// follows reports whether a batch's offsets can come next in a segment that starts at base and has
// got to end. A batch may skip offsets only if it starts at or before gapsBelow.
func follows(header records.Batch, base, end, gapsBelow int64) bool {
	first, last := header.BaseOffset(), header.LastOffset()
	return (first == end || first > end && first <= gapsBelow) && last >= first && last < math.MaxInt64 && last-base <= math.MaxInt32
}

// closedTimeIndex ends with the segment's largest timestamp, as Kafka's does.
func (c *contents) closedTimeIndex() timeIndex {
	return c.times[:len(c.times):len(c.times)].with(c.newest)
}

func (c *contents) dropIndexes() { c.offsets, c.times, c.indexesOnDisk = nil, nil, true }
