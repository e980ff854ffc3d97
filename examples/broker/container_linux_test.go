package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestTheImagesBinaryRunsInAnEmptyRoot builds with the Dockerfile's own command, which takes too long for every run.
func TestTheImagesBinaryRunsInAnEmptyRoot(t *testing.T) {
	const user, workDir = 1000, "/var/lib/kafka"
	if !isFullRun() {
		t.Skip("needs SLUICE_FULL=1, as it compiles the broker again")
	}
	if os.Getuid() != 0 {
		t.Skip("needs root, for chroot and a change of user")
	}
	t.Parallel()
	dockerfile, err := os.ReadFile("../../Dockerfile")
	require.NoError(t, err)
	require.Contains(t, string(dockerfile), "USER 1000:1000\nWORKDIR "+workDir+"\n")

	root := t.TempDir()
	script := regexp.MustCompile(`RUN (CGO_ENABLED=0 .*)/out(/broker \\\n.*)`).FindStringSubmatch(string(dockerfile))
	require.NotNil(t, script)
	build := exec.CommandContext(t.Context(), "sh", "-c", script[1]+`"$ROOT"`+script[2])
	build.Dir, build.Env = "../..", append(os.Environ(), "ROOT="+root, "VERSION=v1.2.3")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	data := filepath.Join(root, workDir, "data")
	require.NoError(t, errors.Join(os.Chmod(root, 0o755), os.MkdirAll(data, 0o755), os.Chown(data, user, user)))

	inRoot := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(patience(t), "/broker", args...)
		cmd.Dir, cmd.SysProcAttr = workDir, &syscall.SysProcAttr{
			Chroot: root, Credential: &syscall.Credential{Uid: user, Gid: user}, Pdeathsig: syscall.SIGKILL,
		}
		cmd.Env = []string{"KAFKA_NODE_ID=7", "KAFKA_CONTROLLER_LISTENER_NAMES=CONTROLLER",
			"KAFKA_LISTENERS=PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:0"}
		return cmd
	}
	output, err = inRoot("--version").CombinedOutput()
	if errors.Is(err, syscall.EPERM) {
		t.Skipf("this root may not chroot or change its user: %v", err)
	}
	require.NoError(t, err, "%s", output)
	assert.Equal(t, "sluice broker v1.2.3\n", string(output))

	for _, topic := range []string{"first", "after-restart"} {
		broker, started := launch(t, inRoot("--metrics-listen", "127.0.0.1:0"))
		require.True(t, started)
		awaitHealthy(t, func() *exec.Cmd { return inRoot("health", "--metrics-listen", broker.metrics) })
		roundTrip(t, broker.data, topic)
		assert.Contains(t, broker.scrape(t), `version="v1.2.3"`)
		require.NoError(t, broker.stop(t, syscall.SIGTERM))
	}
	stored, err := os.Stat(filepath.Join(data, "sluice.json"))
	require.NoError(t, err)
	assert.EqualValues(t, user, stored.Sys().(*syscall.Stat_t).Uid)
}
