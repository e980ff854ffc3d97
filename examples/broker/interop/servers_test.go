package interop

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/handlers/logs"
)

// onEachServer gives each client a topic on the broker, and one on the memory store. After restart,
// the session is with a server that knows only what the first one stored.
func onEachServer(t *testing.T, chosen []client, test func(s *session, restart func())) {
	t.Parallel()
	t.Run("broker", func(t *testing.T) {
		eachClient(t, chosen, func(t *testing.T, c client) {
			cluster := startCluster(t, oneNode, "group.initial.rebalance.delay.ms=0",
				"offsets.topic.num.partitions=3", "transaction.state.log.num.partitions=3",
				"group.consumer.min.heartbeat.interval.ms=500", "group.consumer.heartbeat.interval.ms=500")
			node := cluster.Node(1)
			s := c.at(t, node.Advertised)
			s.createDirectly()
			test(s, func() {
				clustertest.Kill(node)
				node.Start()
				node.AwaitReady()
			})
		})
	})
	t.Run("memory", func(t *testing.T) {
		eachClient(t, chosen, func(t *testing.T, c client) {
			store := new(logs.Memory)
			_, addr := serveStore(t, store)
			s := c.at(t, addr)
			s.createDirectly()
			test(s, func() { _, s.addr = serveStore(t, store) })
		})
	})
}

// createDirectly saves starting the client.
func (s *session) createDirectly() {
	_, err := admin(s.t, s.addr).CreateTopic(patience(s.t), partitions, 1, nil, s.topic)
	require.NoError(s.t, err)
}
