package commitlog

import (
	"github.com/sluice/sluice/examples/broker/internal/batch"
)

// A Match is the record found by a search for a timestamp.
type Match struct {
	Offset, Timestamp int64
	LeaderEpoch       int32
}

// NoMatch is the result when no record is late enough. Its fields are the ones
// that Kafka sends in that case.
var NoMatch = Match{Offset: -1, Timestamp: batch.NoTimestamp, LeaderEpoch: -1}

// MaxTimestamp returns the largest timestamp in the log, or batch.NoTimestamp.
func (l *Log) MaxTimestamp() int64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	largest := int64(batch.NoTimestamp)
	for _, s := range l.segments {
		largest = max(largest, s.contents.newest.timestamp)
	}
	return largest
}

// FirstAtOrAfter finds the first record whose timestamp is at least target,
// which must not be negative. It reads one batch and charges that to budget.
func (l *Log) FirstAtOrAfter(target int64, budget *batch.Budget) (Match, error) {
	v, ok := l.viewReaching(target)
	if !ok {
		return NoMatch, nil
	}
	if err := v.segment.pin(); err != nil {
		return NoMatch, err
	}
	defer v.segment.unpin()
	found, err := v.findTimestamp(target)
	if err != nil {
		return NoMatch, err
	}
	budget.Spend(found.size)
	b := make(batch.Batch, found.size)
	if _, err := v.segment.file.ReadAt(b, found.position); err != nil {
		return NoMatch, err
	}
	if !b.Intact() {
		return NoMatch, v.damagedAt(found.position)
	}
	offset, timestamp, err := b.FirstAtOrAfter(target, budget)
	if err != nil {
		return NoMatch, err
	}
	return Match{Offset: offset, Timestamp: timestamp, LeaderEpoch: b.LeaderEpoch()}, nil
}

func (l *Log) viewReaching(timestamp int64) (view, bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, s := range l.segments {
		if s.contents.newest.timestamp >= timestamp {
			return view{s.contents, s}, true
		}
	}
	return view{}, false
}

// findTimestamp scans one index interval, however disordered timestamps are.
// The first time entry to reach target was made in the interval where the
// running maximum first did, and names a batch in that interval.
func (v *view) findTimestamp(target int64) (extent, error) {
	entry, ok := v.times.ceiling(target)
	if v.indexesOnDisk {
		search := func(index []byte) { entry, ok = timeIndex(index).ceiling(target) }
		if err := withMapped(v.segment.path(timeIndexSuffix), search); err != nil {
			return extent{}, err
		}
	}
	if !ok {
		entry = v.newest
	}
	return v.findFrom(entry.lastOffset-1, func(header batch.Batch) bool { return header.MaxTimestamp() >= target })
}
