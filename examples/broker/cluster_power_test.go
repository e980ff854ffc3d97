package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

// The follower's disk is quick, so only the leader's own holds the record back.
func TestClusterHidesARecordUntilItIsFlushed(t *testing.T) {
	t.Parallel()
	config := oneController(t)
	config.Brokers, config.FaultyDisks = []int32{0, 1}, true
	cluster := clustertest.Start(t, config)
	leader := cluster.Node(0)
	for topic, replicas := range map[string][]int32{"alone": {0}, "copied": {0, 1}} {
		cluster.CreateTopic(topic, [][]int32{replicas}, "flush.messages=1")
		require.NoError(t, leader.Write(topic, clustertest.AcksAll, "flushed"))
		size := len(leader.Stored(topic, 0))

		heal := leader.SlowSyncs(time.Hour)
		written := make(chan error, 1)
		go func() { written <- leader.Write(topic, clustertest.AcksAll, "slow") }()
		cluster.Await(func() error {
			if last := replicas[len(replicas)-1]; len(cluster.Node(last).Stored(topic, 0)) == size {
				return fmt.Errorf("node %d does not have the record", last)
			}
			return nil
		})
		for range 20 { // long enough for the follower to acknowledge it
			values, err := leader.Read(topic)
			require.NoError(t, err)
			require.Equal(t, []string{"flushed"}, values, topic)
		}
		require.Empty(t, written)

		heal()
		require.NoError(t, <-written)
		values, err := leader.Read(topic)
		require.NoError(t, err)
		require.Equal(t, []string{"flushed", "slow"}, values, topic)
	}
}
