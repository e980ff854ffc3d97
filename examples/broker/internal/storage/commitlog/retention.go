package commitlog

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
	"github.com/sluice/sluice/protocol/records"
)

// Retention is how much of a log to keep. A negative field sets no limit.
type Retention struct {
	Millis int64 // retention.ms
	Bytes  int64 // retention.bytes
}

// DeleteBefore raises the log's start to a committed offset, for good. Expire frees the space.
func (l *Log) DeleteBefore(offset int64) error {
	if offset <= l.Bounds().Start {
		return nil
	}
	l.config.Files.syncs.acquire()
	defer l.config.Files.syncs.release()
	return l.amend(func(c *checkpoint) { c.Start = max(c.Start, min(offset, l.Bounds().End)) })
}

// Expire deletes the oldest segments while they are too old, too much or below the log's start, and
// returns how many. It keeps any that is not wholly below committed and stable, so an open transaction
// can always be found in the log. It needs no room on the disk.
func (l *Log) Expire(keep Retention, committed int64, now time.Time) (deleted int, err error) {
	l.mu.RLock()
	committed = l.history.LastStable(committed)
	l.mu.RUnlock()
	for size := l.Size(); ; deleted++ {
		v, bounds := l.viewAt(0)
		if v.size == 0 || v.end > committed {
			return deleted, nil
		}
		size -= v.size
		if v.end > bounds.Start && (keep.Bytes < 0 || size < keep.Bytes) {
			if keep.Millis < 0 {
				return deleted, nil
			}
			since, err := l.retainedFrom(&v, bounds.Start, committed)
			if err != nil || now.UnixMilli()-since <= keep.Millis {
				return deleted, err
			}
		}
		if ok, err := l.deleteOldest(&v); !ok {
			return deleted, err
		}
	}
}

// retainedFrom returns the time from which the oldest segment's age counts. One that compaction has emptied is no
// younger than the next that has records, or a replica's new copy of it would shield those that have expired.
func (l *Log) retainedFrom(oldest *view, start, committed int64) (int64, error) {
	since, err := oldest.newestTime()
	if err != nil || oldest.newest.timestamp != records.NoTimestamp || !oldest.last.Empty {
		return since, err
	}
	first, _ := l.ReadBelow(committed, start, 1, true) // damage is no reason to keep a segment beyond its own age
	defer first.Release()
	if first.Length == 0 {
		return since, nil
	}
	holder, _ := l.viewAt(first.pinned.base)
	next, err := holder.newestTime()
	return min(since, next), err
}

// newestTime is the segment's largest timestamp or, if it has none, its file's time.
func (v *view) newestTime() (int64, error) {
	if v.newest.timestamp != records.NoTimestamp {
		return v.newest.timestamp, nil
	}
	info, err := os.Stat(v.segment.path(logSuffix))
	if err != nil {
		return 0, err
	}
	return info.ModTime().UnixMilli(), nil
}

// deleteOldest reports false if the segment is no longer as v saw it.
func (l *Log) deleteOldest(v *view) (ok bool, err error) {
	l.changeMu.Lock()
	defer l.changeMu.Unlock()
	s := v.segment
	if ok, err := l.leave(v); !ok {
		return false, err
	}
	if _, err := s.unlink(sealSuffix); err != nil { // or a power cut could leave it behind, as the sign of a lost segment
		return false, err
	}
	// The next segment's name must be on the disk first, as it may be all that holds the log's end.
	if err := durable.Sync(l.dir); err != nil {
		return false, err
	}
	if err := s.pin(); err != nil { // so that the blocks are freed later, with no lock held
		return false, err
	}
	defer s.unpin()
	l.namesMu.Lock()
	l.mu.Lock()
	l.segments = slices.Delete(l.segments, 0, 1)
	l.mu.Unlock()
	l.namesMu.Unlock()
	s.retire()
	if err := s.removeFiles(segmentSuffixes...); err != nil {
		// If a later one went too, recovery would cut the log at the hole.
		return false, l.refuse(fmt.Errorf("deleting a segment failed: %w", err))
	}
	return true, nil
}

// leave rolls if v is of the active segment, unless that has changed since.
func (l *Log) leave(v *view) (unchanged bool, err error) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if err := l.refused(); err != nil || v.segment.retired.Load() || v.segment.contents.end != v.end {
		return false, err
	}
	if v.segment == l.active() {
		err = l.roll()
	}
	return err == nil, err
}
