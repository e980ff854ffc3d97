package main

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/transactions"
	"github.com/sluice/sluice/internal/txntest"
)

func TestClusterTransactionsOutliveTheirCoordinator(t *testing.T) {
	t.Parallel()
	for name, protocol := range txntest.Protocols() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := clustertest.Start(t, threeNodes(t,
				"transaction.state.log.num.partitions=2", "offsets.topic.num.partitions=2", "group.initial.rebalance.delay.ms=0"))
			cluster.CreateTopic("in", [][]int32{{1, 2, 3}})
			cluster.CreateTopic("out", [][]int32{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}})
			// A relay accepts for a dead node, and franz-go looks for another coordinator only if it is refused.
			var dead atomic.Value
			dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
				if addr == dead.Load() {
					return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
				}
				return new(net.Dialer).DialContext(ctx, network, addr)
			}
			killCoordinator := func(transaction int) {
				if transaction != 2 {
					return
				}
				cluster.AwaitInSync(transactions.StateTopic, 3)
				states, err := cluster.Node(1).States(transactions.StateTopic)
				require.NoError(t, err)
				coordinator := cluster.Node(states[groups.ShardOf("copier", len(states))].Leader)
				dead.Store(coordinator.Advertised)
				clustertest.Kill(coordinator)
				cluster.AwaitInSync(transactions.StateTopic, 2)
			}
			txntest.Loop{
				Name: "copier", From: "in", To: "out", Disturb: killCoordinator,
				Options: []kgo.Opt{protocol, kgo.SeedBrokers(cluster.Bootstrap()...), kgo.AlwaysRetryEOF(), kgo.Dialer(dial)},
			}.Run(t)
		})
	}
}

func TestTransactionsWaitForFeatureLevelTwo(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	offered := func(p *process) bool {
		req := &kmsg.ApiVersionsRequest{ClientSoftwareName: "test", ClientSoftwareVersion: "1"}
		resp, err := req.RequestWith(patience(t), connect(t, p.data))
		require.NoError(t, err)
		return slices.ContainsFunc(resp.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
			return f.Name == "transaction.version" && f.MaxVersionLevel == 2
		})
	}
	p := start(t, dir, "--override", "feature.level.max=1")
	assert.False(t, offered(p))
	_, _, err := connect(t, p.data, kgo.TransactionalID("early")).ProducerID(patience(t))
	require.ErrorIs(t, err, kerr.UnsupportedVersion)
	p.kill(t)

	p = start(t, dir, "--override", "transaction.state.log.num.partitions=1", "--override", "offsets.topic.num.partitions=1")
	require.Eventually(t, func() bool { return offered(p) }, time.Minute, 10*time.Millisecond)
	producer := connect(t, p.data, kgo.TransactionalID("late"))
	_, _, err = producer.ProducerID(patience(t))
	require.NoError(t, err)
	topics, err := kadm.NewClient(producer).ListTopicsWithInternal(patience(t))
	require.NoError(t, err)
	assert.True(t, topics[transactions.StateTopic].IsInternal)
}
