package budget

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestRulesSeeNearlyAllThatIsInUseAndNeverMore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var b Budget[int]
		limit := rapid.IntRange(1<<20, 256<<20).Draw(t, "limit")
		b.SetLimit(limit)
		accounts := make([]Account[int], 100)
		for i := range accounts {
			accounts[i].Tab = uint8(i)
		}
		var inUse int64
		for range 50 {
			a, kind := &accounts[rapid.IntRange(0, 99).Draw(t, "account")], Kind(rapid.IntRange(0, 2).Draw(t, "kind"))
			delta := rapid.IntRange(-int(a.held[kind].Load()), 40<<10).Draw(t, "delta")
			b.Add(a, kind, delta)
			inUse += int64(delta)
			require.Equal(t, inUse, b.Used())
			require.LessOrEqual(t, b.used.total(), inUse)
			require.GreaterOrEqual(t, b.used.total(), inUse-int64(limit)/100)
		}
	})
}

func TestSmallRequestNeverReachesTheSharedCounters(t *testing.T) {
	var b Budget[int]
	b.SetLimit(256 << 20)
	var a Account[int]
	b.Add(&a, Frames, 4<<10)
	b.Add(&a, Results, 4<<10)
	assert.Zero(t, b.used.total())
	assert.EqualValues(t, 8<<10, b.Used())
}

func TestLoweringTheLimitClearsTheTabs(t *testing.T) {
	var b Budget[int]
	b.SetLimit(256 << 20)
	var a Account[int]
	b.Add(&a, Frames, 16<<10)
	b.SetLimit(64 << 10)
	assert.EqualValues(t, 16<<10, b.used.total())
	assert.EqualValues(t, 16<<10, b.Used())
}

// Replies are charged under their connection's lock, which serving the budget may need.
func TestTakingMoreNeverCallsForServing(t *testing.T) {
	var b Budget[int]
	b.SetLimit(1 << 20)
	var asked atomic.Int64
	var sharers sync.WaitGroup
	for _, bytes := range []int{700 << 10, 8} {
		sharers.Go(func() {
			var a Account[int]
			for range 300_000 {
				if b.Add(&a, Results, bytes) {
					asked.Add(1)
				}
				b.Add(&a, Results, -bytes)
			}
		})
	}
	sharers.Wait()
	assert.Zero(t, asked.Load())
	assert.Zero(t, b.Used())
}

// Nobody would serve the budget for those bytes.
func TestTakingMoreNeverTakesOverWhatAnotherFrees(t *testing.T) {
	var shared tab
	var takenOver atomic.Int64
	var sharers sync.WaitGroup
	for _, bytes := range []int64{700 << 10, 8} {
		sharers.Go(func() {
			for range 300_000 {
				if shared.add(Results, bytes, 1<<20) < 0 {
					takenOver.Add(1)
				}
				shared.add(Results, -bytes, 1<<20)
			}
		})
	}
	sharers.Wait()
	assert.Zero(t, takenOver.Load())
}
