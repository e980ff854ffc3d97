package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

// The broker that dies leads a partition of the topic and coordinates the group. Later it takes the partition back.
func TestALeadersDeathLosesNothing(t *testing.T) {
	eachClient(t, clients, func(t *testing.T, c client) {
		cluster := startTappedCluster(t)
		cluster.CreateTopic(c.name, [][]int32{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}})
		victim := cluster.coordinator(t, c.name)
		reader := c.at(t, cluster.bootstrapEndingWith(victim))
		writer := *reader
		if !c.thorough { // at their defaults, not all producers outlast a failover
			writer.client = named("franz-go")[0]
		}
		producer, consumer := writer.start("produce", "none"), reader.start("consume", c.name)

		// With sessions, the records go to partitions that only the brokers remember.
		deliver := func() {
			if c.fetchSessions {
				cluster.awaitSilentFetches()
			}
			consumer.expectAtLeast(writer.feed(producer, "none", 100))
		}
		deliver()

		sent := writer.feed(producer, "none", 1000)
		clustertest.Kill(victim)
		consumer.expectAtLeast(append(sent, writer.feed(producer, "none", 1000)...))
		deliver()

		victim.Start()
		cluster.electPreferred(t, c.name, victim)
		consumer.expectAtLeast(writer.feed(producer, "none", 100))
		deliver()

		producer.finish()
		consumer.stop()
		for id, tap := range cluster.taps {
			fetches, incremental := tap.fetches.Load(), tap.incremental.Load()
			t.Logf("node %d had %d fetches, of which %d were incremental", id, fetches, incremental)
			assert.NotZero(t, fetches)
			assert.Equal(t, c.fetchSessions, incremental > 0, "whether it uses fetch sessions")
		}
	})
}

// A tappedCluster has three brokers, which each advertise a tap.
type tappedCluster struct {
	*clustertest.Cluster
	taps map[int32]*tap
}

func startTappedCluster(t *testing.T) tappedCluster {
	c := tappedCluster{clustertest.New(t, clusterConfig(threeNodes, "min.insync.replicas=2")), map[int32]*tap{}}
	for _, n := range c.Nodes {
		c.taps[n.ID] = startTap(t, n.Advertised)
		n.Flags = append(n.Flags, "--override", "advertised.listeners=PLAINTEXT://"+c.taps[n.ID].addr)
		n.Start()
	}
	c.AwaitReady()
	return c
}

func (c tappedCluster) coordinator(t *testing.T, group string) *clustertest.Node {
	observer := admin(t, c.Bootstrap()...)
	var found kadm.FindCoordinatorResponse
	c.Await(func() error {
		found = observer.FindGroupCoordinators(t.Context(), group)[group]
		return found.Err
	})
	return c.Node(found.NodeID)
}

// bootstrapEndingWith is for kafka-go, which asks only the first address that takes a connection. A tap takes one
// even when its broker is dead.
func (c tappedCluster) bootstrapEndingWith(last *clustertest.Node) string {
	var addrs []string
	for _, n := range c.Nodes {
		if n != last {
			addrs = append(addrs, c.taps[n.ID].addr)
		}
	}
	return strings.Join(append(addrs, c.taps[last.ID].addr), ",")
}

// electPreferred returns once the node leads one of the topic's partitions again.
func (c tappedCluster) electPreferred(t *testing.T, topic string, n *clustertest.Node) {
	observer := admin(t, c.Bootstrap()...)
	c.Await(func() error {
		if _, err := observer.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, nil); err != nil {
			return err
		}
		states, err := n.States(topic)
		if err == nil && !slices.ContainsFunc(states, func(s clustertest.State) bool { return s.Leader == n.ID }) {
			return fmt.Errorf("node %d has the partitions as %+v", n.ID, states)
		}
		return err
	})
}

// awaitSilentFetches waits for each broker that is up to get one more.
func (c tappedCluster) awaitSilentFetches() {
	before := map[int32]int64{}
	for id, tap := range c.taps {
		before[id] = tap.silent.Load()
	}
	c.Await(func() error {
		for id, tap := range c.taps {
			if c.Node(id).Addr(clustertest.Data) != "" && tap.silent.Load() == before[id] {
				return fmt.Errorf("node %d gets no incremental fetch that leaves its partitions out", id)
			}
		}
		return nil
	})
}
