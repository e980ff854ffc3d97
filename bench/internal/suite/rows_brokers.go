package suite

import (
	"time"

	"github.com/sluice/sluice/bench/internal/drive"
	"github.com/sluice/sluice/bench/internal/report"
)

// records is the load of the brokers' rows. Five in flight, acks=all and batches of about 16 KiB
// are the Java producer's defaults.
func records(workload drive.Workload, recordBytes, batchRecords int) drive.Options {
	return drive.Options{
		Workload: workload, Connections: 16, InFlight: 5, Partitions: 8, ReplicationFactor: 1, Acks: "all",
		RecordBytes: recordBytes, BatchRecords: batchRecords, FetchBytes: 1 << 20, FillMiB: 64,
		Request: "api-versions", Timeout: time.Minute,
	}
}

func brokerRows() Table {
	row := func(name, description string, opts drive.Options, headline report.Metric, targets ...report.Target) workload {
		return workload{
			name: name, description: description, contenders: []contender{broker, kafka},
			measure: driven(opts, 0), headline: headline, targets: targets, stretch: 2,
		}
	}
	produce := func(name, description string, recordBytes, batchRecords int, more ...report.Target) workload {
		return row(name, "produce "+description, records(drive.Produce, recordBytes, batchRecords), report.Records,
			append([]report.Target{ratio(report.Records, broker, kafka, report.AtLeast, 1.5)}, more...)...)
	}

	fetches := records(drive.Fetch, 1024, 16)
	fetches.Connections, fetches.InFlight = 8, 1

	typical := records(drive.Produce, 1024, 16)
	latency := row("latency", "produce 16 × 1 KiB at half of Kafka's top rate", typical, report.P99,
		ratio(report.P99, broker, kafka, report.AtMost, 0.5), ratio(report.NetP99, broker, kafka, report.AtMost, 0.5))
	latency.stretch = 6 // or a single pause of a collector, or the lack of one, decides the p99
	latency.paced = func(top float64) measureFunc { return driven(typical, top/2) }

	partitions := workload{
		name: "growth-partitions", description: "produce 1 × 1 KiB, by partitions", growth: "partitions",
		contenders: sized([]contender{broker, kafka}, 10, 100, 1000),
		measure:    spread(records(drive.Produce, 1024, 1)), headline: report.ServerCPU, stretch: 2, maxRounds: 3,
	}

	copies := typical
	copies.Connections, copies.Partitions, copies.ReplicationFactor = 1, 1, 3
	copies.TopicConfig = map[string]string{"min.insync.replicas": "2"}
	replicated := row("replicated", "three brokers, acks=all, 16 × 1 KiB, 1 connection, 5 in flight", copies, report.Records,
		ratio(report.Records, broker, kafka, report.AtLeast, 2))
	for i := range replicated.contenders {
		replicated.contenders[i].cluster.nodes = 3
	}

	return Table{
		produce("produce-100", "100 B records, unbatched", 100, 1),
		produce("produce-1k", "1 KiB records, unbatched", 1024, 1),
		produce("produce-100-batched", "100 B records, 150 to a batch", 100, 150),
		produce("produce-1k-batched", "1 KiB records, 16 to a batch", 1024, 16, ratio(report.Memory, broker, kafka, report.AtMost, 0.2)),
		latency,
		row("fetch", "fetch 1 MiB at a time from the page cache, 8 connections", fetches, report.Bytes,
			ratio(report.Bytes, broker, kafka, report.AtLeast, 1), ratio(report.CPUPerMiB, broker, kafka, report.AtMost, 1)),
		partitions,
		transactionsRow("transactions-1", "1 producer", 1, 1),
		transactionsRow("transactions-16", "16 producers", 16, 1),
		replicated,
		transactionsRow("transactions-replicated", "three brokers, 16 producers", 16, 3),
		{
			name: "start", description: "from starting an empty broker to its first Metadata reply",
			contenders: []contender{broker, kafka}, measure: restart, cold: true, maxRounds: 3, headline: report.Start,
			targets: []report.Target{ratio(report.Start, broker, kafka, report.AtMost, 0.1)},
		},
	}
}

func transactionsRow(name, description string, producers, nodes int) workload {
	ours, theirs := broker.holding(0, nodes, stock{}), kafka.holding(0, nodes, stock{})
	return workload{
		name: name, description: "transactions of one 100 B record, each counted as a request: " + description,
		contenders: []contender{ours, theirs}, measure: transacting(producers), headline: report.Rate, stretch: 2,
		targets: []report.Target{ratio(report.Rate, ours, theirs, report.AtLeast, 1.5)},
	}
}

// memoryRows put the library's store in memory beside franz-go's broker in memory.
func memoryRows() Table {
	row := func(name, description string, opts drive.Options, atLeast float64) workload {
		return workload{
			name: name, description: description, contenders: append([]contender{memory}, kfake.tunings()...),
			measure: driven(opts, 0), headline: report.Records,
			targets: []report.Target{ratio(report.Records, memory, kfake, report.AtLeast, atLeast)},
		}
	}
	alone := records(drive.Produce, 100, 1)
	alone.Connections, alone.InFlight = 1, 1
	fetches := records(drive.Fetch, 1024, 16)
	fetches.Connections, fetches.InFlight = 8, 1
	return Table{
		row("memory-100", "produce 100 B records, unbatched", records(drive.Produce, 100, 1), 2),
		row("memory-1k", "produce 1 KiB records, unbatched", records(drive.Produce, 1024, 1), 2),
		row("memory-single", "produce 100 B records, 1 connection, 1 in flight", alone, 1),
		row("memory-batched", "produce 1 KiB records, 16 to a batch", records(drive.Produce, 1024, 16), 1),
		row("memory-fetch", "fetch 1 MiB at a time, 8 connections", fetches, 1),
	}
}
