// Package throttle limits the traffic of replicas that are catching up (KIP-73).
package throttle

import (
	"sync"
	"time"
)

// The dynamic settings of a broker, in bytes a second, and those of a topic that say which replicas they cover.
const (
	LeaderRate       = "leader.replication.throttled.rate"
	FollowerRate     = "follower.replication.throttled.rate"
	LeaderReplicas   = "leader.replication.throttled.replicas"
	FollowerReplicas = "follower.replication.throttled.replicas"
)

const (
	// burst is how much idle time may be saved up.
	burst = 250 * time.Millisecond

	// A wait is at least minWait, which keeps a fetch from spinning, and at most maxWait, so that a new rate is seen.
	minWait, maxWait = 10 * time.Millisecond, 500 * time.Millisecond
)

// A Bucket is one broker's allowance in one direction. A batch cannot be split, so it can be
// overdrawn, and nothing more is allowed until that is repaid. The zero value is full.
type Bucket struct {
	mu      sync.Mutex
	balance float64
	at      time.Time
}

// Allowance returns how many bytes may be sent now at a positive rate, and when to ask again.
func (b *Bucket) Allowance(now time.Time, rate int64) (bytes int64, wait time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now.After(b.at) {
		b.balance += float64(rate) * now.Sub(b.at).Seconds()
		b.at = now
	}
	b.balance = min(b.balance, max(float64(rate)*burst.Seconds(), 1))
	owed := min(-b.balance/float64(rate), maxWait.Seconds())
	return int64(max(b.balance, 0)), max(time.Duration(owed*float64(time.Second)), minWait)
}

// Spend counts bytes that have been sent.
func (b *Bucket) Spend(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.balance -= float64(bytes)
}
