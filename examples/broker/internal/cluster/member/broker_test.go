package member

import (
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
)

func TestALateRegistrationDoesNotDisplaceAStartingBroker(t *testing.T) {
	voters, logger := []quorum.Voter{{ID: 1}}, slog.New(slog.DiscardHandler)
	network := &rpc.Network{ClusterID: func() string { return "" }}
	voter, err := controller.Start(controller.Options{
		Options:           quorum.Options{NodeID: 1, Voters: voters, Dir: t.TempDir(), Network: network, Logger: logger, SnapshotEntries: 1000},
		HeartbeatInterval: 50 * time.Millisecond, SessionTimeout: time.Hour,
	})
	require.NoError(t, err)
	defer func() { assert.NoError(t, voter.Close()) }()
	m := New(Options{
		NodeID: 1, Voters: voters, Network: network, Logger: logger, Local: voter, Join: func(string) error { return nil },
		HeartbeatInterval: 50 * time.Millisecond, SessionTimeout: time.Hour,
	})
	defer m.Close()

	var lateEpoch int64
	arriveLate := sync.OnceFunc(func() {
		var err error
		lateEpoch, err = controller.Register.Serve(t.Context(), voter, &metadata.Arrival{Broker: metadata.Broker{ID: 1, Incarnation: "dead", Directory: "disk"}})
		assert.NoError(t, err)
	})
	m.Start(&Broker{
		Describe: func() metadata.Broker { return metadata.Broker{Directory: "disk"} },
		Apply: func(*metadata.Image) error {
			arriveLate()
			return nil
		},
	})
	select {
	case <-m.Ready():
	case <-m.Failed():
		require.NoError(t, m.Err())
	}
	assert.Greater(t, m.BrokerEpoch(), lateEpoch)
}
