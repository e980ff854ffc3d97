// Package debt meters many keys against their rates in bounded memory.
package debt

import (
	"maps"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/clock"
)

// MaxKeys is how many keys a Ledger tells apart. While that many are in debt, the rest share one account.
const MaxKeys = 1 << 16

// Ledger records, for each key, the moment by which its past use will have been paid for at its
// rate. A key that has paid needs no entry, so forgetting it loses nothing. The zero value is
// ready, and safe for concurrent use.
type Ledger[K comparable] struct {
	mu       sync.Mutex
	paidBy   map[K]clock.Instant
	overflow clock.Instant
	sweepAt  clock.Instant
}

// Charge adds cost, the time that a use is worth at the key's rate, and returns the key's whole debt.
func (l *Ledger[K]) Charge(key K, cost time.Duration, now clock.Instant) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	paidBy, known := l.paidBy[key]
	if !known && !l.makeRoom(now) {
		l.overflow = max(l.overflow, now).Add(cost)
		return l.overflow.Sub(now)
	}
	if paidBy = max(paidBy, now).Add(cost); cost > 0 {
		l.paidBy[key] = paidBy
	}
	return paidBy.Sub(now)
}

func (l *Ledger[K]) makeRoom(now clock.Instant) bool {
	if l.paidBy == nil {
		l.paidBy = make(map[K]clock.Instant)
	}
	if len(l.paidBy) >= MaxKeys && now >= l.sweepAt {
		maps.DeleteFunc(l.paidBy, func(_ K, paidBy clock.Instant) bool { return paidBy <= now })
		l.sweepAt = now.Add(time.Second)
	}
	return len(l.paidBy) < MaxKeys
}

// Cost returns how long it takes to earn amount at perSecond.
func Cost(amount, perSecond float64) time.Duration {
	const longest = float64(365 * 24 * time.Hour)
	return time.Duration(min(amount/perSecond*float64(time.Second), longest))
}
