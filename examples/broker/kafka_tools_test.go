//go:build kafka

package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

const kafkaScript = "../../bench/kafka/kafka.sh"

// kafkaTool runs one of Apache Kafka's tools, which must succeed without logging an error, and returns all that it printed.
func kafkaTool(t *testing.T, input string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(patience(t), kafkaScript, args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%v: %s", args, output)
	require.NotRegexp(t, `ERROR|Exception`, string(output), "%v", args)
	return string(output)
}

// runScript starts a server with PORT set, and returns once it prints a line with ready in it.
func runScript(t *testing.T, port int, ready string, command ...string) (stop func()) {
	cmd := exec.CommandContext(patience(t), command[0], command[1:]...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Env = append(os.Environ(), fmt.Sprint("PORT=", port))
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	stop = func() {
		_ = cmd.Cancel()
		_ = cmd.Wait() // its status is that of a signal
	}
	t.Cleanup(stop)
	var seen strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if seen.WriteString(lines.Text() + "\n"); strings.Contains(lines.Text(), ready) {
			go func() {
				for lines.Scan() { //nolint:revive // the server must not block on a full pipe
				}
			}()
			return stop
		}
	}
	require.FailNow(t, "the script ended early", "%s", &seen)
	return nil
}

func TestKafkaToolsAgainstTheLocalCluster(t *testing.T) {
	dir, port := t.TempDir(), freePorts(t, 0, 1, 2, 100, 101, 102, 200, 201, 202)
	stop := runScript(t, port, "ready: ", "./local-cluster.sh", dir)
	run := func(input, tool string, args ...string) string {
		t.Helper()
		return kafkaTool(t, input, append([]string{tool, "--bootstrap-server", fmt.Sprint("127.0.0.1:", port+100)}, args...)...)
	}

	require.Contains(t, run("", "topics", "--create", "--topic", "lines", "--config", "segment.bytes=1048576"), "Created topic lines")
	run("", "topics", "--alter", "--topic", "lines", "--partitions", "2")
	require.Contains(t, run("", "configs", "--alter", "--topic", "lines", "--add-config", "max.message.bytes=500000"), "Completed updating")
	require.Contains(t, run("", "configs", "--describe", "--topic", "lines"), "max.message.bytes=500000")
	require.Regexp(t, `PartitionCount: 2\s+ReplicationFactor: 3(?s:.*)Isr: \d,\d,\d`, run("", "topics", "--describe", "--topic", "lines"))

	// The default producer is idempotent and uses acks=all.
	const count = 40_000
	var lines strings.Builder
	for n := range count {
		fmt.Fprintf(&lines, "line %05d %s\n", n, strings.Repeat("x", 80))
	}
	require.NotContains(t, run(lines.String(), "console-producer", "--topic", "lines"), "WARN")
	var total int
	for line := range strings.Lines(run("", "get-offsets", "--topic", "lines")) {
		var partition, end int
		_, err := fmt.Sscanf(line, "lines:%d:%d", &partition, &end)
		require.NoError(t, err, line)
		total += end
	}
	require.Equal(t, count, total)

	run("", "topics", "--create", "--topic", "brief")
	run("", "topics", "--delete", "--topic", "brief")
	require.Equal(t, "lines", strings.TrimSpace(run("", "topics", "--list")))

	stop()
	for _, node := range []string{"1", "3"} {
		requireKafkaReadsSegments(t, filepath.Join(dir, node), count)
	}
}

// toolsOwnGap is what the tool in 4.4.0 says of any segment but the first: it expects each file to start at offset 0.
var toolsOwnGap = regexp.MustCompile(`Non-consecutive offsets in .*\n\s*-1 is followed by \d+\n`)

func requireKafkaReadsSegments(t *testing.T, dataDir string, records int) {
	files := func(suffix string) string {
		paths, err := filepath.Glob(filepath.Join(dataDir, "logs", "*", "lines-*", "*"+suffix))
		require.NoError(t, err)
		require.Greater(t, len(paths), 2, "no segment has rolled")
		return strings.Join(paths, ",")
	}
	dump := kafkaTool(t, "", "dump-log", "--print-data-log", "--files", files(".log"))
	require.Equal(t, records, strings.Count(dump, "payload: line"))
	require.NotContains(t, dump, "producerId: -1", "the producer was not idempotent")
	dump += kafkaTool(t, "", "dump-log", "--files", files(".index")+","+files(".timeindex"))
	require.True(t, strings.Contains(dump, "\noffset: ") && strings.Contains(dump, "\ntimestamp: "), "the indexes are empty")
	dump = toolsOwnGap.ReplaceAllString(dump, "")
	for line := range strings.Lines(dump) {
		require.NotRegexp(t, `(?i)isvalid: false|mismatch|invalid|out of order|non-consecutive|followed by|not found|ignoring|warn`, line)
	}
}

func TestKafkaLeaderElectionTool(t *testing.T) {
	cluster := clustertest.Start(t, threeNodes(t))
	leadFrom2(cluster, "moved")
	bootstrap := cluster.Node(3).Advertised
	elect := func() string {
		return kafkaTool(t, "", "leader-election", "--bootstrap-server", bootstrap, "--election-type", "preferred", "--topic", "moved", "--partition", "0")
	}
	require.Contains(t, elect(), "Successfully completed leader election")
	cluster.AwaitState("moved", 1, 1, 2)
	require.Contains(t, elect(), "Valid replica already elected")

	kafkaTool(t, "one\ntwo\n", "console-producer", "--bootstrap-server", bootstrap, "--topic", "moved")
	require.Contains(t, kafkaTool(t, "", "console-consumer", "--bootstrap-server", bootstrap,
		"--topic", "moved", "--partition", "0", "--offset", "earliest", "--max-messages", "2"), "one\ntwo\n")
}
