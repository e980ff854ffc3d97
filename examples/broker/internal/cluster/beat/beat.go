// Package beat times periodic work by the wall clock, so that it falls together, on one node and on all
// of them. Waking up costs an idle process far more than anything that it then does.
package beat

import "time"

// Next returns the time until the first multiple of the interval that follows last. That is never more
// than the interval, even if the clock is put back, and is zero if it has passed.
func Next(last time.Time, interval time.Duration) time.Duration {
	return min(max(time.Until(last.Truncate(interval).Add(interval)), 0), interval)
}
