//go:build kafka

package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

// kafkaRefusal runs a tool that must fail, and returns what it printed.
func kafkaRefusal(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(patience(t), kafkaScript, args...).CombinedOutput()
	require.Error(t, err, "%v: %s", args, output)
	return string(output)
}

// The nodes have files as an operator would write them, since add-controller reads those.
func TestKafkaToolsChangeTheClustersShape(t *testing.T) {
	port := freePorts(t, 1, 2, 3)
	nodes, files := map[int]*process{}, map[int]string{}
	for id := 1; id <= 3; id++ {
		dir, control := t.TempDir(), fmt.Sprint("127.0.0.1:", port+id)
		files[id] = writeFile(t, fmt.Sprint("node.id=", id), "process.roles=broker,controller", "log.dirs="+dir,
			"listeners=PLAINTEXT://127.0.0.1:9092,CONTROLLER://"+control, "controller.listener.names=CONTROLLER",
			fmt.Sprint("controller.quorum.bootstrap.servers=127.0.0.1:", port+1), "broker.session.timeout.ms=4000")
		nodes[id] = start(t, dir, "--config", files[id], "--control-listen", control)
		metadataFor(t, nodes[id].data)
	}
	routes := [][]string{{"--bootstrap-server", nodes[1].data}, {"--bootstrap-controller", nodes[1].control}}
	withRoute := func(route int, tool string, args ...string) []string {
		if tool == "cluster" { // which takes it after the command
			return append(append([]string{tool}, args...), routes[route]...)
		}
		return append(append([]string{tool}, routes[route]...), args...)
	}
	run := func(route int, tool string, args ...string) string {
		t.Helper()
		return kafkaTool(t, "", withRoute(route, tool, args...)...)
	}

	directories := map[int]string{}
	for route, id := range []int{2, 3} {
		added := run(route, "metadata-quorum", "--command-config", files[id], "add-controller")
		directories[id] = regexp.MustCompile(`Added controller \d with directory id (\S+)`).FindStringSubmatch(added)[1]
	}
	clusterID := *metadataFor(t, nodes[1].data).ClusterID
	for route, listed := range []string{"broker", "controller"} {
		status := run(route, "metadata-quorum", "describe", "--status")
		assert.Regexp(t, `ClusterId: +`+clusterID, status)
		assert.Contains(t, status,
			fmt.Sprintf(`{"id": 3, "directoryId": %q, "endpoints": ["CONTROLLER://%s"]}`, directories[3], nodes[3].control))
		assert.Regexp(t, `(?s)Leader.*Follower.*Follower`,
			run(route, "metadata-quorum", "describe", "--replication", "--human-readable"))
		assert.Contains(t, run(route, "cluster", "cluster-id"), clusterID)
		assert.Regexp(t, `(?m)^3 +127.0.0.1 .*`+listed, run(route, "cluster", "list-endpoints"))
		features := run(route, "features", "describe")
		for name, level := range map[string]int{"sluice": 2, "kraft": 1, "group": 1} {
			assert.Regexp(t, fmt.Sprintf(`Feature: %s.version\s.*FinalizedVersionLevel: %d`, name, level), features)
		}
	}
	assert.Contains(t, run(0, "features", "upgrade", "--feature", "kraft.version=1"), "kraft.version was upgraded to 1")
	assert.Contains(t, kafkaRefusal(t, withRoute(1, "features", "downgrade", "--feature", "sluice.version=1")...), "never falls")
	assert.Contains(t, kafkaRefusal(t, withRoute(0, "features", "upgrade", "--release-version", "4.1")...), "cannot be set to")

	for route, id := range []int{3, 2} {
		assert.Contains(t, run(route, "metadata-quorum", "remove-controller", "-i", fmt.Sprint(id), "-d", directories[id]), "Removed")
		nodes[id].kill(t)
		assert.Contains(t, run(route, "cluster", "unregister", "--id", fmt.Sprint(id)), "no longer registered")
	}
	assert.NotRegexp(t, `(?m)^[23] `, run(0, "cluster", "list-endpoints", "--include-fenced-brokers"))
}

func TestKafkaReassignmentToolRunsItsRollbackFile(t *testing.T) {
	cluster := clustertest.Start(t, oneController(t))
	cluster.CreateTopic("lines", [][]int32{{0, 1}})
	tool := func(args ...string) string {
		return kafkaTool(t, "", append([]string{"reassign-partitions", "--bootstrap-server", cluster.Node(0).Advertised}, args...)...)
	}
	topics := writeFile(t, `{"version":1,"topics":[{"topic":"lines"}]}`)
	current := regexp.MustCompile(`(?m)^\{.*`).FindString(tool("--generate", "--topics-to-move-json-file", topics, "--broker-list", "1,2"))
	require.Contains(t, current, cluster.Node(0).Dir, "the file names each replica's directory")
	require.NoError(t, cluster.Node(0).Reassign("lines", [][]int32{{2, 1}}))
	cluster.AwaitState("lines", 2, 1, 2)

	rollback := writeFile(t, current)
	assert.Contains(t, tool("--reassignment-json-file", rollback, "--execute"), "Successfully started moving log directory")
	cluster.AwaitState("lines", 0, 0, 1)
	assert.NotRegexp(t, "in progress|rather than|not found", tool("--reassignment-json-file", rollback, "--verify"))
}
