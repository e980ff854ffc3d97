// Package suite defines the workloads and runs the servers through them.
package suite

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/load"
	"github.com/sluice/sluice/bench/internal/report"
	"github.com/sluice/sluice/bench/internal/servers"
)

// HeartbeatVersion is the version that the workloads send: the one that current
// clients use, and the dearest to decode.
const HeartbeatVersion = 4

// workload is a kind of load, the servers that face it and what Sluice must achieve.
type workload struct {
	name, description string
	contenders        []contender
	measure           measureFunc
	targets           []report.Target

	headline report.Metric // what its plot shows
	growth   string        // what the contenders' sizes count, if the plot is to be against that

	// paced, if set, replaces measure once that has found the last contender's top rate.
	paced func(topRate float64) measureFunc

	stretch   int           // makes each turn this many times longer
	cold      bool          // the brokers are new, and not warmed
	work      time.Duration // CPU time for each data request
	tls       bool
	control   bool // the server needs a control listener
	maxRounds int  // set where turns are long or the figures hardly vary; 0 is no limit
}

// contender is a server and the way in which it is started.
type contender struct {
	name    string // as targets and reports know it
	kind    servers.Kind
	threads int
	flags   []string    // further flags for "bench serve"
	cluster clusterKind // set in place of those three for a broker
	size    int         // how much of something it faces, in a workload that varies that
}

func (c contender) isBroker() bool { return c.cluster.nodes > 0 }

func (c contender) String() string { return report.Label(c.name, c.threads, c.size) }

func (c contender) figure(metric report.Metric) report.Figure {
	return report.Figure{Server: c.name, Size: c.size, Metric: metric}
}

// tunings returns c at each thread count that could be its best. Which one is
// depends on the workload, since the load generator wants the same CPUs.
func (c contender) tunings() []contender {
	cpus := runtime.NumCPU()
	var tuned []contender
	for _, c.threads = range slices.Compact([]int{1, max(cpus/2, 1), cpus}) {
		tuned = append(tuned, c)
	}
	return tuned
}

var (
	sluice    = contender{name: "sluice", kind: servers.Sluice}
	noYield   = contender{name: "sluice-no-yield", kind: servers.Sluice, flags: []string{"--no-yield"}}
	metered   = contender{name: "sluice-metrics", kind: servers.Sluice, flags: []string{"--metrics"}}
	gnet      = contender{name: "gnet", kind: servers.Gnet}
	goroutine = contender{name: "goroutine", kind: servers.Goroutine}
	kfake     = contender{name: "kfake", kind: servers.Kfake}
)

// Quick is the table that "bench" runs by default.
func Quick(idleConnections int) Table {
	// gnet follows Sluice, so that the turns compared most are closest in time.
	everyone := slices.Concat([]contender{sluice}, gnet.tunings(), goroutine.tunings(), kfake.tunings())
	return Table{{
		name:        "single",
		description: "small requests, 1 connection",
		contenders:  everyone,
		measure:     throughput(load.Shape{Connections: 1, Depth: 1}, heartbeat),
		targets:     []report.Target{rateAgainst(gnet, 0.6)},
	}, {
		name:        "many",
		description: "small requests, 64 connections",
		contenders:  everyone,
		measure:     throughput(load.Shape{Connections: 64, Depth: 1}, heartbeat),
		targets:     []report.Target{rateAgainst(gnet, 0.85)},
	}, {
		name:        "pipelined",
		description: "64 connections, 16 in flight each; latency is of a round of 16",
		contenders:  everyone,
		measure:     throughput(load.Shape{Connections: 64, Depth: 16}, heartbeat),
		targets:     []report.Target{rateAgainst(gnet, 0.6), rateAgainst(kfake, 10)},
	}, {
		name:        "metrics",
		description: "small requests, 64 connections, with and without metrics",
		contenders:  []contender{sluice, metered},
		measure:     throughput(load.Shape{Connections: 64, Depth: 1}, heartbeat),
		targets: []report.Target{{
			Name: "requests/s, with metrics / without",
			Of:   metered.figure(report.Rate), Over: sluice.figure(report.Rate),
			Relation: report.AtLeast, Bound: 0.95,
		}},
	}, {
		name:        "tls",
		description: "small requests over TLS 1.3, 64 connections",
		contenders:  append([]contender{sluice}, goroutine.tunings()...),
		measure:     throughput(load.Shape{Connections: 64, Depth: 1}, heartbeat),
		tls:         true,
		targets:     []report.Target{rateAgainst(goroutine, 0.9)},
	}, {
		name:        "control",
		description: "256 connections, 16 in flight, 200µs of CPU each, beside a control probe",
		contenders:  []contender{sluice, noYield},
		measure:     controlLatency(load.Shape{Connections: 256, Depth: 16}),
		work:        200 * time.Microsecond,
		control:     true,
		stretch:     8, // a single round of requests can outlast an ordinary turn
		maxRounds:   3,
		targets: []report.Target{{
			Name: "round of 16 / control, p50",
			Of:   sluice.figure(report.P50), Over: sluice.figure(report.ControlP50),
			Relation: report.AtLeast, Bound: 200,
		}, {
			Name: "round of 16 / control, p99",
			Of:   sluice.figure(report.P99), Over: sluice.figure(report.ControlP99),
			Relation: report.AtLeast, Bound: 40,
		}, rateAgainst(noYield, 0.85)},
	}, {
		name:        "idle",
		description: fmt.Sprintf("%d idle connections that have made one request each", idleConnections),
		contenders:  []contender{sluice, gnet, goroutine, kfake},
		measure:     idleMemory(idleConnections),
		maxRounds:   2,
		targets: []report.Target{{
			Name: "memory per connection", Of: sluice.figure(report.MemoryPerConnection),
			Relation: report.AtMost, Bound: 2 << 10,
		}},
	}, {
		name: "raw",
		// Pipelining would spread any allocation made per run over many requests.
		description: "a raw route that echoes 32 bytes, 64 connections",
		contenders:  []contender{sluice},
		measure:     throughput(load.Shape{Connections: 64, Depth: 1}, echo),
		maxRounds:   3,
		targets: []report.Target{{
			Name: "allocations per request", Of: sluice.figure(report.Allocations),
			Relation: report.AtMost, Bound: 1,
		}},
	}}
}

func rateAgainst(peer contender, atLeast float64) report.Target {
	return ratio(report.Rate, sluice, peer, report.AtLeast, atLeast)
}

func ratio(metric report.Metric, of, over contender, relation report.Relation, bound float64) report.Target {
	return report.Target{
		Name: fmt.Sprintf("%s, %s / %s", metric.Heading(), of, over),
		Of:   of.figure(metric), Over: over.figure(metric),
		Relation: relation, Bound: bound,
	}
}

func heartbeat(c contender) load.Exchange {
	return load.Heartbeat(HeartbeatVersion, c.kind.HeartbeatErrorCode())
}

// groupless is the Heartbeat that costs Kafka least: it is refused before it reaches the coordinator.
func groupless(c contender) load.Exchange {
	resp := &kmsg.HeartbeatResponse{Version: HeartbeatVersion}
	if c.isBroker() {
		resp.ErrorCode = kerr.InvalidGroupID.Code
	}
	return load.Typed(&kmsg.HeartbeatRequest{Version: HeartbeatVersion, Generation: 1, MemberID: "bench-member"}, resp)
}

func echo(contender) load.Exchange {
	return load.Echo(servers.EchoKey, []byte("thirty-two bytes, there and back"))
}
