package clock_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/clock"
)

func TestAddStopsAtNever(t *testing.T) {
	now := clock.Now()
	assert.Equal(t, time.Second, now.Add(time.Second).Sub(now))
	assert.Equal(t, -time.Second, now.Add(-time.Second).Time().Sub(now.Time()))
	assert.Equal(t, clock.Never, now.Add(math.MaxInt64))
	assert.Equal(t, clock.Never, clock.Never.Add(1))
}

type bell chan time.Time

func (b bell) Ring() { b <- time.Now() }

func TestAlarmThatHasRungIsSetAgainByACallerWhoseClockIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var alarm clock.Alarm
		rings := make(bell, 1)
		for range 2 {
			alarm.Set(0, clock.Instant(time.Second), rings)
			time.Sleep(2 * time.Second)
			require.Len(t, rings, 1)
			<-rings
		}
	})
}

func TestAlarmRingsByTheEarliestMomentAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var alarm clock.Alarm
		rings, began := make(bell, 4), time.Now()
		set := func(at time.Duration) { alarm.Set(clock.Instant(time.Since(began)), clock.Instant(at), rings) }
		set(5 * time.Second)
		set(2 * time.Second)
		set(9 * time.Second)
		assert.Equal(t, 2*time.Second, (<-rings).Sub(began))
		set(9 * time.Second)
		assert.Equal(t, 9*time.Second, (<-rings).Sub(began))

		set(10 * time.Second)
		alarm.Stop()
		set(time.Duration(clock.Never))
		set(20 * time.Second)
		assert.Equal(t, 20*time.Second, (<-rings).Sub(began))
	})
}
