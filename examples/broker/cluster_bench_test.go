package main

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

// timings reports the median and the worst of a benchmark's rounds, in place of the time that the rounds took.
type timings []time.Duration

func (ts *timings) since(start time.Time) { *ts = append(*ts, time.Since(start)) }

func (ts timings) report(b *testing.B) {
	slices.Sort(ts)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ts[len(ts)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(ts[len(ts)-1].Seconds()*1000, "worst-ms")
}

// BenchmarkFailover times from kill -9 of a leader to the next acknowledged acks=all write, with default settings.
func BenchmarkFailover(b *testing.B) {
	for _, victimRole := range []string{"leader", "leader_and_controller"} {
		b.Run(victimRole, func(b *testing.B) {
			cluster := clustertest.Start(b, threeNodes(b))
			var outages timings
			for b.Loop() {
				first := cluster.Controller().ID
				if victimRole == "leader" {
					first = first%3 + 1
				}
				replicas := []int32{first, first%3 + 1, (first+1)%3 + 1}
				topic, victim := fmt.Sprint("round-", len(outages)), cluster.Node(first)
				cluster.CreateTopic(topic, [][]int32{replicas}, "min.insync.replicas=2")
				require.NoError(b, victim.Write(topic, clustertest.AcksAll, "before"))

				start := time.Now()
				clustertest.Kill(victim)
				cluster.Await(func() error { return cluster.Node(replicas[1]).Write(topic, clustertest.AcksAll, "after") })
				outages.since(start)

				victim.Start()
				cluster.AwaitReady()
				cluster.AwaitInSync(topic, 3)
			}
			outages.report(b)
		})
	}
}

// BenchmarkUnderBacklog times from sending a request to a leader whose data plane is seconds behind,
// until the other brokers and that leader itself have acted on it.
func BenchmarkUnderBacklog(b *testing.B) {
	operations := []struct {
		name string
		run  func(*clustertest.Cluster, clustertest.Plane, string) error
	}{
		{"election", func(cluster *clustertest.Cluster, plane clustertest.Plane, topic string) error {
			if err := cluster.Node(2).ElectPreferred(plane, topic); err != nil {
				return err
			}
			cluster.AwaitState(topic, 1, 1, 2)
			return cluster.Node(1).Write(topic, clustertest.AcksLeader, "to the new leader")
		}},
		{"deletion", func(cluster *clustertest.Cluster, plane clustertest.Plane, topic string) error {
			err := cluster.Node(2).DeleteTopic(plane, topic)
			for _, n := range cluster.Nodes {
				awaitDeleted(cluster, n, topic)
			}
			return err
		}},
	}
	for _, operation := range operations {
		for plane, listener := range []string{clustertest.Data: "data", clustertest.Control: "control"} {
			b.Run(operation.name+"/"+listener, func(b *testing.B) {
				cluster := clustertest.Start(b, threeNodes(b))
				topics := make([]string, maxBacklogRounds)
				for i := range topics {
					topics[i] = fmt.Sprint("round-", i)
				}
				leadFrom2(cluster, topics...)
				before := cluster.Upsets()
				buildBacklog(b, cluster, cluster.Node(2))

				var delays timings
				for b.Loop() {
					require.Less(b, len(delays), maxBacklogRounds, "use -benchtime %dx or fewer", maxBacklogRounds)
					start := time.Now()
					require.NoError(b, operation.run(cluster, clustertest.Plane(plane), topics[len(delays)]))
					delays.since(start)
				}
				require.Equal(b, before, cluster.Upsets())
				delays.report(b)
			})
		}
	}
}

const maxBacklogRounds = 50

// buildBacklog keeps thousands of costly requests waiting, and returns once they are being served steadily.
func buildBacklog(b *testing.B, cluster *clustertest.Cluster, n *clustertest.Node) {
	const connections = 3000
	backlog := startFlood(b, n.Addr(clustertest.Data), costlyClient, connections, noTopics)
	target := backlog.answered.Load() + connections
	cluster.Await(func() error {
		if backlog.answered.Load() < target {
			return errors.New("the backlog has not turned over once")
		}
		return nil
	})
}
