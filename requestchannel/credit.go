package requestchannel

import (
	"time"

	"github.com/sluice/sluice/internal/clock"
)

// credit is what a processor earns as time passes. It lends its thread only while it has some.
type credit struct {
	balance  time.Duration
	earnedAt clock.Instant
}

const (
	mostCredit = 50 * time.Millisecond

	// stallPrice keeps the time for which slow loans hold up a processor under a twentieth of all.
	stallPrice = 20

	// busyPricePercent keeps a processor that is more than two thirds busy from lending, where there
	// are CPUs to spare for the workers.
	busyPricePercent = 150
)

func (c *credit) spend(price time.Duration) { c.balance = max(c.balance-price, -mostCredit) }

func (c *credit) remains(now clock.Instant) bool {
	c.balance = min(c.balance+now.Sub(c.earnedAt), mostCredit)
	c.earnedAt = now
	return c.balance > 0
}
