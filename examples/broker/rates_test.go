package main

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

// reloadable gives the nodes a file of one setting, and returns a function that changes it on those that are up.
func reloadable(t *testing.T, cluster *clustertest.Cluster, name, value string) (set func(value string)) {
	file := writeFile(t, name+"="+value)
	for _, n := range cluster.Nodes {
		n.Flags = append(n.Flags, "--config", file)
		n.Start()
	}
	cluster.AwaitReady()
	return func(value string) {
		require.NoError(t, os.WriteFile(file, []byte(name+"="+value), 0o600))
		for _, n := range cluster.Nodes {
			if n.Addr(clustertest.Control) != "" {
				n.Signal(syscall.SIGHUP)
			}
		}
	}
}

func TestPeriodicBalancingKeepsToItsRateUnderANewController(t *testing.T) {
	t.Parallel()
	config := threeNodes(t, "auto.balance.enable=true", "auto.balance.interval.seconds=1", "auto.balance.drain=4")
	config.Brokers = []int32{4, 5}
	cluster := clustertest.New(t, config)
	setRate := reloadable(t, cluster, "auto.balance.bytes.per.second", "1")
	cluster.CreateTopic("moved", [][]int32{{5}})
	o := newOperator(t, cluster.Bootstrap()...)
	o.fill("moved", 300)
	records := cluster.Node(5).Stored("moved", 0)
	o.reassign("moved", 4) // an operator's move has no limit, and the next round undoes it
	o.await(func(t *assert.CollectT) {
		assignment, _, _ := o.layout("moved")
		assert.Equal(t, [][]int32{{5, 4}}, assignment)
	})

	clustertest.Kill(cluster.Controller())
	cluster.Controller()
	require.Len(t, o.moving(), 1)
	copied := len(cluster.Node(5).Stored("moved", 0))
	assert.LessOrEqual(t, copied, 2*batchBytes)

	const rate, burst = 200_000, 200_000 / 4
	began := time.Now()
	setRate("200000")
	cluster.AwaitState("moved", 5, 5)
	assert.Greater(t, time.Since(began).Seconds(), float64(len(records)-copied-burst-2*batchBytes)/rate)
	assert.Len(t, cluster.Node(5).Stored("moved", 0), len(records))
	assert.Empty(t, o.throttles("moved", 4, 5))
}

func TestCompactionKeepsToItsRateAndDelaysNothing(t *testing.T) {
	t.Parallel()
	cluster := clustertest.New(t, clustertest.Config{
		Command: nodeCommand(t), Voters: []int32{1}, Brokers: []int32{1}, Settings: []string{"log.cleaner.backoff.ms=10"},
	})
	setRate, n := reloadable(t, cluster, "log.cleaner.io.max.bytes.per.second", "1.0"), cluster.Node(1)
	o := newOperator(t, n.Advertised)
	fill := func(topic string) {
		cluster.CreateTopic(topic, [][]int32{{1}}, "cleanup.policy=compact", "segment.bytes=1048576")
		for range 70 {
			record := &kgo.Record{Topic: topic, Key: []byte("k"), Value: make([]byte, 16_000)}
			require.NoError(t, o.client.ProduceSync(patience(t), record).FirstErr())
		}
	}
	fill("deleted")
	fill("kept")
	require.NoError(t, n.DeleteTopic(clustertest.Data, "deleted"))
	n.Stop()
	require.NotContains(t, n.Log(), "msg=compacted")

	n.Start()
	n.AwaitReady()
	const rate, burst, readTwice = 2_000_000, 2_000_000 / 4, 2_000_000
	began := time.Now()
	setRate("2e6")
	o.await(func(t *assert.CollectT) { assert.Contains(t, n.Log(), "msg=compacted partition=kept-0") })
	assert.Greater(t, time.Since(began).Seconds(), float64(readTwice-burst)/rate)
	assert.NotContains(t, n.Log(), "cannot compact")
}
