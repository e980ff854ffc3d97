package controller

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
	"github.com/sluice/sluice/reactor/client"
)

// startAlone needs a bubble's clock. It returns once the voter is the controller.
func startAlone(t *testing.T, balancing Balancing) *Controller {
	c, err := Start(Options{
		Options: quorum.Options{
			NodeID: 1, Voters: []quorum.Voter{{ID: 1}}, InMemory: true, SnapshotEntries: 4,
			Network: &rpc.Network{
				ClusterID: func() string { return "" },
				Dial:      func(context.Context, string) (*client.Conn, error) { return nil, net.ErrClosed },
			},
			Logger: slog.New(slog.DiscardHandler),
		},
		HeartbeatInterval: 250 * time.Millisecond, SessionTimeout: time.Second, RebalanceInterval: time.Second, Balancing: balancing,
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	for !c.Active() {
		time.Sleep(100 * time.Millisecond)
	}
	return c
}

func TestATermEndsWithoutWaitingForThePlanner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		planning := make(chan struct{})
		defer close(planning)
		c := startAlone(t, Balancing{Interval: time.Second, Plan: func(ctx context.Context, _ *metadata.Image, _ *balancer.Cluster) (*balancer.Plan, error) {
			planning <- struct{}{}
			<-planning
			return nil, ctx.Err()
		}})
		<-planning
		c.stop()
		synctest.Wait()
		assert.False(t, c.Active())
	})
}

// Its registration is in the metadata that was put back, so nothing else would stop it.
func TestARunningBrokerThatHasSeenNewerMetadataIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := startAlone(t, Balancing{})
		_, err := Fetch.Serve(t.Context(), c, &Position{Of: &Node{ID: 1, Level: metadata.MaxLevel}})
		require.NoError(t, err)
		self := metadata.Broker{ID: 2, Incarnation: "first", Directory: "disk"}
		epoch, err := Register.Serve(t.Context(), c, &metadata.Arrival{Broker: self})
		require.NoError(t, err)
		self.Epoch = epoch
		_, err = SendHeartbeat.Serve(t.Context(), c, &Heartbeat{Broker: self, Applied: epoch})
		require.NoError(t, err)

		image := c.log.image()
		for _, ahead := range []Heartbeat{
			{Broker: self, Applied: image.Version + 1},
			{Broker: self, Applied: image.Version, Changes: image.Changes() + 1},
			{Broker: self, Applied: image.Version, Changes: image.Changes(), Era: image.Era() + 1},
		} {
			_, err = SendHeartbeat.Serve(t.Context(), c, &ahead)
			require.ErrorIs(t, err, metadata.ErrOlderThanLogs)
		}
	})
}
