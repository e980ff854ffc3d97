package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"go.yaml.in/yaml/v3"
)

// withVariables returns a broker's command that has only these arguments and variables, in a directory of its own.
func withVariables(t *testing.T, variables []string, args ...string) *exec.Cmd {
	cmd := brokerCommand(t, "")
	cmd.Args = append(cmd.Args[:1], args...)
	cmd.Env, cmd.Dir = slices.Concat(variables, []string{asBroker + "=1"}), t.TempDir()
	return cmd
}

func startWithVariables(t *testing.T, variables []string) *process {
	p, started := launch(t, withVariables(t, variables, "--metrics-listen", "127.0.0.1:0"))
	require.True(t, started)
	return p
}

func awaitHealthy(t *testing.T, health func() *exec.Cmd) {
	require.Eventually(t, func() bool { return health().Run() == nil }, time.Minute, 100*time.Millisecond)
}

func (p *process) health(t *testing.T, args ...string) *exec.Cmd {
	return withVariables(t, nil, append([]string{"health", "--metrics-listen", p.metrics}, args...)...)
}

type service struct {
	Ports       []string
	Environment map[string]string
}

func readCompose(t *testing.T, path string) map[string]service {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var file struct{ Services map[string]service }
	require.NoError(t, yaml.Unmarshal(text, &file))
	return file.Services
}

var hostAndPort = regexp.MustCompile(`(^|,|://|@)([\w.-]*):(\d+)`)

// onLoopback returns each service's variables, with a free port of 127.0.0.1 for each port of each container.
func onLoopback(t *testing.T, services map[string]service) map[string][]string {
	base, offsets := freePorts(t, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11), map[string]int{}
	published := map[string]string{} // the container's port for each of the host's
	for name, s := range services {
		for _, mapping := range s.Ports {
			ports := strings.Split(strings.TrimPrefix(mapping, "127.0.0.1:"), ":")
			published[ports[0]] = name + ":" + ports[1]
		}
	}
	variables := map[string][]string{}
	for name, s := range services {
		move := func(address string) string {
			parts := hostAndPort.FindStringSubmatch(address)
			place := name + ":" + parts[3]
			if _, isService := services[parts[2]]; isService {
				place = parts[2] + ":" + parts[3]
			} else if parts[2] == "localhost" && published[parts[3]] != "" {
				place = published[parts[3]]
			}
			if _, known := offsets[place]; !known {
				offsets[place] = len(offsets)
			}
			return parts[1] + "127.0.0.1:" + strconv.Itoa(base+offsets[place])
		}
		for variable, value := range s.Environment {
			value = os.Expand(value, func(string) string { return password })
			if variable == "KAFKA_LOG_DIRS" {
				value = t.TempDir()
			}
			variables[name] = append(variables[name], variable+"="+hostAndPort.ReplaceAllStringFunc(value, move))
		}
	}
	return variables
}

func TestTheComposeFileMakesAClusterOfThree(t *testing.T) {
	t.Parallel()
	var nodes []*process
	for _, variables := range onLoopback(t, readCompose(t, "compose.yaml")) {
		nodes = append(nodes, startWithVariables(t, append(variables, "KAFKA_BROKER_SESSION_TIMEOUT_MS=60000")))
		if len(nodes) == 1 {
			output, err := nodes[0].health(t).CombinedOutput()
			require.Error(t, err, "one voter of three is not ready")
			assert.Contains(t, string(output), "503")
			require.NoError(t, nodes[0].health(t, "--check", "live").Run())
		}
	}
	require.Len(t, nodes, 3)
	for _, p := range nodes {
		awaitHealthy(t, func() *exec.Cmd { return p.health(t) })
	}
	fromHost := regexp.MustCompile(`HOST://([\d.:]+)`).FindStringSubmatch(strings.Join(nodes[0].cmd.Env, " "))[1]
	roundTrip(t, fromHost, "t")
	topics, err := kadm.NewClient(connect(t, nodes[1].data)).ListTopics(patience(t), "t")
	require.NoError(t, err)
	assert.Len(t, topics["t"].Partitions[0].ISR, 3)
	require.Error(t, intrude(t, nodes[0].control))
	for _, p := range nodes {
		p.kill(t)
		assert.NotContains(t, p.log.String(), password)
	}
	require.Error(t, nodes[0].health(t, "--check", "live").Run())
}

func TestComposeBlocksForOneNodeOfKafkaStart(t *testing.T) {
	t.Parallel()
	for name, block := range readCompose(t, "testdata/compose-for-kafka.yaml") {
		t.Run(name, func(t *testing.T) {
			var unchanged []string
			for _, variable := range slices.Sorted(maps.Keys(block.Environment)) {
				unchanged = append(unchanged, variable+"="+block.Environment[variable])
			}
			output, err := withVariables(t, unchanged, "--print-config").CombinedOutput()
			require.NoError(t, err, "%s", output)
			assert.NotContains(t, string(output), "would not start")
			require.Regexp(t, `(?m)^listeners=.*CONTROLLER://(127.0.0.1|localhost):`, string(output))

			// Only the data listeners need moving, since the broker has just been seen to move the other.
			moved := onLoopback(t, map[string]service{name: block})[name]
			i := slices.IndexFunc(moved, func(pair string) bool { return strings.HasPrefix(pair, "KAFKA_LISTENERS=") })
			moved[i] = strings.Replace(moved[i], "CONTROLLER://127.0.0.1:", "CONTROLLER://:", 1)
			broker := startWithVariables(t, moved)
			assert.Regexp(t, `^127\.0\.0\.1:`, broker.control)
			roundTrip(t, broker.data, "t")
			described := metadataFor(t, broker.data)
			assert.Equal(t, block.Environment["KAFKA_NODE_ID"], fmt.Sprint(described.Brokers[0].NodeID))
			if id, given := block.Environment["CLUSTER_ID"]; given {
				assert.Equal(t, id, *described.ClusterID)
			}
		})
	}
}

func TestVersion(t *testing.T) {
	t.Parallel()
	output, err := withVariables(t, []string{"KAFKA_NODE_ID=bad"}, "--version").Output()
	require.NoError(t, err)
	assert.Regexp(t, `^sluice broker \S+\n$`, string(output))
}

func TestAJSONLogHoldsNothingElse(t *testing.T) {
	t.Parallel()
	cmd := brokerCommand(t, t.TempDir(), "--log-format", "json", "--log-level", "debug")
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	entries := map[any]map[string]any{}
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		var entry map[string]any
		require.NoError(t, json.Unmarshal(lines.Bytes(), &entry), lines.Text())
		entries[entry["msg"]] = entry
		if entry["msg"] == "ready" {
			require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		}
	}
	require.NoError(t, cmd.Wait())
	assert.Regexp(t, `^127\.0\.0\.1:\d+$`, entries["listening"]["data"])

	output, err := brokerCommand(t, t.TempDir(), "--log-format", "json", "--override", "num.partitions=0").CombinedOutput()
	require.Error(t, err)
	var failure struct{ Level, Error string }
	require.NoError(t, json.Unmarshal(output, &failure))
	assert.Equal(t, "ERROR", failure.Level)
	assert.Contains(t, failure.Error, "num.partitions")
}
