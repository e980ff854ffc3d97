// Package vitals tells operators how a node and its cluster are: the Prometheus series of docs/reference/metrics.md,
// and whether the node can be stopped.
//
// A scrape reads only memory. Whatever needs the disk or another node is sampled in the background.
package vitals

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/member"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/transactions"
)

// A Node is the parts that are watched. Those of a role that it does not have are nil.
type Node struct {
	ID           int32
	Version      string
	Dir          *datadir.Dir
	Member       *member.Member
	Voter        *controller.Controller
	Replicas     *replica.Manager
	Groups       *groups.Coordinator
	Transactions *transactions.Coordinator

	// MinISR is the node's default for min.insync.replicas, which counts only at the first feature level.
	MinISR int
	// ElectionTimeout is controller.quorum.election.timeout.ms.
	ElectionTimeout time.Duration
	// Broker returns a way to ask another broker.
	Broker func(metadata.Broker) kmsg.Requestor
}

// Vitals is a [prometheus.Collector].
type Vitals struct {
	node    Node
	channel *member.Channel

	censusMu sync.Mutex // or of two scrapes the earlier could be counted last
	topics   topicSeries

	disk         *sampler[*datadir.Volume]
	peers        *sampler[peers]
	lags         *sampler[[]groupLag]
	transactions *sampler[int64]
}

// New takes samples until ctx ends. Call it before the member is started.
func New(ctx context.Context, n Node) *Vitals {
	v := &Vitals{node: n, channel: n.Member.NewChannel()}
	v.disk = startSampler(ctx, v.measureDisk)
	if n.Replicas != nil {
		v.peers = startSampler(ctx, v.findPeers)
		v.lags = startRestingSampler(ctx, unwatchedAfter, (&lagMeter{node: n}).measure)
		v.transactions = startSampler(ctx, v.countTransactions)
	}
	return v
}

// Describe sends nothing, as the series depend on the node's roles and on whether it is the controller.
func (*Vitals) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (v *Vitals) Collect(out chan<- prometheus.Metric) {
	image, isController := v.node.Member.Image(), v.node.Voter != nil && v.node.Voter.Active()
	v.collectNode(out, image, isController)
	v.collectPartitions(out, image, isController)
	if isController {
		v.collectController(out, image)
	}
	if v.node.Replicas != nil {
		v.collectCensus(out, image)
		v.collectLags(out, image)
		out <- openTransactions.of(v.transactions.latest())
	}
}

func (v *Vitals) collectCensus(out chan<- prometheus.Metric, image *metadata.Image) {
	v.censusMu.Lock()
	defer v.censusMu.Unlock()
	census := v.node.Replicas.Census()
	collectReplication(out, image, census)
	out <- oldestTransaction.of(int64(census.OldestTransaction.Seconds()))
	v.topics.collect(out, census.Topics)
}

// A family is the series of one name.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) family {
	return family{prometheus.NewDesc(name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) family {
	return family{prometheus.NewDesc(name, help, labels, nil), prometheus.CounterValue}
}

func (f family) of(value int64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(f.desc, f.kind, float64(value), labels...)
}

func (f family) whether(holds bool, labels ...string) prometheus.Metric {
	if holds {
		return f.of(1, labels...)
	}
	return f.of(0, labels...)
}
