//go:build kcat

package main

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/proxytest"
)

func (r route) kcat(t *testing.T, input string, args ...string) string {
	path, err := exec.LookPath("kcat")
	require.NoError(t, err, "the kcat build tag needs kcat: apt-get install kcat")
	common := []string{"-b", r.addr, "-X", "fetch.wait.max.ms=50"}
	for _, setting := range r.librdkafka {
		common = append(common, "-X", setting)
	}
	cmd := exec.CommandContext(proxytest.Patience(t), path, append(common, args...)...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "kcat %v: %s", args, &stderr)
	return string(output)
}

func TestKcatOverEverySecurityProtocol(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route) {
		var written []string
		for n := range 2000 {
			written = append(written, fmt.Sprintf("%04d:value\n", n))
		}
		r.kcat(t, strings.Join(written, ""), "-P", "-t", r.topic, "-K", ":")

		consume := []string{"-C", "-t", r.topic}
		if r.hasGroups {
			consume = []string{"-G", r.name, r.topic}
		}
		read := r.kcat(t, "", append([]string{"-X", "auto.offset.reset=earliest", "-c", "2000", "-q", "-K", ":"}, consume...)...)
		assert.Equal(t, written, slices.Sorted(strings.Lines(read)))
		assert.Contains(t, r.kcat(t, "", "-L", "-t", theirs), "Topic authorization failed")
	})
}
