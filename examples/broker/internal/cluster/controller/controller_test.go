package controller

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
)

// startAlone needs a bubble's clock. It returns once the voter is the controller.
func startAlone(t *testing.T, balancing Balancing) *Controller {
	c, err := Start(Options{
		Options: quorum.Options{
			NodeID: 1, Voters: []quorum.Voter{{ID: 1}}, InMemory: true, SnapshotEntries: 4,
			Network: &rpc.Network{ClusterID: func() string { return "" }}, Logger: slog.New(slog.DiscardHandler),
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
