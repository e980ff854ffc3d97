package commitlog

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sort"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
	"github.com/sluice/sluice/protocol/records"
)

const truncatingName = "truncating.tmp"

// Truncate removes the batch that holds offset, and all after it. If it fails part-way, the log takes
// no more writes until it is opened again.
//
// After an unclean election, offset may lie where records have been deleted, or compacted away in
// favour of ones that must now go. The log is then emptied, to be copied again from offset 0.
//
// It does not flush the segment, since a failover would have to wait for that.
func (l *Log) Truncate(offset int64) error {
	defer l.lockAll()()
	v, bounds := l.viewAt(offset)
	switch err := l.refused(); {
	case err != nil || offset >= bounds.End:
		return err
	case offset < max(bounds.Start, l.checkpoint.GapsBelow):
		return l.restartAt(0)
	}
	shorter, err := l.prefix(&v, offset)
	if err != nil {
		return err
	}
	l.config.Files.forget(v.segment)
	beingSent := v.segment.pinned()
	if beingSent { // its readers keep the old file
		if err := copyRange(v.segment.path(logSuffix), filepath.Join(l.dir, truncatingName), 0, shorter.contents.size); err != nil {
			return err
		}
	}
	if err := l.amendLocked(func(c *checkpoint) { c.limitTo(shorter.contents.end) }); err != nil {
		return err
	}
	if err := l.endWith(shorter, slices.Index(l.segments, v.segment), beingSent); err != nil {
		return l.refuse(fmt.Errorf("a truncation failed: %w", err))
	}
	return nil
}

// RestartAt deletes every record, and what is known of epochs and producers. The next batch will have this offset.
func (l *Log) RestartAt(offset int64) error {
	defer l.lockAll()()
	if err := l.refused(); err != nil {
		return err
	}
	return l.restartAt(offset)
}

func (l *Log) restartAt(offset int64) error {
	err := removeNewestFirst(l.segments)
	if err == nil {
		err = l.amendLocked(func(c *checkpoint) { *c = checkpoint{Start: offset} })
	}
	if err != nil {
		return l.refuse(fmt.Errorf("emptying the log failed: %w", err))
	}
	l.synced.Store(offset)
	l.replaceAll([]*segment{l.newSegment(offset)}, history{})
	return nil
}

// lockAll leaves only readers of the fields under mu, and of files that they have pinned.
func (l *Log) lockAll() (unlock func()) {
	l.changeMu.Lock()
	l.appendMu.Lock()
	l.namesMu.Lock()
	return func() {
		l.namesMu.Unlock()
		l.appendMu.Unlock()
		l.changeMu.Unlock()
	}
}

func (l *Log) replaceAll(segments []*segment, h history) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments, l.history = segments, h
	l.cuts++
}

// removeNewestFirst leaves a log with no hole if it is stopped part-way.
func removeNewestFirst(segments []*segment) error {
	for _, s := range slices.Backward(segments) {
		s.retire()
		if err := s.removeFiles(segmentSuffixes...); err != nil {
			return err
		}
	}
	return nil
}

// prefix describes the segment as it will be without the batch that holds offset. It changes no file.
func (l *Log) prefix(v *view, offset int64) (*segment, error) {
	if err := v.segment.pin(); err != nil {
		return nil, err
	}
	defer v.segment.unpin()
	doomed, err := v.findOffset(offset)
	size, err := upToDamage(doomed.Position, err) // the leader has what is cut for that
	if err != nil {
		return nil, err
	}
	var offsets offsetIndex
	var times timeIndex
	err = errors.Join(
		v.withOffsets(func(x offsetIndex) {
			offsets = slices.Clone(x[:offsetEntryBytes*sort.Search(x.len(), func(i int) bool { return x.at(i).position >= size })])
		}),
		v.withTimes(func(x timeIndex) { times = slices.Clone(x.through(offsets.last().lastOffset)) }),
	)
	if err != nil {
		return nil, err
	}

	s := l.newSegment(v.base)
	if err := s.pin(); err != nil {
		return nil, err
	}
	defer s.unpin()
	if offsets.len() > 0 { // start just before the last indexed batch
		header := make(records.Batch, records.HeaderSize)
		if _, err := s.file.ReadAt(header, offsets.last().position); err != nil {
			return nil, err
		}
		s.contents = contents{
			base: v.base, end: header.BaseOffset(), size: offsets.last().position,
			firstTimestamp: v.firstTimestamp, newest: times.last(), offsets: offsets, times: times,
			empties: v.emptiesBefore(offsets.last().position),
		}
	}
	if _, err := s.scan(size, math.MaxInt64); err != nil {
		return nil, err
	}
	if s.contents.size != size {
		return nil, v.damagedAt(s.contents.size)
	}
	s.audit.size, s.dirty = min(v.segment.audit.size, size), true
	return s, nil
}

// endWith puts s in place of the ith segment and those after it.
func (l *Log) endWith(s *segment, i int, copied bool) error {
	l.segments[i].retire()
	// These would vouch for batches that are about to go.
	if err := s.removeFiles(sealSuffix, historySuffix); err != nil {
		return err
	}
	err := removeNewestFirst(l.segments[i+1:])
	if err == nil && copied {
		err = errors.Join(os.Rename(filepath.Join(l.dir, truncatingName), s.path(logSuffix)), durable.Sync(l.dir))
	} else if err == nil {
		s.cut = true
		err = os.Truncate(s.path(logSuffix), s.contents.size)
	}
	if err != nil {
		return err
	}
	segments, end := slices.Concat(l.segments[:i], []*segment{s}), s.contents.end
	kept, ok := l.history.Below(end)
	h := history{End: end, Epochs: l.history.Epochs.below(end), State: kept, Whole: l.history.Whole}
	if !ok {
		rebuilt, err := restoreHistory(segments)
		if err != nil {
			return err
		}
		h.State, h.Whole = rebuilt.State, rebuilt.Whole
		h.ExpiredBelow = max(l.history.ExpiredBelow, rebuilt.ExpiredBelow)
	}
	l.synced.Store(min(l.synced.Load(), end))
	l.replaceAll(segments, h)
	return nil
}
