package commitlog

import (
	"slices"

	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/protocol/records"
)

// A Match is the record found by a search for a timestamp.
type Match = recordapi.Match

// NoMatch is the result when no record is late enough.
var NoMatch = recordapi.NoMatch

// FirstAtOrAfter finds the first record whose timestamp is at least target,
// which must not be negative. It charges what it reads to budget.
func (l *Log) FirstAtOrAfter(target int64, budget *records.Budget) (Match, error) {
	l.namesMu.RLock()
	defer l.namesMu.RUnlock()
	views, bounds := l.views()
	for _, v := range views {
		if v.end > bounds.Start && v.newest.timestamp >= target {
			if match, err := v.firstAtOrAfter(target, bounds.Start, budget); match != NoMatch || err != nil {
				return match, err
			}
		}
	}
	return NoMatch, nil
}

// MaxTimestamp returns the largest timestamp in the batches that end below limit, or records.NoTimestamp.
func (l *Log) MaxTimestamp(limit int64, budget *records.Budget) (int64, error) {
	l.namesMu.RLock()
	defer l.namesMu.RUnlock()
	views, bounds := l.views()
	largest := int64(records.NoTimestamp)
	for _, v := range slices.Backward(views) {
		switch {
		case v.newest.timestamp <= largest || max(v.base, bounds.Start) >= min(v.end, limit):
		case v.base >= bounds.Start && v.base+int64(v.newest.lastOffset) < limit:
			largest = v.newest.timestamp
		default:
			found, err := v.largestBetween(bounds.Start, min(v.end, limit), budget)
			if err != nil {
				return records.NoTimestamp, err
			}
			largest = max(largest, found)
		}
	}
	return largest, nil
}

func (l *Log) views() ([]view, Bounds) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	views := make([]view, len(l.segments))
	for i, s := range l.segments {
		views[i] = view{s.contents, s}
	}
	return views, l.bounds()
}

func (v *view) withTimes(use func(timeIndex)) error {
	if !v.indexesOnDisk {
		use(v.times)
		return nil
	}
	return v.segment.failedRead(withIndex(v.segment.path(timeIndexSuffix), func(index []byte) { use(index) }))
}

// firstAtOrAfter scans one index interval, however disordered timestamps are. The first time entry
// to reach target was made in the interval where the running maximum first did, and names a batch in
// that interval. Only if that is below start, where records are deleted, does the index not help.
func (v *view) firstAtOrAfter(target, start int64, budget *records.Budget) (Match, error) {
	if err := v.segment.pinToRead(); err != nil {
		return NoMatch, err
	}
	defer v.segment.unpin()
	entry := v.newest
	err := v.withTimes(func(x timeIndex) {
		if found, ok := x.ceiling(target); ok {
			entry = found
		}
	})
	match := NoMatch
	for from := max(v.base+int64(entry.lastOffset)-1, start); err == nil && match == NoMatch && start < v.end; from = start {
		var found extent
		var late bool
		found, err = v.findFrom(from, func(header records.Batch) bool {
			budget.Spend(min(header.Size(), indexInterval))
			late = header.LastOffset() >= start && header.MaxTimestamp() >= target
			return late || header.LastOffset()+1 >= v.end
		})
		if err == nil && late {
			err = v.timestamps(found, budget, func(m Match) bool {
				if m.Offset >= start && m.Timestamp >= target {
					match = m
				}
				return match == NoMatch
			})
		}
		start = found.End
	}
	return match, err
}

// largestBetween is for a segment whose largest timestamp may be deleted or not yet committed.
func (v *view) largestBetween(start, limit int64, budget *records.Budget) (int64, error) {
	if err := v.segment.pinToRead(); err != nil {
		return 0, err
	}
	defer v.segment.unpin()
	first, err := v.findOffset(start)
	if err != nil {
		return 0, err
	}
	var indexed timeEntry
	if err := v.withTimes(func(x timeIndex) { indexed = x.through(v.relative(limit - 1)).last() }); err != nil {
		return 0, err
	}
	largest, from := int64(records.NoTimestamp), start
	if v.base+int64(indexed.lastOffset) >= first.End { // it covers all but the last interval
		largest, from = indexed.timestamp, limit-1
	}
	_, err = v.findFrom(from, func(header records.Batch) bool {
		budget.Spend(min(header.Size(), indexInterval))
		if header.BaseOffset() >= start && header.LastOffset() < limit {
			largest = max(largest, header.MaxTimestamp())
		}
		return header.LastOffset()+1 >= limit
	})
	if err == nil && first.Base < start && first.End <= limit {
		err = v.timestamps(first, budget, func(m Match) bool {
			if m.Offset >= start {
				largest = max(largest, m.Timestamp)
			}
			return true
		})
	}
	return largest, err
}

// timestamps visits the records of a batch until visit returns false.
func (v *view) timestamps(of extent, budget *records.Budget, visit func(Match) bool) error {
	budget.Spend(of.Size)
	b := make(records.Batch, of.Size)
	if _, err := v.segment.ReadAt(b, of.Position); err != nil {
		return err
	}
	if !b.Intact() {
		return v.damagedAt(of.Position)
	}
	return b.Timestamps(budget, func(offset, timestamp int64) bool {
		return visit(Match{Offset: offset, Timestamp: timestamp, LeaderEpoch: b.LeaderEpoch()})
	})
}
