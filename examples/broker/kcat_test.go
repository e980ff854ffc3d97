//go:build kcat

package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/protocol/records"
)

func kcatCommand(t *testing.T, addr string, args ...string) *exec.Cmd {
	path, err := exec.LookPath("kcat")
	require.NoError(t, err, "the kcat build tag needs kcat: apt-get install kcat")
	return exec.CommandContext(patience(t), path, append([]string{"-b", addr}, args...)...)
}

func kcat(t *testing.T, addr string, input []byte, args ...string) []byte {
	cmd := kcatCommand(t, addr, args...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "kcat %v: %s", args, &stderr)
	return output
}

func TestKcatRoundTripWithEveryCodecAndAfterKill(t *testing.T) {
	var lines []byte
	for n := range recordCount() {
		lines = fmt.Appendf(lines, "line %d of the round trip: %x\n", n, uint64(n)*0x9e3779b97f4a7c15)
	}
	dir := t.TempDir()
	broker := start(t, dir)
	requireAll := func(topic string) {
		got := kcat(t, broker.data, nil, "-C", "-t", topic, "-o", "beginning", "-e", "-q", "-X", "check.crcs=true")
		require.True(t, bytes.Equal(lines, got), "%s: wrote %d bytes and read %d different ones", topic, len(lines), len(got))
	}
	for codec := range records.Zstd + 1 {
		topic := codec.String()
		kcat(t, broker.data, lines, "-P", "-t", topic, "-X", "compression.codec="+codec.String())
		requireStoredAs(t, dir, topic, codec)
		requireAll(topic)
	}

	broker.kill(t)
	broker = start(t, dir)
	for codec := range records.Zstd + 1 {
		requireAll(codec.String())
	}
}

func TestKcatMetadataAndOffsetQueries(t *testing.T) {
	broker := start(t, t.TempDir())
	kcat(t, broker.data, []byte("a\nb\n"), "-P", "-t", "small")
	assert.Contains(t, string(kcat(t, broker.control, nil, "-L")), "broker 1 at "+broker.control)
	assert.Equal(t, "small [0] offset 0\n", string(kcat(t, broker.data, nil, "-Q", "-t", "small:0:1")))
	assert.Equal(t, "b\n", string(kcat(t, broker.data, nil, "-C", "-t", "small", "-o", "-1", "-e", "-q")))
}

func TestKcatGroupResumesWhereItLeftOff(t *testing.T) {
	broker := start(t, t.TempDir(), quickGroups...)
	for _, line := range []string{"a\n", "b\n"} {
		kcat(t, broker.data, []byte(line), "-P", "-t", "small")
		assert.Equal(t, line, string(kcat(t, broker.data, nil, "-X", "auto.offset.reset=earliest", "-e", "-q", "-G", "group", "small")))
	}
}
