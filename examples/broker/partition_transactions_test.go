package main

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

// A source is the broker that last gave a consumer records.
type source struct{ atomic.Int32 }

func (s *source) OnFetchBatchRead(from kgo.BrokerMetadata, _ string, _ int32, _ kgo.FetchBatchMetrics) {
	s.Store(from.NodeID)
}

// startInRacks starts brokers 0, 1 and 2, each in the rack that has its number.
func startInRacks(t *testing.T) *clustertest.Cluster {
	cluster := clustertest.New(t, oneController(t,
		"replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector"))
	for _, n := range cluster.Nodes {
		n.Flags = append(n.Flags, "--rack", fmt.Sprint(n.ID))
		n.Start()
	}
	cluster.AwaitReady()
	return cluster
}

func consumerIn(cluster *clustertest.Cluster, rack string) (*kgo.Client, *source) {
	from := new(source)
	return cluster.Client(kgo.ConsumeTopics(ledger), kgo.Rack(rack), kgo.WithHooks(from),
		kgo.FetchIsolationLevel(kgo.ReadCommitted())), from
}

func TestAConsumerReadsFromItsRackWhileThatHasAReplicaInSync(t *testing.T) {
	t.Parallel()
	cluster := startInRacks(t)
	cluster.CreateTopic(ledger, [][]int32{{0, 1, 2}})
	producer := cluster.Client()
	write(t, producer, ledger, "first")
	for rack, want := range map[string]int32{"0": 0, "2": 2, "elsewhere": 0, "": 0} {
		consumer, from := consumerIn(cluster, rack)
		assert.Equal(t, []string{"first"}, poll(t, consumer, 1))
		assert.Equal(t, want, from.Load(), "rack %q", rack)
	}
	consumer, from := consumerIn(cluster, "1")
	poll(t, consumer, 1)
	write(t, producer, ledger, "awaited")
	assert.Equal(t, []string{"awaited"}, poll(t, consumer, 1))
	assert.EqualValues(t, 1, from.Load())

	cluster.Node(1).Stop()
	cluster.Network.Cut(func(l clustertest.Link) bool { return l.From == 1 && l.Plane == clustertest.Data })
	write(t, producer, ledger, "without it")
	cluster.Node(1).Start() // out of sync
	assert.Equal(t, []string{"without it"}, poll(t, consumer, 1))
	assert.EqualValues(t, 0, from.Load())
}

func TestEveryReplicaKnowsWhatIsOpenAndWhatWasAborted(t *testing.T) {
	t.Parallel()
	cluster := startInRacks(t)
	cluster.CreateTopic(ledger, [][]int32{{0, 1}})
	plain := cluster.Client()
	begin := func(id string, values ...string) (end func(kgo.TransactionEndTry)) {
		client := cluster.Client(kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute))
		require.NoError(t, client.BeginTransaction())
		write(t, client, ledger, values...)
		return func(how kgo.TransactionEndTry) { require.NoError(t, client.EndTransaction(patience(t), how)) }
	}
	requireRead := func(rack string, by int32, want ...string) {
		consumer, from := consumerIn(cluster, rack)
		assert.Equal(t, want, poll(t, consumer, len(want)))
		assert.Equal(t, by, from.Load())
	}
	write(t, plain, ledger, "first")
	begin("a", "aborted")(kgo.TryAbort)
	begin("a", "committed")(kgo.TryCommit)
	endDoomed, endOpen := begin("b", "doomed"), begin("c", "open")
	write(t, plain, ledger, "last")
	waiting, _ := consumerIn(cluster, "1")
	assert.Equal(t, []string{"first", "committed"}, poll(t, waiting, 2))

	brokers := []*clustertest.Node{cluster.Node(0), cluster.Node(1), cluster.Node(2)}
	clustertest.Kill(brokers...)
	startNodes(brokers...)
	cluster.AwaitReady()
	admin := newOperator(t, cluster.Bootstrap()...)
	admin.reassign(ledger, 2) // which has only ever copied the log
	cluster.AwaitState(ledger, 2, 2)
	admin.reassign(ledger, 2, 1)
	cluster.AwaitState(ledger, 2, 1, 2)
	endDoomed(kgo.TryAbort)
	endOpen(kgo.TryCommit)
	assert.Equal(t, []string{"open", "last"}, poll(t, waiting, 2))
	requireRead("1", 1, "first", "committed", "open", "last")
	requireRead("", 2, "first", "committed", "open", "last")
}
