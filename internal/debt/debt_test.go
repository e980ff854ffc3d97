package debt

import (
	"math"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/internal/clock"
)

func at(d time.Duration) clock.Instant { return clock.Instant(d) }

func TestDebtAddsUpIsPaidByTimeAndEarnsNoCredit(t *testing.T) {
	var l Ledger[string]
	assert.Equal(t, 3*time.Second, l.Charge("a", 3*time.Second, at(0)))
	assert.Equal(t, 4*time.Second, l.Charge("a", 2*time.Second, at(time.Second)))
	assert.Equal(t, time.Second, l.Charge("b", time.Second, at(time.Second)))
	assert.Equal(t, time.Second, l.Charge("a", 0, at(4*time.Second)))
	assert.Equal(t, time.Second, l.Charge("a", time.Second, at(time.Hour)))
}

func TestAskingKeepsNoEntry(t *testing.T) {
	var l Ledger[int]
	assert.Zero(t, l.Charge(1, 0, at(0)))
	assert.Empty(t, l.paidBy)
}

func TestKeysBeyondTheBoundShareAnAccountAndEvictNoDebtor(t *testing.T) {
	var l Ledger[int]
	for key := range MaxKeys {
		l.Charge(key, time.Minute, at(0))
	}
	for extra := range 1000 {
		assert.Equal(t, time.Duration(extra+1)*time.Second, l.Charge(MaxKeys+extra, time.Second, at(0)))
	}
	assert.Len(t, l.paidBy, MaxKeys)
	assert.Equal(t, time.Minute, l.Charge(0, 0, at(0)))
}

func TestPaidKeysMakeRoom(t *testing.T) {
	var l Ledger[int]
	l.Charge(-1, 2*time.Hour, at(0))
	const keys = 3 * MaxKeys
	shared := 0
	for key := range keys {
		if l.Charge(key, time.Second, at(time.Duration(key)*time.Millisecond)) != time.Second {
			shared++
		}
	}
	assert.Zero(t, shared, "keys that had no account of their own")
	assert.LessOrEqual(t, len(l.paidBy), MaxKeys)
	assert.Equal(t, time.Hour, l.Charge(-1, 0, at(time.Hour)))
}

func TestConcurrentChargesAllCount(t *testing.T) {
	var l Ledger[int]
	var chargers sync.WaitGroup
	for range 4 {
		chargers.Go(func() {
			for range 1000 {
				l.Charge(1, time.Second, at(0))
			}
		})
	}
	chargers.Wait()
	assert.Equal(t, 4000*time.Second, l.Charge(1, 0, at(0)))
}

func TestCost(t *testing.T) {
	assert.Equal(t, 250*time.Millisecond, Cost(100, 400))
	assert.Zero(t, Cost(100, math.Inf(1)))
	assert.Equal(t, 365*24*time.Hour, Cost(math.MaxInt64, math.SmallestNonzeroFloat64))
}
