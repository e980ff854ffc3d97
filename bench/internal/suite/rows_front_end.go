package suite

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/drive"
	"github.com/sluice/sluice/bench/internal/load"
	"github.com/sluice/sluice/bench/internal/report"
	"github.com/sluice/sluice/bench/internal/servers"
)

// besidePeers has gnet follow Sluice, so that the turns compared most are closest in time.
func besidePeers() []contender {
	return slices.Concat([]contender{sluice}, gnet.tunings(), goroutine.tunings())
}

func smallRequestRows() Table {
	everyone := slices.Concat([]contender{nonBlocking}, besidePeers(), kfake.tunings(), []contender{kafka})
	row := func(name, description string, shape load.Shape, targets ...report.Target) workload {
		return workload{
			name: name, description: description, contenders: everyone, targets: targets,
			measure: throughput(shape, heartbeat), headline: report.Rate,
		}
	}
	return Table{
		row("single", "small requests, 1 connection", load.Shape{Connections: 1, Depth: 1},
			rateAgainst(gnet, 0.7), ratio(report.Rate, nonBlocking, gnet, report.AtLeast, 0.9)),
		row("many", "small requests, 64 connections", load.Shape{Connections: 64, Depth: 1},
			rateAgainst(gnet, 0.95), rateAgainst(goroutine, 1), rateAgainst(kafka, 2)),
		row("pipelined", "small requests, 64 connections, 16 in flight", load.Shape{Connections: 64, Depth: 16},
			rateAgainst(gnet, 0.8), rateAgainst(kfake, 10), rateAgainst(kafka, 15)),
	}
}

// lightRows leave a server's threads time to sleep, so that it pays for each one that it wakes.
func lightRows() Table {
	heartbeats := records(drive.Small, 0, 1)
	heartbeats.Request, heartbeats.InFlight = "heartbeat", 1024 // so that no request waits for a reply
	thrift := ratio(report.ServerCPU, sluice, goroutine, report.AtMost, 1.5)
	thrift.Over.Lowest = true // every tuning has the same rate
	return Table{{
		name:        "few",
		description: "small requests, 4 connections",
		contenders:  besidePeers(),
		measure:     throughput(load.Shape{Connections: 4, Depth: 1}, heartbeat),
		headline:    report.Rate,
		targets:     []report.Target{rateAgainst(gnet, 0.8), ratio(report.ServerCPU, sluice, gnet, report.AtMost, 1.35)},
	}, {
		name:        "paced",
		description: "5,000 small requests a second over 16 connections",
		contenders:  append([]contender{sluice}, goroutine.tunings()...),
		measure:     driven(heartbeats, 5000),
		headline:    report.ServerCPU,
		stretch:     2,
		targets:     []report.Target{thrift},
	}}
}

func featureRows(crowd int) Table {
	busy := load.Shape{Connections: 64, Depth: 1}
	large := func(name, size string, bytes int, ofGoroutine float64) workload {
		return workload{
			name: name, description: size + " requests, 8 connections", contenders: besidePeers(), measure: sink(bytes), headline: report.Bytes,
			targets: []report.Target{
				ratio(report.Bytes, sluice, gnet, report.AtLeast, 0.9),
				ratio(report.Bytes, sluice, goroutine, report.AtLeast, ofGoroutine),
			},
		}
	}
	return Table{{
		name:        "metrics",
		description: "small requests, 64 connections, with and without metrics",
		contenders:  []contender{sluice, metered},
		measure:     throughput(busy, heartbeat),
		headline:    report.Rate,
		targets:     []report.Target{ratio(report.Rate, metered, sluice, report.AtLeast, 0.95)},
	}, {
		name:        "tls",
		description: "small requests over TLS 1.3, 64 connections",
		contenders:  append([]contender{sluice}, goroutine.tunings()...),
		measure:     throughput(busy, heartbeat),
		headline:    report.Rate,
		tls:         true,
		targets:     []report.Target{rateAgainst(goroutine, 0.95)},
	}, {
		name:        "raw",
		description: "a raw route that echoes 32 bytes, 64 connections",
		contenders:  []contender{sluice},
		measure:     throughput(busy, echo), // pipelining would spread an allocation over many requests
		headline:    report.Rate,
		maxRounds:   3,
		targets: []report.Target{{
			Name: "allocations per request", Of: sluice.figure(report.Allocations),
			Relation: report.AtMost, Bound: 1,
		}},
	}, large("large-64k", "64 KiB", 64<<10, 0.95), large("large-1m", "1 MiB", 1<<20, 0.9), controlRow(min(crowd, 256))}
}

// controlRow compares the data rate with the best that Sluice reaches when it does nothing for
// its control plane: with workers that never yield, and with or without spare Ps.
func controlRow(connections int) workload {
	noSpareP := noYield
	noSpareP.threads = runtime.NumCPU()
	overFloor := func(control, floor report.Metric, atMost float64) report.Target {
		return report.Target{
			Name: control.Heading() + " / " + floor.Heading(),
			Of:   sluice.figure(control), Over: sluice.figure(floor),
			Relation: report.AtMost, Bound: atMost,
		}
	}
	return workload{
		name:        "control",
		description: fmt.Sprintf("a control probe beside %d connections, 16 in flight, 200µs of CPU each", connections),
		contenders:  []contender{noYield, sluice, noSpareP},
		measure:     controlLatency(load.Shape{Connections: connections, Depth: 16}),
		headline:    report.ControlP99,
		work:        200 * time.Microsecond,
		control:     true,
		stretch:     8, // a single round of requests can outlast an ordinary turn
		maxRounds:   5,
		targets: []report.Target{
			overFloor(report.ControlP50, report.FloorP50, 2),
			overFloor(report.ControlP99, report.FloorP99, 1.5),
			rateAgainst(noYield, 0.9),
		},
	}
}

func crowdRows(crowd int) Table {
	parking := sized([]contender{sluice}, crowd, 10*crowd)
	return Table{{
		name:        "idle",
		description: fmt.Sprintf("%d idle connections that have made one request each", crowd),
		contenders:  []contender{sluice, gnet, goroutine, kfake},
		measure:     idleMemory(crowd),
		headline:    report.MemoryPerConnection,
		maxRounds:   2,
		targets: []report.Target{{
			Name: "memory per connection", Of: sluice.figure(report.MemoryPerConnection),
			Relation: report.AtMost, Bound: 2 << 10,
		}},
	}, {
		name:        "crowd",
		description: fmt.Sprintf("small requests, %d connections, %d of them active", crowd, crowd/10),
		contenders:  besidePeers(),
		measure:     crowded(crowd),
		headline:    report.Rate,
		maxRounds:   3,
		targets:     []report.Target{rateAgainst(goroutine, 1), ratio(report.MemoryPerConnection, sluice, goroutine, report.AtMost, 0.25)},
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

// heartbeat names no group for Kafka, which then refuses it before it reaches the coordinator.
func heartbeat(c contender) load.Exchange {
	if !c.isBroker() {
		return load.Heartbeat(HeartbeatVersion, c.kind.HeartbeatErrorCode())
	}
	return load.Typed(
		&kmsg.HeartbeatRequest{Version: HeartbeatVersion, Generation: 1, MemberID: "bench-member"},
		&kmsg.HeartbeatResponse{Version: HeartbeatVersion, ErrorCode: kerr.InvalidGroupID.Code},
	)
}

func echo(contender) load.Exchange {
	return load.Echo(servers.EchoKey, []byte("thirty-two bytes, there and back"))
}
