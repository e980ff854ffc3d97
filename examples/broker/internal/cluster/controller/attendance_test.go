package controller

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

func TestABrokerThatHasJustDiedIsAbsentBeforeItIsFenced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := startAlone(t, Balancing{})
		join := func(id int32) (sendHeartbeat func()) {
			self := metadata.Broker{ID: id, Incarnation: "first", Directory: "disk"}
			epoch, err := Register.Serve(t.Context(), c, &metadata.Arrival{Broker: self})
			require.NoError(t, err)
			self.Epoch = epoch
			return func() {
				_, err := SendHeartbeat.Serve(t.Context(), c, &Heartbeat{Broker: self, Applied: epoch})
				assert.NoError(t, err)
			}
		}
		living, dying := join(2), join(3)
		living()
		dying()
		time.Sleep(time.Millisecond)
		time.AfterFunc(c.options.HeartbeatInterval, living)

		found, err := TakeAttendance.Serve(t.Context(), c, &struct{}{})
		require.NoError(t, err)
		image := c.log.image()
		assert.Equal(t, Attendance{
			Version: image.Version, Voters: []int32{1}, PresentVoters: []int32{1}, PresentBrokers: []int32{2},
		}, found)
		dead, _ := image.Broker(3)
		assert.True(t, dead.Active())
	})
}
