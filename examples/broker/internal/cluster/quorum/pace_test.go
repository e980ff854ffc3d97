package quorum

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAHeartbeatWaitsForTheBeatUnlessItIsNeeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := &remote{hurry: make(chan struct{}, 1)}
		from := &transport{options: &Options{ElectionTimeout: 4 * time.Second}, remotes: map[Voter]*remote{{ID: 1}: to}, ctx: t.Context()}
		wait := func() time.Duration {
			began := time.Now()
			from.awaitBeat(to)
			return time.Since(began)
		}
		assert.Zero(t, wait(), "the voter has never answered")
		to.loyalty.Store(&loyalty{sent: time.Now()})
		time.Sleep(300 * time.Millisecond)
		assert.Equal(t, 700*time.Millisecond, wait())
		assert.Zero(t, wait(), "the voter has not answered the last")

		to.loyalty.Store(&loyalty{sent: time.Now()})
		hurrying := make(chan func(), 1)
		time.AfterFunc(time.Millisecond, func() { hurrying <- from.hurry() })
		assert.Equal(t, time.Millisecond, wait())
		assert.Zero(t, wait())
		done := <-hurrying
		done()
		assert.Equal(t, 999*time.Millisecond, wait())
	})
}
