package budget

import "sync/atomic"

// A tab holds small charges back from the budget's counters. Those of a quick request are undone
// within microseconds, so most never reach the counters, which every core would otherwise write to.
//
// A tab is never negative and never more than its share, so the rules see less than is in use by
// under a hundredth of the limit, and never more than is in use.
type tab struct {
	frames, results atomic.Int64
	_               [112]byte // to keep tabs on separate cache lines
}

const tabCount, tabShare = 32, 8192

// add returns the bytes that must now be counted in the budget.
func (t *tab) add(kind Kind, delta, limit int64) int64 {
	var held *atomic.Int64
	switch kind {
	case Frames:
		held = &t.frames
	case Results:
		held = &t.results
	default:
		return delta
	}
	for {
		before := held.Load()
		kept, due := before+delta, int64(0)
		if kept < 0 || kept > limit/tabShare {
			kept, due = 0, kept
		}
		if held.CompareAndSwap(before, kept) { // in one step, or another could take over what this frees
			return due
		}
	}
}

func (t *tab) total() int64 { return t.frames.Load() + t.results.Load() }
