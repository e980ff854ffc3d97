// Package suite defines the workloads and runs the servers through them.
package suite

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/sluice/sluice/bench/internal/brokers"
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

var (
	sluice      = contender{name: "sluice", kind: servers.Sluice}
	nonBlocking = contender{name: "sluice-non-blocking", kind: servers.Sluice, flags: []string{"--non-blocking"}}
	noYield     = contender{name: "sluice-no-yield", kind: servers.Sluice, flags: []string{"--no-yield"}}
	metered     = contender{name: "sluice-metrics", kind: servers.Sluice, flags: []string{"--metrics"}}
	memory      = contender{name: "memory", kind: servers.Memory}
	gnet        = contender{name: "gnet", kind: servers.Gnet}
	goroutine   = contender{name: "goroutine", kind: servers.Goroutine}
	kfake       = contender{name: "kfake", kind: servers.Kfake}
	broker      = contender{name: sluice.name, cluster: clusterKind{broker: brokers.Sluice, nodes: 1}}
	kafka       = contender{name: "kafka", cluster: clusterKind{broker: brokers.Kafka, nodes: 1}}
)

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
