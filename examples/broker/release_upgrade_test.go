//go:build upgrade

package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/testcert"
)

const (
	// firstRelease is the commit whose programs, flags, files and clusters must go on working. It is at feature level 1.
	firstRelease = "ff810aa"

	modulePath = "github.com/sluice/sluice"
	checkout   = "../.."
)

var releasedPrograms = []string{
	"./bench", "./examples/broker", "./examples/custom", "./examples/hello", "./examples/proxy",
}

// run requires a program to succeed, and returns all that it printed.
func run(t *testing.T, dir, program string, args ...string) string {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s %v: %s", program, args, output)
	return string(output)
}

// firstReleaseSource needs the repository's history, so a shallow clone will not do.
func firstReleaseSource(t *testing.T) (dir string) {
	dir = t.TempDir()
	archive := filepath.Join(t.TempDir(), "source.tar")
	run(t, checkout, "git", "archive", "--output", archive, firstRelease)
	run(t, dir, "tar", "-xf", archive)
	return dir
}

// build returns the directory of the binaries.
func build(t *testing.T, source string, programs ...string) (bin string) {
	bin = t.TempDir() + "/"
	run(t, source, "go", append([]string{"build", "-buildvcs=false", "-o", bin}, programs...)...)
	return bin
}

func firstReleaseBroker(t *testing.T) func(flags ...string) *exec.Cmd {
	bin := build(t, firstReleaseSource(t), "./examples/broker")
	return func(flags ...string) *exec.Cmd { return exec.Command(bin+"broker", flags...) }
}

// startBinary is start for another build of the broker.
func startBinary(t *testing.T, binary, dataDir string, flags ...string) *process {
	cmd := brokerCommand(t, dataDir, flags...)
	cmd.Path = binary
	p, started := launch(t, cmd)
	require.True(t, started, "the broker did not start")
	return p
}

// The programs become a stranger's module, which has its own copy of the internal packages and today's library.
func TestUpgradeFromTheFirstReleaseKeepsItsProgramsBuilding(t *testing.T) {
	source := firstReleaseSource(t)
	for _, library := range []string{"handlers", "planes", "protocol", "reactor", "requestchannel"} {
		require.NoError(t, os.RemoveAll(filepath.Join(source, library)))
	}
	own := regexp.MustCompile(regexp.QuoteMeta(modulePath) + `/(bench|examples|internal)`)
	require.NoError(t, filepath.WalkDir(source, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		code, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(path, own.ReplaceAll(code, []byte("example.com/stranger/$1")), 0o644)
	}))
	today, err := filepath.Abs(checkout)
	require.NoError(t, err)
	run(t, source, "go", "mod", "edit", "-module=example.com/stranger",
		"-require="+modulePath+"@v0.0.0", "-replace="+modulePath+"="+today)

	bin := build(t, source, append([]string{"-mod=mod"}, releasedPrograms...)...)
	roundTrip(t, startBinary(t, bin+"broker", t.TempDir()).data, "events")
}

func TestUpgradeFromTheFirstReleaseKeepsWhatOperatorsHave(t *testing.T) {
	source := firstReleaseSource(t)
	old, today := build(t, source, releasedPrograms...), build(t, checkout, releasedPrograms...)
	t.Run("flags", func(t *testing.T) { checkFlags(t, old, today) })
	t.Run("settings", func(t *testing.T) { checkSettings(t, source, old+"broker", today+"broker") })
	t.Run("policy", func(t *testing.T) { checkPolicy(t, source, today+"proxy") })
	t.Run("directory", func(t *testing.T) { checkKilledDirectory(t, old+"broker") })
}

var flagInHelp = regexp.MustCompile(`(?m)^ {2,6}(?:(-\w), )?(--?[a-z][\w-]*)`)

func checkFlags(t *testing.T, old, today string) {
	flagsOf := func(bin, command string) (flags []string) {
		words := strings.Fields(command + " --help")
		for _, match := range flagInHelp.FindAllStringSubmatch(run(t, bin, bin+words[0], words[1:]...), -1) {
			flags = append(flags, strings.Fields(match[1]+" "+match[2])...)
		}
		return flags
	}
	for _, command := range []string{
		"hello", "proxy", "broker", "broker balance",
		"bench run", "bench serve", "bench compare", "bench load", "bench conform",
	} {
		released := flagsOf(old, command)
		require.NotEmpty(t, released, command)
		assert.Subset(t, flagsOf(today, command), released, command)
	}
}

var sampleInManual = regexp.MustCompile("(?s)```properties\n(.*?)```")

// settingsSamples returns a release's settings files and those in its manual, which name files in its directory.
func settingsSamples(t *testing.T, source string) (files []string) {
	ca := testcert.NewCA(t)
	node := ca.Node(t, "node").Keystore
	for name, target := range map[string]string{
		"server.pem": node, "node.pem": node, "ca.pem": ca.CertFile, "users.properties": writeFile(t, "node=change-me"),
	} {
		require.NoError(t, os.Symlink(target, filepath.Join(source, name)))
	}
	pages, err := filepath.Glob(filepath.Join(source, "docs", "*.md"))
	require.NoError(t, err)
	for _, page := range pages {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, match := range sampleInManual.FindAllSubmatch(text, -1) {
			files = append(files, writeFile(t, string(match[1])))
		}
	}
	require.Len(t, files, 3)
	return append(files, "planes/settings/testdata/example.properties", "planes/settings/testdata/server.properties")
}

func checkSettings(t *testing.T, source, old, today string) {
	// inForce leaves out warnings, and the comments that list what is ignored.
	inForce := func(broker string, flags ...string) []string {
		lines := strings.Split(run(t, source, broker, append(flags, "--print-config")...), "\n")
		return slices.DeleteFunc(lines, func(line string) bool {
			return line == "" || strings.HasPrefix(line, "#") || strings.HasPrefix(line, "time=")
		})
	}
	// The first release printed unset settings in a way that it could not read back.
	every := slices.DeleteFunc(inForce(old), func(line string) bool { return strings.HasSuffix(line, "=") })
	require.Greater(t, len(every), 80)
	files := append(settingsSamples(t, source), writeFile(t, every...), writeFile(t, "broker.id=7", "log.dir=elsewhere"))
	for _, file := range files {
		// The defaults of these now follow the machine's cores.
		flags := []string{"--config", file, "--override", "num.io.threads=5", "--override", "num.network.threads=5"}
		now := inForce(today, flags...)
		for _, line := range inForce(old, flags...) {
			assert.True(t, slices.Contains(now, line), "with %s, the first release had %s", file, line)
		}
	}
}

// checkPolicy gives the proxy a release's sample policy, in which an anonymous client may use no topic.
func checkPolicy(t *testing.T, source, proxy string) {
	upstream := start(t, t.TempDir()).data
	createTopic(t, upstream, "orders.new")
	addr := fmt.Sprint("127.0.0.1:", freePorts(t, 0))
	cmd := exec.CommandContext(t.Context(), proxy, "--listen", addr, "--upstream", upstream,
		"--policy", filepath.Join(source, "examples", "proxy", "policy.yaml"))
	cmd.Stderr = t.Output()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // its context has killed it
	admin := kadm.NewClient(connect(t, addr))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		topics, err := admin.ListTopics(t.Context())
		require.NoError(c, err)
		assert.Empty(c, topics)
	}, time.Minute, 20*time.Millisecond)
}

// The fixture of format 1 is small, and was closed cleanly. This directory is neither.
func checkKilledDirectory(t *testing.T, released string) {
	dir := t.TempDir()
	old := startBinary(t, released, dir,
		append([]string{"--override", "log.segment.bytes=1048576", "--override", "num.partitions=1"}, quickGroups...)...)
	values := make([]string, 3000)
	for i := range values {
		values[i] = strings.Repeat(string(rune('a'+i%26)), 1000)
	}
	write(t, connect(t, old.data, kgo.AllowAutoTopicCreation(), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression())), "events", values...)
	consume(t, connect(t, old.data, inGroup("readers")...), 1234)
	old.kill(t)

	today := start(t, dir)
	reader := connect(t, today.data, kgo.ConsumeTopics("events"))
	require.True(t, slices.Equal(values, poll(t, reader, len(values))), "the records have changed")
	offsets, err := kadm.NewClient(reader).FetchOffsets(patience(t), "readers")
	require.NoError(t, err)
	assert.EqualValues(t, 1234, offsets["events"][0].At)
	require.NoError(t, today.stop(t, syscall.SIGTERM))
}
