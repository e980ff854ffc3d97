package commitlog

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/batch"
	"github.com/sluice/sluice/examples/broker/internal/durable"
)

const (
	logSuffix         = ".log"
	offsetIndexSuffix = ".index"
	timeIndexSuffix   = ".timeindex"
	historySuffix     = ".history"
)

// A segment is one .log file and its indexes. The file is open only while it
// is pinned, so old segments cost no descriptors.
type segment struct {
	dir      string
	base     int64
	opened   time.Time
	contents contents // changed under Log.mu; readers work from a copy
	dirty    bool     // the files on disk are behind contents
	history  []byte   // the log's history at the segment's end, for seal to write

	pinMu sync.Mutex
	pins  int
	file  *os.File // may be read without pinMu by whoever holds a pin
}

func newSegment(dir string, base int64) *segment {
	return &segment{dir: dir, base: base, opened: time.Now(), contents: emptyContents(base)}
}

func (s *segment) path(suffix string) string {
	return filepath.Join(s.dir, fmt.Sprintf("%020d%s", s.base, suffix))
}

// create pins the segment, making its directory and file if they are missing.
func (s *segment) create() error {
	if err := os.MkdirAll(s.dir, 0o755); err != nil {
		return err
	}
	return s.pinWith(os.O_CREATE)
}

// pin keeps s.file open until unpin.
func (s *segment) pin() error { return s.pinWith(0) }

func (s *segment) pinWith(flag int) (err error) {
	s.pinMu.Lock()
	defer s.pinMu.Unlock()
	if s.pins == 0 {
		if s.file, err = os.OpenFile(s.path(logSuffix), os.O_RDWR|flag, 0o644); err != nil {
			return err
		}
	}
	s.pins++
	return nil
}

func (s *segment) unpin() {
	s.pinMu.Lock()
	defer s.pinMu.Unlock()
	if s.pins--; s.pins == 0 {
		_ = s.file.Close() // seal's fsync is what reports a lost write
		s.file = nil
	}
}

// seal flushes the batches and only then writes the indexes. An index file
// therefore vouches for the log up to its last entry, and recovery starts there.
func (s *segment) seal() error {
	history := s.history
	if s.history = nil; !s.dirty && history == nil {
		return nil
	}
	if err := durable.Sync(s.path(logSuffix)); err != nil {
		return err
	}
	if s.base == 0 {
		if err := syncParents(s.dir); err != nil {
			return err
		}
	}
	if history != nil {
		// It needs no sync: a torn or missing one is rebuilt from the batches.
		if err := os.WriteFile(s.path(historySuffix), history, 0o644); err != nil {
			return err
		}
	}
	if err := durable.WriteFile(s.path(timeIndexSuffix), s.contents.closedTimeIndex()); err != nil {
		return err
	}
	return durable.WriteFile(s.path(offsetIndexSuffix), s.contents.offsets)
}

// indexInterval is Kafka's index.interval.bytes.
const indexInterval = 4096

// contents describes the batches in a segment. A copy stays true of the prefix
// it was taken from, because files and indexes only grow.
type contents struct {
	base, end int64 // offsets; end is one past the last
	size      int64
	last      extent // the newest batch, which is what most readers want
	lastBase  int64  // and its base offset

	firstTimestamp int64     // the first batch's largest
	newest         timeEntry // the largest timestamp, and the first batch with it

	offsets       offsetIndex
	times         timeIndex
	indexesOnDisk bool // and not in the two fields above
}

// An extent is where a batch lies in its file.
type extent struct{ position, size int64 }

func emptyContents(base int64) contents {
	return contents{base: base, end: base, firstTimestamp: batch.NoTimestamp, newest: timeEntry{timestamp: batch.NoTimestamp}}
}

// add records that the batch with this header now ends the file.
func (c *contents) add(header batch.Batch) {
	lastOffset := int32(header.LastOffset() - c.base)
	if c.size == 0 {
		c.firstTimestamp = header.MaxTimestamp()
	}
	if header.MaxTimestamp() > c.newest.timestamp {
		c.newest = timeEntry{timestamp: header.MaxTimestamp(), lastOffset: lastOffset}
	}
	if c.size-c.offsets.last().position > indexInterval {
		c.offsets = c.offsets.with(offsetEntry{lastOffset: lastOffset, position: c.size})
		c.times = c.times.with(c.newest)
	}
	c.last, c.lastBase = extent{position: c.size, size: header.Size()}, header.BaseOffset()
	c.size += header.Size()
	c.end = header.LastOffset() + 1
}

// closedTimeIndex ends with the segment's largest timestamp, as Kafka's does.
func (c *contents) closedTimeIndex() timeIndex {
	return c.times[:len(c.times):len(c.times)].with(c.newest)
}

func (c *contents) dropIndexes() { c.offsets, c.times, c.indexesOnDisk = nil, nil, true }
