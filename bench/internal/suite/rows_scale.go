package suite

import (
	"fmt"

	"github.com/sluice/sluice/bench/internal/drive"
	"github.com/sluice/sluice/bench/internal/report"
)

// scaleRows check that a broker's cost follows what changed, and not what it holds. Each size has
// a cluster of its own. The largest has the given number of partitions.
func scaleRows(partitions int) Table {
	return Table{wideRow(partitions / 25), idlePartitionsRow(partitions * 2 / 5), oneOfManyRow(partitions), createTopicsRow(partitions)}
}

// holding returns the broker c on a cluster with that stock, labelled with size.
func (c contender) holding(size, nodes int, s stock) contender {
	c.size, c.cluster.nodes, c.cluster.stock = size, nodes, s
	return c
}

func wideRow(partitions int) workload {
	oneTopic := func(c contender, n int) contender { return c.holding(n, 1, stock{partitions: n, perTopic: n}) }
	narrow, wide, wideKafka := oneTopic(broker, 6), oneTopic(broker, partitions), oneTopic(kafka, partitions)
	return workload{
		name:        "wide",
		description: "one record at a time from producer to consumer, by partitions followed",
		contenders:  []contender{narrow, wide, wideKafka},
		measure:     relayed,
		headline:    report.ServerCPU,
		targets: []report.Target{
			ratio(report.ServerCPU, wide, narrow, report.AtMost, 2),
			ratio(report.ServerCPU, wide, wideKafka, report.AtMost, 0.2),
		},
	}
}

func idlePartitionsRow(partitions int) workload {
	idle := broker.holding(partitions, 3, stock{partitions: partitions, perTopic: 1000})
	return workload{
		name:        "idle-partitions",
		description: fmt.Sprintf("three brokers with %d partitions and no clients", partitions),
		contenders:  []contender{idle},
		measure:     atRest,
		headline:    report.Cores,
		cold:        true,
		stretch:     10, // to take in the chores that a broker does every five seconds
		maxRounds:   3,
		targets: []report.Target{{
			Name: "cores of the busiest node", Of: idle.figure(report.Cores),
			Relation: report.AtMost, Bound: 0.02,
		}},
	}
}

func oneOfManyRow(partitions int) workload {
	writes := records(drive.Produce, 100, 1)
	writes.Connections, writes.InFlight, writes.Partitions, writes.ReplicationFactor = 1, 1, 1, 3
	writes.TopicConfig = map[string]string{"min.insync.replicas": "3"} // or losing a follower would speed it up
	among := func(n int) contender { return broker.holding(n, 3, stock{partitions: n - 1, perTopic: 1000}) }
	few, many := among(10), among(partitions)
	return workload{
		name:        "one-of-many",
		description: "three brokers, acks=all to one partition, by partitions in the cluster",
		contenders:  []contender{few, many},
		measure:     driven(writes, 0),
		headline:    report.P50,
		targets:     []report.Target{ratio(report.P50, many, few, report.AtMost, 1.5)},
	}
}

func createTopicsRow(topics int) workload {
	many := broker.holding(topics, 1, stock{partitions: topics, perTopic: 1})
	return workload{
		name:        "create-topics",
		description: "CreateTopics for one topic at a time, by topics in the cluster",
		contenders:  []contender{broker, many},
		measure:     creations,
		headline:    report.ServerCPU,
		targets:     []report.Target{ratio(report.ServerCPU, many, broker, report.AtMost, 3)},
	}
}
