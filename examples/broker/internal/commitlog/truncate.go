package commitlog

import (
	"fmt"
	"os"
	"slices"
	"sort"
)

// Truncate removes the batch that holds offset, and all after it. A slice that
// covers any of them may come to hold other bytes. If it fails part-way, the log
// takes no more writes until it is opened again.
func (l *Log) Truncate(offset int64) error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	bounds := l.Bounds()
	if offset = max(offset, bounds.Start); l.refusal != nil || offset >= bounds.End {
		return l.refusal
	}
	l.sealer.Wait()
	v, _ := l.viewAt(offset)
	shorter, err := v.prefix(offset)
	if err != nil {
		return err
	}
	if err := l.endWith(shorter, slices.Index(l.segments, v.segment)); err != nil {
		l.refusal = fmt.Errorf("a truncation failed: %w", err)
	}
	return l.refusal
}

// prefix describes the segment as it will be without the batch that holds offset. It changes no file.
func (v *view) prefix(offset int64) (*segment, error) {
	if err := v.segment.pin(); err != nil {
		return nil, err
	}
	defer v.segment.unpin()
	doomed, err := v.findOffset(offset)
	if err != nil {
		return nil, err
	}
	offsets, times := slices.Clone(v.offsets), slices.Clone(v.times) // readers still use the originals
	if v.indexesOnDisk {
		if offsets, err = os.ReadFile(v.segment.path(offsetIndexSuffix)); err != nil {
			return nil, err
		}
		if times, err = os.ReadFile(v.segment.path(timeIndexSuffix)); err != nil {
			return nil, err
		}
	}
	entries := sort.Search(offsets.len(), func(i int) bool { return offsets.at(i).position >= doomed.position })

	s := newSegment(v.segment.dir, v.base)
	if err := s.pin(); err != nil {
		return nil, err
	}
	defer s.unpin()
	s.resume(offsets[:entries*offsetEntryBytes], times)
	if err := s.scan(doomed.position); err != nil {
		return nil, err
	}
	if s.contents.size != doomed.position {
		return nil, v.damagedAt(s.contents.size)
	}
	return s, nil
}

// endWith puts s in place of the ith segment and those after it.
func (l *Log) endWith(s *segment, i int) error {
	l.stopWriting()
	// These would vouch for batches that are about to go.
	if err := s.removeFiles(historySuffix, offsetIndexSuffix); err != nil {
		return err
	}
	if err := s.cut(l.segments[i+1:]); err != nil {
		return err
	}
	segments, end := slices.Concat(l.segments[:i], []*segment{s}), s.contents.end
	kept, ok := l.history.Producers.below(end)
	h := history{End: end, Epochs: l.history.Epochs.below(end), Producers: kept}
	if !ok {
		var err error
		if h, err = restoreHistory(segments); err != nil {
			return err
		}
	}
	l.synced.Store(min(l.synced.Load(), end))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments, l.history = segments, h
	return nil
}
