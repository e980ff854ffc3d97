package commitlog

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/examples/broker/internal/batch"
	"github.com/sluice/sluice/examples/broker/internal/durable"
)

// Open loads the log in dir. A missing directory is an empty log, and is made
// by the first append.
//
// Every batch that no index file vouches for is checked, and so is the whole
// last segment unless cleanShutdown says that Close succeeded. The log is cut
// at the first batch that is torn, corrupt or out of sequence.
func Open(dir string, config Config, cleanShutdown bool) (*Log, error) {
	segments, err := listSegments(dir)
	if err != nil {
		return nil, err
	}
	if len(segments) == 0 {
		return assemble(dir, config, []*segment{newSegment(dir, 0)}), nil
	}
	for i, s := range segments {
		later := segments[i+1:]
		excess, err := s.load(cleanShutdown || len(later) > 0)
		if err != nil {
			return nil, err
		}
		if len(later) > 0 && later[0].base == s.contents.end && excess == 0 {
			if err := s.seal(); err != nil {
				return nil, err
			}
			s.contents.dropIndexes()
			continue
		}
		if excess > 0 || len(later) > 0 {
			config.Logger.Warn("cutting the log after its last good batch", "segment", s.path(logSuffix),
				"end_offset", s.contents.end, "bytes_cut", excess, "later_segments_deleted", len(later))
			if err := s.cut(later); err != nil {
				return nil, err
			}
		}
		segments = slices.Clip(segments[:i+1])
		break
	}
	l := assemble(dir, config, segments)
	if l.history, err = restoreHistory(segments); err != nil {
		return nil, err
	}
	l.synced.Store(l.active().base)
	if !l.active().dirty {
		l.synced.Store(l.active().contents.end)
	}
	return l, nil
}

func assemble(dir string, config Config, segments []*segment) *Log {
	l := &Log{dir: dir, config: config, segments: segments}
	l.SetLimits(config.SegmentBytes, config.SegmentMillis)
	return l
}

// listSegments returns them in offset order, which zero padding makes name order.
func listSegments(dir string) ([]*segment, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var segments []*segment
	for _, entry := range entries {
		digits, isLog := strings.CutSuffix(entry.Name(), logSuffix)
		if base, err := strconv.ParseUint(digits, 10, 63); isLog && len(digits) == 20 && err == nil {
			segments = append(segments, newSegment(dir, int64(base)))
		}
	}
	return segments, nil
}

// load fills in s.contents and returns how many bytes follow the last good batch.
func (s *segment) load(trustIndexes bool) (excess int64, err error) {
	if err := s.pin(); err != nil {
		return 0, err
	}
	defer s.unpin()
	info, err := s.file.Stat()
	if err != nil {
		return 0, err
	}
	// An index that cannot be read is rebuilt, like one that is wrong.
	offsets, offsetsErr := os.ReadFile(s.path(offsetIndexSuffix))
	times, timesErr := os.ReadFile(s.path(timeIndexSuffix))
	indexed := offsetsErr == nil && timesErr == nil
	if trustIndexes && indexed {
		s.resume(offsets, times)
	}
	resumedAt := s.contents.size
	if err := s.scan(info.Size()); err != nil {
		return 0, err
	}
	if resumedAt > 0 && s.contents.size == resumedAt { // the index led to no good batch
		s.contents = emptyContents(s.base)
		if err := s.scan(info.Size()); err != nil {
			return 0, err
		}
	}
	s.dirty = !indexed || !trustIndexes ||
		!bytes.Equal(offsets, s.contents.offsets) || !bytes.Equal(times, s.contents.closedTimeIndex())
	if !bytes.HasPrefix(s.contents.offsets, offsets) {
		// Left in place, it could come to vouch for batches that were never flushed.
		if err := s.removeFiles(offsetIndexSuffix); err != nil {
			return 0, err
		}
	}
	return info.Size() - s.contents.size, nil
}

// resume sets s.contents to what they were just before the last indexed batch,
// provided that the indexes agree with the file.
func (s *segment) resume(offsets offsetIndex, times timeIndex) {
	if offsets.len() == 0 || !offsets.wellFormed() || !times.wellFormed() {
		return
	}
	entry := offsets.last()
	times = slices.Clip(times.through(entry.lastOffset))
	first, indexed := s.headerAt(0), s.headerAt(entry.position)
	if first == nil || indexed == nil || indexed.LastOffset() != s.base+int64(entry.lastOffset) ||
		times.last().timestamp < indexed.MaxTimestamp() {
		return
	}
	s.contents = contents{
		base: s.base, end: indexed.BaseOffset(), size: entry.position,
		firstTimestamp: first.MaxTimestamp(), newest: times.last(),
		offsets: slices.Clip(offsets), times: times,
	}
}

// headerAt returns nil if it cannot read one. A real IO error comes up again in scan.
func (s *segment) headerAt(position int64) batch.Batch {
	header := make(batch.Batch, batch.HeaderSize)
	if _, err := s.file.ReadAt(header, position); err != nil {
		return nil
	}
	return header
}

// scan adds batches to s.contents until one is bad or the file ends. A failed
// read is an error and not a bad batch: it is no reason to cut anything.
func (s *segment) scan(fileSize int64) error {
	c := &s.contents
	r := bufio.NewReaderSize(io.NewSectionReader(s.file, c.size, fileSize-c.size), int(min(fileSize-c.size, 256<<10)))
	var b batch.Batch
	for fileSize-c.size >= batch.HeaderSize {
		header, err := r.Peek(batch.HeaderSize)
		if err != nil {
			return err
		}
		size := batch.Batch(header).Size()
		if size < batch.HeaderSize || size > fileSize-c.size || batch.Batch(header).BaseOffset() != c.end {
			break
		}
		b = slices.Grow(b[:0], int(size))[:size]
		if _, err := io.ReadFull(r, b); err != nil {
			return err
		}
		if !b.Intact() {
			break
		}
		c.add(b)
	}
	return nil
}

// cut makes the last good batch of s the end of the log. Later segments go
// first, newest first, so a crash part-way leaves a log that is cut the same way.
func (s *segment) cut(later []*segment) error {
	for _, doomed := range slices.Backward(later) {
		if err := doomed.removeFiles(historySuffix, offsetIndexSuffix, timeIndexSuffix, logSuffix); err != nil {
			return err
		}
	}
	if err := os.Truncate(s.path(logSuffix), s.contents.size); err != nil {
		return err
	}
	s.dirty = true
	return s.seal()
}

func (s *segment) removeFiles(suffixes ...string) error {
	for _, suffix := range suffixes {
		if err := os.Remove(s.path(suffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return durable.Sync(s.dir)
}
