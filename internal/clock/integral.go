package clock

import "time"

// Integral adds up, over time, the size of a set that changes: ten goroutines idle for a second
// make ten seconds. The zero value is empty. It does no locking.
type Integral struct {
	size  int
	since Instant
	total time.Duration
}

// Set records that the set has the given size from now on.
func (i *Integral) Set(size int) {
	now := Now()
	i.total += time.Duration(i.size) * now.Sub(i.since)
	i.size, i.since = size, now
}

// Total returns the sum so far.
func (i *Integral) Total() time.Duration { return i.total + time.Duration(i.size)*Now().Sub(i.since) }
