package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/replica/throttle"
	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/internal/reference"
)

// sumOf adds up a series over the nodes that have it.
func sumOf(cluster *clustertest.Cluster, series string) (sum float64, nodes int) {
	for _, n := range cluster.Nodes {
		if value, err := n.Metric(series); err == nil {
			sum, nodes = sum+value, nodes+1
		}
	}
	return sum, nodes
}

// absent is the sum of a series that no node has.
const absent = -1

func awaitSums(t *testing.T, cluster *clustertest.Cluster, want map[string]int) {
	t.Helper()
	cluster.Await(func() error {
		for series, value := range want {
			if sum, nodes := sumOf(cluster, series); value == absent && nodes > 0 || value != absent && (nodes == 0 || int(sum) != value) {
				return fmt.Errorf("%s is %v over %d nodes, and not %d", series, sum, nodes, value)
			}
		}
		return nil
	})
}

func (o operator) commit(group, topic string, offsets ...int64) {
	var commits kadm.Offsets
	for partition, offset := range offsets {
		commits.AddOffset(topic, int32(partition), offset, -1)
	}
	o.await(func(t *assert.CollectT) { assert.NoError(t, o.CommitAllOffsets(patience(o.t), group, commits)) })
}

func awaitStoppable(t *testing.T, cluster *clustertest.Cluster, id int32) {
	t.Helper()
	cluster.Await(func() error {
		_, err := cluster.Node(id).Get("/stopz")
		return err
	})
}

func awaitObjection(cluster *clustertest.Cluster, id int32, want string) {
	cluster.Await(func() error {
		if _, err := cluster.Node(id).Get("/stopz"); !strings.Contains(fmt.Sprint(err), want) {
			return fmt.Errorf("node %d does not say %q: %w", id, want, err)
		}
		return nil
	})
}

func TestSeriesShowOfflinePartitionsAndALostQuorum(t *testing.T) {
	t.Parallel()
	config := threeNodes(t)
	config.Brokers = append(config.Brokers, 4)
	cluster := clustertest.Start(t, config)
	cluster.CreateTopic("safe", striped(3, 3, 1, 2, 3), "min.insync.replicas=2")
	cluster.CreateTopic("pair", [][]int32{{1, 3}}, "min.insync.replicas=2")
	cluster.CreateTopic("lone", slices.Repeat([][]int32{{3}}, 25))
	awaitSums(t, cluster, map[string]int{
		"sluice_partitions_led": 29, "sluice_partitions_under_replicated": 0, "sluice_partitions_under_min_isr": 0,
		"sluice_partitions_offline": 0, "sluice_controller_reachable": 4, `sluice_voter_up{voter="3"}`: 1,
	})
	awaitStoppable(t, cluster, 2)
	awaitObjection(cluster, 3, "lone-19 would go offline\nand 6 more partitions\n")

	// The metadata still has node 3 in sync.
	clustertest.Kill(cluster.Node(3))
	_, err := cluster.Node(2).Get("/stopz")
	require.ErrorContains(t, err, "503")
	awaitObjection(cluster, 2,
		"the quorum would have 1 of its 3 voters and needs 2\nsafe-0 would have 1 in sync and min.insync.replicas is 2\n")
	awaitSums(t, cluster, map[string]int{
		"sluice_partitions_under_replicated": 4, "sluice_partitions_under_min_isr": 1, "sluice_partitions_offline": 25,
		`sluice_broker_fenced{broker="3"}`: 1, `sluice_broker_fenced{broker="2"}`: 0, `sluice_voter_up{voter="3"}`: 0,
	})
	awaitStoppable(t, cluster, 4)

	// Nothing can record that every leader has now gone.
	clustertest.Kill(cluster.Node(1), cluster.Node(2))
	awaitSums(t, cluster, map[string]int{"sluice_controller_reachable": 0, "sluice_partitions_offline": 29})
	require.NoError(t, cluster.Node(4).Ready())
}

func TestWithNoControllerOneBrokerCountsOfflinePartitionsAndLagStands(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t, oneController(t,
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "allow.everyone.if.no.acl.found=true"))
	cluster.CreateTopic("__consumer_offsets", [][]int32{{2}})
	cluster.CreateTopic("t", [][]int32{{0}, {0}, {1}})
	o := newOperator(t, cluster.Bootstrap()...)
	o.fill("t", 5)
	o.commit("g", "t", 2)
	const lag = `sluice_group_lag{group="g",topic="t"}`
	awaitSums(t, cluster, map[string]int{lag: 3})

	// The coordinator may ask for a topic's end even if no client may.
	_, err := o.CreateACLs(patience(t), kadm.NewACLs().Topics("t").ResourcePatternType(kadm.ACLPatternLiteral).
		Deny("User:*").Operations(kadm.OpDescribe))
	require.NoError(t, err)
	_, err = o.CreateACLs(patience(t), kadm.NewACLs().Topics("t").ResourcePatternType(kadm.ACLPatternLiteral).
		Allow("User:*").Operations(kadm.OpWrite))
	require.NoError(t, err)
	o.await(func(t *assert.CollectT) {
		_, err := cluster.Node(0).Read("t")
		assert.ErrorIs(t, err, kerr.TopicAuthorizationFailed)
	})
	cluster.Await(func() error { return cluster.Node(0).Write("t", clustertest.AcksAll, "one more") })
	awaitSums(t, cluster, map[string]int{lag: 4})

	clustertest.Kill(cluster.Node(9), cluster.Node(0))
	awaitSums(t, cluster, map[string]int{"sluice_controller_reachable": 0, "sluice_partitions_offline": 2, lag: 4})
	count, err := cluster.Node(1).Metric("sluice_partitions_offline")
	require.NoError(t, err)
	assert.InDelta(t, 2, count, 0)
}

func TestSeriesShowAFullDiskAndHowFarANewOneHasBeenCopied(t *testing.T) {
	t.Parallel()
	config := oneController(t)
	config.Brokers, config.FaultyDisks = []int32{0, 1}, true
	cluster := clustertest.Start(t, config)
	cluster.CreateTopic("t", [][]int32{{0, 1}}, throttle.FollowerReplicas+"=*")
	o, follower := newOperator(t, cluster.Node(0).Advertised), cluster.Node(1)
	o.fill("t", 1500)
	o.setRate(throttle.FollowerRate, "200000")
	follower.Stop()
	follower.EmptyDir()
	follower.Start()
	follower.AwaitReady()
	size := len(cluster.Node(0).Stored("t", 0))
	o.await(func(t *assert.CollectT) { assert.Greater(t, len(follower.Stored("t", 0)), size/10) })
	o.setRate(throttle.FollowerRate, "1")
	awaitSums(t, cluster, map[string]int{`sluice_follower_expected_bytes{broker="1"}`: size, "sluice_replicas_out_of_sync": 1})
	o.await(func(t *assert.CollectT) {
		missing, _ := sumOf(cluster, `sluice_follower_missing_bytes{broker="1"}`)
		// The leader hears of the last batches only with the next fetch.
		assert.InDelta(t, size-len(follower.Stored("t", 0)), missing, 3*batchBytes)
	})

	awaitSums(t, cluster, map[string]int{"sluice_disk_free_bytes": 3 << 40, "sluice_log_faults_total": 0})
	heal := follower.FillDisk()
	o.setRate(throttle.FollowerRate, "100000000")
	o.await(func(t *assert.CollectT) {
		free, err := follower.Metric("sluice_disk_free_bytes")
		require.NoError(t, err)
		assert.Less(t, free, float64(batchBytes))
		faults, _ := follower.Metric("sluice_log_faults_total")
		assert.Positive(t, faults)
	})
	require.NoError(t, follower.Ready())
	heal()
	awaitSums(t, cluster, map[string]int{`sluice_follower_missing_bytes{broker="1"}`: 0, "sluice_replicas_out_of_sync": 0})
}

func TestSeriesFollowTopicsAndGroupsOverTheClusterAndAreDocumented(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t, threeNodes(t, "offsets.topic.num.partitions=1"))
	cluster.CreateTopic("t", striped(3, 2, 1, 2, 3))
	o := newOperator(t, cluster.Bootstrap()...)
	o.fill("t", 10, 20, 30)
	o.commit("readers", "t", 9, 10, 100)
	o.commit("\xff\"\n", "t", 0)
	_, err := cluster.Node(1).Read("t")
	require.NoError(t, err)
	var stored int
	for partition, n := range cluster.Nodes {
		stored += len(n.Stored("t", int32(partition)))
	}
	const lag, oddLag = `sluice_group_lag{group="readers",topic="t"}`, `sluice_group_lag{group="?\"\n~06be42c1",topic="t"}`
	awaitSums(t, cluster, map[string]int{
		lag: 1 + 10, oddLag: 10,
		`sluice_log_size_bytes{topic="t"}`:               2 * stored,
		`sluice_topic_produced_bytes_total{topic="t"}`:   stored,
		`sluice_topic_produced_records_total{topic="t"}`: 60,
		`sluice_topic_consumed_bytes_total{topic="t"}`:   len(cluster.Node(1).Stored("t", 0)),
	})

	listed := reference.Read(t, "metrics.md", "## Every server") + reference.Read(t, "metrics.md", "## The broker")
	for _, n := range cluster.Nodes {
		page, err := n.Get("/metrics")
		require.NoError(t, err)
		problems, err := promlint.New(strings.NewReader(page)).Lint()
		require.NoError(t, err)
		assert.Empty(t, problems)
		for _, match := range regexp.MustCompile(`# TYPE (sluice_\w+)`).FindAllStringSubmatch(page, -1) {
			assert.Regexp(t, "`"+match[1]+"[`{]", listed)
		}
	}

	o.fill("t", 1, 2, 75)
	awaitSums(t, cluster, map[string]int{lag: 2 + 12 + 5})
	deleted, err := o.DeleteGroup(patience(t), "readers")
	require.NoError(t, err)
	require.NoError(t, deleted.Err)
	awaitSums(t, cluster, map[string]int{lag: absent, oddLag: 11})
	require.NoError(t, cluster.Node(1).DeleteTopic(clustertest.Data, "t"))
	awaitSums(t, cluster, map[string]int{oddLag: absent, `sluice_log_size_bytes{topic="t"}`: absent})
}
