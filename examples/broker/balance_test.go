package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/balance/survey"
	"github.com/sluice/sluice/examples/broker/internal/replica/throttle"
	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/internal/testcert"
)

const emptyPlan = `{"version":1,"partitions":[]}` + "\n"

// A balanceRun is a process of the command. Its output is complete once it has been waited for.
type balanceRun struct {
	*exec.Cmd
	plan, report strings.Builder
}

func startBalance(t *testing.T, addr string, flags ...string) *balanceRun {
	run := &balanceRun{Cmd: nodeCommand(t)(append([]string{"balance", "--bootstrap-server", addr, "--sample", "0"}, flags...)...)}
	run.Stdout, run.Stderr = &run.plan, &run.report
	require.NoError(t, run.Start())
	deadline := time.AfterFunc(2*time.Minute, func() { _ = run.Process.Kill() })
	t.Cleanup(func() { deadline.Reset(0) })
	return run
}

func balance(t *testing.T, addr string, flags ...string) (plan, report string) {
	t.Helper()
	run := startBalance(t, addr, flags...)
	require.NoError(t, run.Wait(), "%s", &run.report)
	t.Log("\n", run.report.String())
	return run.plan.String(), run.report.String()
}

// An operator looks at any cluster, and changes it, as a client.
type operator struct {
	t      *testing.T
	client *kgo.Client
	*kadm.Client
}

func newOperator(t *testing.T, addrs ...string) operator {
	client := connect(t, addrs[0], kgo.SeedBrokers(addrs...), kgo.AlwaysRetryEOF(), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(batchBytes))
	return operator{t, client, kadm.NewClient(client)}
}

const batchBytes = 20_000

// fill writes records of 1,000 bytes to each partition in turn.
func (o operator) fill(topic string, counts ...int) {
	var records []*kgo.Record
	for partition, count := range counts {
		for range count {
			records = append(records, &kgo.Record{Topic: topic, Partition: int32(partition), Value: []byte(strings.Repeat(rand.Text()[:25], 40))})
		}
	}
	require.NoError(o.t, o.client.ProduceSync(patience(o.t), records...).FirstErr())
}

// layout returns a topic's assignment, and how many of its replicas and leaders each broker has.
func (o operator) layout(topic string) (assignment [][]int32, replicas, leaders map[int32]int) {
	_, states, err := survey.Metadata(patience(o.t), o.client)
	require.NoError(o.t, err)
	replicas, leaders = map[int32]int{}, map[int32]int{}
	for key := (survey.Key{Topic: topic}); states[key] != nil; key.Index++ {
		assignment = append(assignment, states[key].Replicas)
		leaders[states[key].Leader]++
		for _, id := range states[key].Replicas {
			replicas[id]++
		}
	}
	return assignment, replicas, leaders
}

// await polls, since brokers hear of a change at different moments.
func (o operator) await(check func(t *assert.CollectT)) {
	o.t.Helper()
	require.EventuallyWithT(o.t, check, 2*time.Minute, 20*time.Millisecond)
}

func (o operator) awaitAssignment(topic string, want ...[]int32) {
	o.t.Helper()
	o.await(func(t *assert.CollectT) {
		got, _, _ := o.layout(topic)
		assert.Equal(t, want, got)
	})
}

// awaitEven waits for exactly these brokers to share the topic's replicas and leaders equally.
func (o operator) awaitEven(topic string, brokers ...int32) (assignment [][]int32) {
	o.t.Helper()
	o.await(func(t *assert.CollectT) {
		var replicas, leaders map[int32]int
		assignment, replicas, leaders = o.layout(topic)
		for _, counts := range []map[int32]int{replicas, leaders} {
			assert.ElementsMatch(t, brokers, slices.Collect(maps.Keys(counts)))
			assert.Len(t, slices.Compact(slices.Collect(maps.Values(counts))), 1, "%v", counts)
		}
	})
	return assignment
}

func (o operator) moving() map[survey.Key][]int32 {
	moving, err := survey.Reassignments(patience(o.t), o.client)
	require.NoError(o.t, err)
	return moving
}

// throttles returns those set on a topic and on brokers, as "resource name=value".
func (o operator) throttles(topic string, brokers ...int32) (set []string) {
	ofTopic, err := o.DescribeTopicConfigs(patience(o.t), topic)
	require.NoError(o.t, err)
	ofBrokers, err := o.DescribeBrokerConfigs(patience(o.t), brokers...)
	require.NoError(o.t, err)
	for _, r := range append(ofTopic, ofBrokers...) {
		for _, c := range r.Configs {
			if strings.Contains(c.Key, "throttled") && c.Source != kmsg.ConfigSourceDefaultConfig {
				set = append(set, fmt.Sprint(r.Name, " ", c.Key, "=", c.MaybeValue()))
			}
		}
	}
	return set
}

func (o operator) setRate(name, rate string, brokers ...int32) {
	results, err := o.AlterBrokerConfigs(patience(o.t), []kadm.AlterConfig{{Name: name, Value: &rate}}, brokers...)
	require.NoError(o.t, err)
	require.NoError(o.t, results[0].Err)
}

// reassign moves partition 0.
func (o operator) reassign(topic string, target ...int32) {
	results, err := o.AlterPartitionAssignments(patience(o.t), kadm.AlterPartitionAssignmentsReq{topic: {0: target}})
	require.NoError(o.t, err)
	require.NoError(o.t, results.Error())
}

func striped(partitions, copies int, brokers ...int32) (assignment [][]int32) {
	for i := range partitions {
		assignment = append(assignment, slices.Concat(brokers, brokers)[i%len(brokers):][:copies])
	}
	return assignment
}

func TestBalanceAFourthBrokerInAndDrainTheFirstUnderLoad(t *testing.T) {
	t.Parallel()
	config := threeNodes(t)
	config.Brokers = append(config.Brokers, 4)
	cluster := clustertest.New(t, config)
	for _, n := range cluster.Nodes[:3] {
		n.Start()
	}
	for _, n := range cluster.Nodes[:3] {
		n.AwaitReady()
	}
	assignment, addr := striped(12, 3, 1, 2, 3), cluster.Node(2).Advertised
	cluster.CreateTopic("events", assignment, "min.insync.replicas=2")
	workload, o := cluster.StartWorkload("events", assignment), newOperator(t, addr)
	workload.AwaitProgress()
	cluster.Node(4).Start()
	cluster.Node(4).AwaitReady()
	o.await(func(t *assert.CollectT) {
		brokers, _, _ := survey.Metadata(patience(o.t), o.client)
		assert.Len(t, brokers, 4)
	})

	var report string
	cluster.Await(func() error { // a busy machine can stand still for a whole sample
		if _, report = balance(t, addr, "--sample", "200ms"); strings.Count(report, "off\n") != 1 {
			return fmt.Errorf("every cost but racks should have data:\n%s", report)
		}
		return nil
	})
	assert.Regexp(t, `\n4 +- +0 -> 9 +0 -> 3 +0 B -> `, report)
	o.awaitAssignment("events", assignment...)

	_, report = balance(t, addr, "--execute")
	assert.Contains(t, report, "Replicas to copy: 9.")
	o.awaitEven("events", 1, 2, 3, 4)
	workload.AwaitProgress()
	plan, _ := balance(t, addr)
	assert.Equal(t, emptyPlan, plan) //nolint:testifylint // the exact text

	balance(t, addr, "--execute", "--drain", "1")
	copy(assignment, o.awaitEven("events", 2, 3, 4)) // where the workload will look for the records
	workload.AwaitProgress()
	acknowledged, err := workload.Finish()
	require.NoError(t, err)
	t.Log(acknowledged, "records acknowledged")
	assert.Empty(t, o.throttles("events", 1, 2, 3, 4))
	for partition := range int32(12) {
		assert.Empty(t, cluster.Node(1).Stored("events", partition))
	}
}

func TestBalancePacesItsMovesAndUndoesThemWhenInterrupted(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t, oneController(t))
	assignment, addr := striped(6, 2, 0, 1), cluster.Node(0).Advertised
	cluster.CreateTopic("slow", assignment, throttle.FollowerReplicas+"=5:7")
	o := newOperator(t, addr)
	o.fill("slow", 100, 100, 100, 100, 100, 100)
	o.setRate(throttle.LeaderRate, "123456", 1)
	before := o.throttles("slow", 0, 1, 2)
	require.Len(t, before, 2)
	requireUndone := func(run *balanceRun, cause string) {
		require.Error(t, run.Wait())
		assert.Contains(t, run.report.String(), cause)
		assert.Empty(t, o.moving())
		assert.ElementsMatch(t, before, o.throttles("slow", 0, 1, 2))
		o.awaitAssignment("slow", assignment...)
	}

	run := startBalance(t, addr, "--execute", "--throttle", "1", "--max-concurrent", "2", "--cost", "leaders=0")
	o.await(func(t *assert.CollectT) { assert.NotEmpty(t, o.moving()) })
	assert.Len(t, o.moving(), 2)
	assert.Contains(t, o.throttles("slow", 2), "2 "+throttle.FollowerRate+"=1")
	require.NoError(t, run.Process.Signal(os.Interrupt))
	requireUndone(run, "interrupted with 0 partitions done and 4 to go")

	requireUndone(startBalance(t, addr, "--execute", "--throttle", "1", "--stall-timeout", "200ms", "--cost", "leaders=0"), "no move has advanced for 200ms")
}

func TestBalanceEvensOutSkewedSizesAndDrainsADeadBroker(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t, oneController(t))
	cluster.CreateTopic("skewed", striped(12, 2, 0, 1, 2))
	addr := cluster.Node(0).Advertised
	o := newOperator(t, addr)
	o.fill("skewed", slices.Repeat([]int{300, 60, 20}, 4)...)
	balance(t, addr, "--execute")
	stored, total := map[int32]int{}, 0
	for partition, replicas := range o.awaitEven("skewed", 0, 1, 2) {
		for _, id := range replicas {
			size := len(cluster.Node(id).Stored("skewed", int32(partition)))
			stored[id], total = stored[id]+size, total+size
		}
	}
	assert.LessOrEqual(t, slices.Max(slices.Collect(maps.Values(stored))), total/3*11/10, "%v", stored)

	cluster.Node(2).Stop()
	o.await(func(t *assert.CollectT) {
		brokers, _, _ := survey.Metadata(patience(o.t), o.client)
		assert.Len(t, brokers, 2)
	})
	_, report := balance(t, addr)
	assert.Contains(t, report, "partly on a broker that is down: 8.")
	balance(t, addr, "--execute", "--drain", "2")
	o.awaitEven("skewed", 0, 1)
}

func TestEachThrottleLimitsOnlyReplicasThatAreCatchingUp(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t, oneController(t))
	o := newOperator(t, cluster.Bootstrap()...)
	for i, side := range [][2]string{{throttle.LeaderRate, throttle.LeaderReplicas}, {throttle.FollowerRate, throttle.FollowerReplicas}} {
		topic := fmt.Sprint("t", i)
		cluster.CreateTopic(topic, [][]int32{{0, 1}}, side[1]+"=*", "min.insync.replicas=3")
		o.setRate(side[0], "1")
		o.fill(topic, 500) // acks=all, so the follower in sync is not held to 1 byte a second

		const rate, burst = 500_000, 500_000 / 4
		o.setRate(side[0], fmt.Sprint(rate))
		began := time.Now()
		o.reassign(topic, 0, 2)
		require.NoError(t, cluster.Node(0).Write(topic, clustertest.AcksAll, "a new replica does not raise the number needed in sync"))
		o.awaitAssignment(topic, []int32{0, 2})
		stored := cluster.Node(2).Stored(topic, 0)
		assert.True(t, bytes.Equal(cluster.Node(0).Stored(topic, 0), stored))
		assert.Greater(t, time.Since(began).Seconds(), float64(len(stored)-burst-2*batchBytes)/rate, side[0])
		t.Logf("%s: %.0f bytes a second", side[0], float64(len(stored))/time.Since(began).Seconds())
	}
}

func TestAReassignmentOutlivesItsController(t *testing.T) {
	t.Parallel()
	config := threeNodes(t)
	config.Brokers = []int32{4, 5}
	cluster := clustertest.Start(t, config)
	cluster.CreateTopic("moved", [][]int32{{4}}, throttle.FollowerReplicas+"=0:5")
	o := newOperator(t, cluster.Bootstrap()...)
	o.fill("moved", 100)
	records := cluster.Node(4).Stored("moved", 0)
	o.setRate(throttle.FollowerRate, "1", 5)
	o.reassign("moved", 5)

	clustertest.Kill(cluster.Controller())
	cluster.Controller()
	assert.Equal(t, map[survey.Key][]int32{{Topic: "moved"}: {5}}, o.moving())
	o.setRate(throttle.FollowerRate, "100000000", 5)
	cluster.AwaitState("moved", 5, 5)
	assert.True(t, bytes.Equal(records, cluster.Node(5).Stored("moved", 0)))
}

func TestTheControllerBalancesAndDrainsByItself(t *testing.T) {
	t.Parallel()
	config := oneController(t, "auto.balance.enable=true", "auto.balance.interval.seconds=1", "auto.balance.concurrent.copies=2", "auto.balance.drain=0")
	config.Brokers = append(config.Brokers, 3)
	config.Settings = append(config.Settings, withAuthorizer, "allow.everyone.if.no.acl.found=true")
	cluster := clustertest.Start(t, config)
	cluster.Await(func() error { // so that only a node may ask brokers for their sizes
		return createACLs(cluster.Node(0), allowed("admin", right{onCluster, kmsg.ACLOperationAll}, ""))
	})
	o := newOperator(t, cluster.Bootstrap()...)
	cluster.CreateTopic("lopsided", slices.Repeat([][]int32{{1, 0}}, 6))
	o.fill("lopsided", 1, 1, 1, 1, 1, 1)
	for partition, replicas := range o.awaitEven("lopsided", 1, 2, 3) {
		assert.NotEmpty(t, cluster.Node(replicas[0]).Stored("lopsided", int32(partition)))
	}
}

func TestBalanceDrainsUnderACLsOnlyIfItSeesEveryTopic(t *testing.T) {
	t.Parallel()
	cluster := twoBrokers(t, withAuthorizer, "allow.everyone.if.no.acl.found=true")
	grant := func(bindings ...kmsg.CreateACLsRequestCreation) {
		for _, n := range cluster.Nodes { // each has them in force when it answers
			cluster.Await(func() error { return createACLs(n, bindings...) })
		}
	}
	onTheTopic := func(topic string) []kmsg.CreateACLsRequestCreation {
		return []kmsg.CreateACLsRequestCreation{
			allowed(anonymousUser, right{onTopic, toDescribe}, topic),
			allowed(anonymousUser, right{onTopic, toAlterConfigs}, topic),
		}
	}
	grant(allowed(anonymousUser, right{onCluster, toAlter}, ""),
		allowed(anonymousUser, right{onCluster, toAlterConfigs}, ""))
	for _, topic := range []string{"shown", "hidden"} {
		cluster.CreateTopic(topic, [][]int32{{1}})
		cluster.Await(func() error { return cluster.Node(1).Write(topic, clustertest.AcksAll, "a record") })
	}
	grant(append(onTheTopic("shown"), allowed("admin", right{onTopic, toDescribe}, "hidden"))...)

	addr := cluster.Node(1).Advertised
	run := startBalance(t, addr, "--execute", "--drain", "1")
	require.Error(t, run.Wait())
	assert.Contains(t, run.report.String(), `may not describe the topic "hidden"`)

	grant(onTheTopic("hidden")...)
	_, report := balance(t, addr, "--execute", "--drain", "1")
	assert.NotContains(t, report, "without sizes")
	cluster.AwaitState("shown", 2, 2)
	cluster.AwaitState("hidden", 2, 2)
}

func TestBalanceLogsInOverTLS(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t)
	broker := startWith(t, saslSettings(ca.Server(t).Keystore, writeFile(t, "alice="+password))...)
	as := func(mechanism, secret string) []string {
		return []string{"--tls-ca", ca.CertFile, "--sasl-mechanism", mechanism, "--sasl-user", "alice", "--sasl-password-file", writeFile(t, "\uFEFF"+secret+"\r\n")}
	}
	for mechanism := range mechanisms {
		_, report := balance(t, broker.data, as(mechanism, password)...)
		assert.Contains(t, report, "Nothing to move")
	}
	for cause, flags := range map[string][]string{
		"SASL_AUTHENTICATION_FAILED": as("PLAIN", "wrong"), "certificate": {"--tls"}, "--tls and --sasl flags": nil,
	} {
		run := startBalance(t, broker.data, flags...)
		require.Error(t, run.Wait())
		assert.Contains(t, run.report.String(), cause)
	}

	mutual := startWith(t, mutualTLSSettings(t, ca)...)
	balance(t, mutual.data, "--tls-ca", ca.CertFile, "--tls-cert", ca.Client(t, "alice").Keystore)
}
