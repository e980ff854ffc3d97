package beat

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(300 * time.Millisecond) // a bubble's clock starts at midnight
		now := time.Now()
		assert.Equal(t, 700*time.Millisecond, Next(now, time.Second))
		assert.Zero(t, Next(now.Add(-400*time.Millisecond), time.Second))
		assert.Zero(t, Next(time.Time{}, time.Second))
		assert.Equal(t, time.Second, Next(now.Add(time.Hour), time.Second))
	})
}
