//go:build prometheus

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/replica/throttle"
	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

func promtool(t *testing.T, input string, args ...string) {
	cmd := exec.CommandContext(patience(t), "promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func dashboardQueries(t *testing.T) (queries []string) {
	text, err := os.ReadFile("monitoring/dashboard.json")
	require.NoError(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal(text, &dashboard))
	variables := strings.NewReplacer("$job", "sluice", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	require.Len(t, queries, strings.Count(string(text), `"expr"`))
	return queries
}

// A drill makes faults, and remembers which alerts they have set off.
type drill struct {
	*prometheusServer
	fired []string
}

// expect requires alerts to be silent before a fault, and to fire after it with their texts filled in.
func (d *drill) expect(fault func(), alerts ...string) {
	d.t.Helper()
	d.await("inactive", alerts...)
	fault()
	for _, rule := range d.await("firing", alerts...) {
		summary := rule.Alerts[0].Annotations["summary"]
		assert.NotRegexp(d.t, `^ |  | \.|error expanding|no value`, summary)
		d.t.Logf("%s: %s", rule.Name, summary)
		d.fired = append(d.fired, rule.Name)
	}
}

func TestPrometheusAlertsOnEachFaultAndFillsTheDashboard(t *testing.T) {
	promtool(t, "", "check", "config", "monitoring/prometheus.yml") // and the rules that it names
	config := threeNodes(t, "offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1", "num.io.threads=2")
	config.Brokers, config.FaultyDisks = append(config.Brokers, 4), true
	cluster := clustertest.Start(t, config)
	d := &drill{prometheusServer: startPrometheus(t, cluster)}
	cluster.CreateTopic("events", [][]int32{{1, 3}}, "min.insync.replicas=2", throttle.FollowerReplicas+"=*")
	cluster.CreateTopic("third", [][]int32{{3}})
	cluster.CreateTopic("fourth", [][]int32{{4}})
	o := newOperator(t, cluster.Node(1).Advertised)
	o.fill("events", 100)
	o.commit("readers", "events", 50)
	awaitSums(t, cluster, map[string]int{`sluice_group_lag{group="readers",topic="events"}`: 50})

	cluster.Await(func() error { return d.findsData(`count(count_over_time(sluice_build_info[1m]) > 4) == 4`) })
	all := d.await("inactive")
	o.fill("events", 1)
	for _, query := range dashboardQueries(t) {
		cluster.Await(func() error { return d.findsData(query) })
	}
	for _, n := range cluster.Nodes {
		page, err := n.Get("/metrics")
		require.NoError(t, err)
		promtool(t, page, "check", "metrics")
	}

	d.troubleClients(o)
	d.await("inactive")
	d.breakNodes()
	for _, rule := range all {
		assert.Contains(t, d.fired, rule.Name)
	}
}

// troubleClients mends its faults.
func (d *drill) troubleClients(o operator) {
	t, fourth := d.t, d.cluster.Node(4)
	d.expect(func() { o.fill("events", 10_000) }, "SluiceGroupFallingBehind")
	o.commit("readers", "events", 10_000)

	d.expect(func() {
		o.setRate(throttle.FollowerRate, "1")
		o.reassign("events", 1, 2, 3)
	}, "SluiceCopyStalled")
	o.setRate(throttle.FollowerRate, "1000000000")

	writer := connect(t, d.cluster.Node(1).Advertised, kgo.TransactionalID("slow"))
	d.expect(func() {
		require.NoError(t, writer.BeginTransaction())
		require.NoError(t, writer.ProduceSync(patience(t), &kgo.Record{Topic: "events"}).FirstErr())
	}, "SluiceTransactionHanging")
	awaitSums(t, d.cluster, map[string]int{"sluice_transactions_open": 1})
	require.NoError(t, writer.EndTransaction(patience(t), kgo.TryCommit))
	awaitSums(t, d.cluster, map[string]int{"sluice_transactions_open": 0})

	d.expect(func() {
		stall := kmsg.NewRequestFormatter(kmsg.FormatterClientID(stallingClient)).AppendRequest(nil, &kmsg.MetadataRequest{}, 1)
		for range 2 {
			_, err := dial(t, fourth.Addr(clustertest.Data)).Write(stall)
			require.NoError(t, err)
		}
	}, "SluiceWorkersSaturated")
	fourth.Signal(syscall.SIGUSR1)
}

func (d *drill) breakNodes() {
	fourth := d.cluster.Node(4)
	d.expect(func() {
		fourth.FillDisk()
		require.Error(d.t, fourth.Write("fourth", clustertest.AcksLeader, strings.Repeat("no room", 10_000)))
	}, "SluiceDiskAlmostFull", "SluiceLogFaults")

	d.expect(func() { clustertest.Kill(d.cluster.Node(3)) },
		"SluiceNodeDown", "SluiceBrokerFenced", "SluiceVoterBehind", "SluicePartitionsUnderReplicated", "SluicePartitionsOffline")
	d.expect(func() {
		require.NoError(d.t, d.cluster.Node(1).SetConfig("events", "min.insync.replicas", "3"))
	}, "SluicePartitionsUnderMinISR")
	d.expect(func() {
		d.cluster.Network.Cut(func(l clustertest.Link) bool { return l.Touches(4) })
		fourth.FailSyncs()
	}, "SluiceNodeCutOff", "SluiceDiskUnresponsive")
	d.expect(func() { clustertest.Kill(d.cluster.Node(2)) }, "SluiceNoController")
	d.await("firing", "SluicePartitionsOffline")
}
