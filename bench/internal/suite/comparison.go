package suite

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/bench/internal/brokers"
	"github.com/sluice/sluice/bench/internal/drive"
	"github.com/sluice/sluice/bench/internal/load"
	"github.com/sluice/sluice/bench/internal/report"
	"github.com/sluice/sluice/bench/internal/servers"
)

var (
	nonBlocking = contender{name: "sluice-non-blocking", kind: servers.Sluice, flags: []string{"--non-blocking"}}
	memory      = contender{name: "memory", kind: servers.Memory}
	broker      = contender{name: sluice.name, cluster: clusterKind{brokers.Sluice, 1}}
	kafka       = contender{name: "kafka", cluster: clusterKind{brokers.Kafka, 1}}
)

// Comparison is the table that "bench compare" runs. The rows with one Kafka node are together, so
// that one warm JVM serves them all. Crowd is the most connections that any row opens.
func Comparison(crowd int) Table {
	return slices.Concat(smallRequestRows(), brokerRows(), memoryRows(), frontEndRows(crowd), growthRows(crowd))
}

func smallRequestRows() Table {
	everyone := slices.Concat([]contender{sluice, nonBlocking}, gnet.tunings(), goroutine.tunings(), []contender{kafka})
	row := func(name, description string, shape load.Shape, targets ...report.Target) workload {
		return workload{
			name: name, description: description, contenders: everyone, targets: targets,
			measure: throughput(shape, groupless), headline: report.Rate,
		}
	}
	return Table{
		row("single", "small requests, 1 connection", load.Shape{Connections: 1, Depth: 1},
			rateAgainst(gnet, 0.7), ratio(report.Rate, nonBlocking, gnet, report.AtLeast, 0.9)),
		row("many", "small requests, 64 connections", load.Shape{Connections: 64, Depth: 1},
			rateAgainst(gnet, 0.95), rateAgainst(goroutine, 1), rateAgainst(kafka, 2)),
		row("pipelined", "small requests, 64 connections, 16 in flight", load.Shape{Connections: 64, Depth: 16},
			rateAgainst(gnet, 0.85), rateAgainst(goroutine, 1), rateAgainst(kafka, 15)),
	}
}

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
		ratio(report.P99, broker, kafka, report.AtMost, 0.5))
	latency.paced = func(top float64) measureFunc { return driven(typical, top/2) }

	partitions := row("growth-partitions", "produce 1 × 1 KiB, by partitions", records(drive.Produce, 1024, 1), report.ServerCPU)
	partitions.contenders, partitions.growth, partitions.maxRounds = sized(partitions.contenders, 10, 100, 1000), "partitions", 3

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
		replicated,
		{
			name: "start", description: "from starting an empty broker to its first Metadata reply",
			contenders: []contender{broker, kafka}, measure: restart, cold: true, maxRounds: 3, headline: report.Start,
			targets: []report.Target{ratio(report.Start, broker, kafka, report.AtMost, 0.1)},
		},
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

func frontEndRows(crowd int) Table {
	peers := slices.Concat([]contender{sluice}, gnet.tunings(), goroutine.tunings())
	large := func(name, size string, bytes int) workload {
		return workload{
			name: name, description: size + " requests, 8 connections", contenders: peers, measure: sink(bytes), headline: report.Bytes,
			targets: []report.Target{ratio(report.Bytes, sluice, gnet, report.AtLeast, 0.9), ratio(report.Bytes, sluice, goroutine, report.AtLeast, 0.9)},
		}
	}
	parking := sized([]contender{sluice}, crowd, 10*crowd)
	return Table{{
		name:        "crowd",
		description: fmt.Sprintf("small requests, %d connections, %d of them active", crowd, crowd/10),
		contenders:  peers,
		measure:     crowded(crowd),
		headline:    report.Rate,
		maxRounds:   3,
		targets:     []report.Target{rateAgainst(goroutine, 1), ratio(report.MemoryPerConnection, sluice, goroutine, report.AtMost, 0.25)},
	}, large("large-64k", "64 KiB", 64<<10), large("large-1m", "1 MiB", 1<<20), {
		name:        "control",
		description: "a control probe beside 256 connections, 16 in flight, 200µs of CPU each",
		contenders:  []contender{sluice, noYield},
		measure:     controlLatency(load.Shape{Connections: 256, Depth: 16}),
		headline:    report.ControlP99,
		stretch:     4,
		work:        200 * time.Microsecond,
		control:     true,
		maxRounds:   3,
		targets: []report.Target{{
			Name: "round of 16 / control, p99",
			Of:   sluice.figure(report.P99), Over: sluice.figure(report.ControlP99),
			Relation: report.AtLeast, Bound: 100,
		}, rateAgainst(noYield, 0.9)},
	}, {
		name:        "parked",
		description: "wake a parked reply and park another, by replies parked",
		contenders:  parking,
		measure:     wakeUps,
		headline:    report.ServerCPU,
		stretch:     4, // to take in a few collections of the larger heap
		maxRounds:   3,
		targets:     []report.Target{ratio(report.ServerCPU, parking[1], parking[0], report.AtMost, 2)},
	}}
}

func growthRows(crowd int) Table {
	pair := []contender{sluice, goroutine}
	return Table{{
		name: "growth-connections", description: "small requests, by active connections", growth: "connections",
		contenders: sized(pair, slices.Compact([]int{max(crowd/1000, 1), max(crowd/100, 1), crowd / 10, crowd})...),
		measure:    throughput(load.Shape{Depth: 1}, heartbeat), headline: report.ServerCPU, maxRounds: 3,
	}, {
		name: "growth-size", description: "8 connections, by size of request", growth: "bytes in a request",
		contenders: sized(pair, 1_000, 10_000, 100_000, 1_000_000),
		measure:    sink(0), headline: report.ServerCPU, maxRounds: 3,
	}}
}

// sized returns each contender at each size.
func sized(contenders []contender, sizes ...int) (all []contender) {
	for _, size := range sizes {
		for _, c := range contenders {
			c.size = size
			all = append(all, c)
		}
	}
	return all
}
