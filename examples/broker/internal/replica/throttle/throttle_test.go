package throttle

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheRateHoldsWhateverTheBatchSize(t *testing.T) {
	const rate, seconds = 1000, 600
	for _, batch := range []int64{1, 300, 20_000} {
		var (
			b     Bucket
			sent  int64
			start = time.Unix(0, 0)
		)
		for now := start; now.Sub(start) < seconds*time.Second; {
			bytes, wait := b.Allowance(now, rate)
			if bytes > 0 {
				b.Spend(max(bytes, batch))
				sent += max(bytes, batch)
			}
			now = now.Add(wait)
		}
		assert.InDelta(t, rate*seconds, sent, float64(batch+rate), "batches of %d", batch)
	}
}

func TestIdleTimeIsNotSavedUpAndANewRateAppliesAtOnce(t *testing.T) {
	var b Bucket
	now := time.Unix(0, 0)
	bytes, _ := b.Allowance(now, 4000)
	assert.EqualValues(t, 1000, bytes)
	b.Spend(1 << 30)
	bytes, wait := b.Allowance(now, 1)
	assert.Zero(t, bytes)
	assert.Equal(t, maxWait, wait)
	bytes, _ = b.Allowance(now.Add(wait), math.MaxInt64)
	assert.Positive(t, bytes)
}
