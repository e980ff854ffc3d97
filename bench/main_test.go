package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/bench/internal/drive"
	"github.com/sluice/sluice/bench/internal/load"
	"github.com/sluice/sluice/bench/internal/report"
	"github.com/sluice/sluice/bench/internal/servers"
)

// runMain makes the test binary behave as bench. The runner's children inherit it.
const runMain = "BENCH_TEST_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(runMain) != "" {
		main()
		return
	}
	m.Run()
}

func bench(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self, args...)
	// The race detector would otherwise hold up each of the many exits by a second.
	cmd.Env = append(os.Environ(), runMain+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

func output(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return stdout
}

// listening starts a serve command and waits for its addresses.
func listening(t *testing.T, cmd *exec.Cmd) servers.Addrs {
	t.Helper()
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	var addrs servers.Addrs
	require.NoError(t, json.NewDecoder(stdout).Decode(&addrs))
	return addrs
}

func TestEveryTargetGetsAVerdict(t *testing.T) {
	var got report.Report
	stdout := output(t, bench(t, "--json", "--rounds=1", "--duration=10ms", "--idle-connections=10"))
	require.NoError(t, json.Unmarshal(stdout, &got))

	verdicts := map[string]int{}
	for _, w := range got.Workloads {
		verdicts[w.Name] = len(w.Verdicts)
		for _, s := range w.Series {
			require.Len(t, s.Rounds, 1)
			require.Positive(t, s.Summary[report.Memory].Median, "%s, %s", w.Name, s.Server)
			if w.Name != "idle" {
				require.Positive(t, s.Summary[report.Rate].Median, "%s, %s", w.Name, s.Server)
			}
		}
	}
	require.Equal(t, map[string]int{
		"single": 2, "few": 2, "paced": 1, "many": 2, "pipelined": 2, "metrics": 1, "tls": 1, "large-64k": 2, "control": 3, "idle": 1, "raw": 1,
	}, verdicts)
}

func TestCompareSavesItsRowsThoughOneFails(t *testing.T) {
	dir := t.TempDir()
	cmd := bench(t, "compare", "-r", "1", "-d", "5ms", "--crowd=20", "--out", dir,
		"-s", "sluice*,goroutine", "-w", "single,fetch,crowd,large-1m,parked,growth-size")
	cmd.Dir = dir // outside the repository, so the broker cannot be built
	text, err := cmd.CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(text), "FAILED: sluice: the brokers can be started only from within")
	require.Contains(t, string(text), "there were failures in fetch\n")

	saved, err := os.ReadFile(filepath.Join(dir, "results.json"))
	require.NoError(t, err)
	var got report.Report
	require.NoError(t, json.Unmarshal(saved, &got))
	require.Len(t, got.Workloads, 6)
	for _, w := range got.Workloads {
		if w.Name != "fetch" {
			require.FileExists(t, filepath.Join(dir, w.Name+".svg"))
			require.Positive(t, w.Series[len(w.Series)-1].Summary[report.Rate].Median, w.Name)
		}
	}
}

func TestScaleRowsOnSmallClusters(t *testing.T) {
	if os.Getenv("SLUICE_FULL") == "" || runtime.GOOS != "linux" {
		t.Skip("builds the broker and starts 13 nodes: set SLUICE_FULL=1, on Linux")
	}
	var got report.Report
	stdout := output(t, bench(t, "compare", "--json", "-r", "1", "-d", "10ms", "--partitions=200", "--data-dir", t.TempDir(),
		"-s", "sluice", "-w", "wide,idle-partitions,one-of-many,create-topics"))
	require.NoError(t, json.Unmarshal(stdout, &got))
	require.Len(t, got.Workloads, 4)
	for _, w := range got.Workloads {
		require.Len(t, w.Verdicts, 1, w.Name)
		require.Positive(t, w.Verdicts[0].Measured.Median, w.Name)
	}
}

func TestLoadWritesItsReports(t *testing.T) {
	server, err := servers.Start(servers.Config{Kind: servers.Sluice, NonBlocking: true, Listen: servers.Addrs{Data: "127.0.0.1:0"}})
	require.NoError(t, err)
	defer func() { require.NoError(t, server.Stop()) }()
	page := filepath.Join(t.TempDir(), "report.html")
	args := []string{"load", "--bootstrap-server", server.Addrs.Data, "--warm-up=0", "-d", "50ms", "-r", "400"}

	var got drive.Result
	require.NoError(t, json.Unmarshal(output(t, bench(t, append(args, "--json=-", "--html", page)...)), &got))
	require.EqualValues(t, 20, got.Steps[0].Requests+got.Steps[0].Unsent)
	require.FileExists(t, page)

	text, err := bench(t, append(args, "-w", "produce")...).CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(text), "the server does not offer Produce")
}

func TestOneRowWithProfiles(t *testing.T) {
	dir := t.TempDir()
	text := string(output(t, bench(t, "-w", "many", "-s", "sluice", "-r", "2", "-d", "10ms", "--cpu-profile", dir)))
	require.Contains(t, text, "many: ")
	require.NotContains(t, text, "single: ")
	require.NotContains(t, text, "gnet")

	for _, name := range []string{"many.sluice.1.pprof", "many.sluice.2.pprof"} {
		info, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		require.Positive(t, info.Size())
	}
}

func TestServeRunsUntilSignalled(t *testing.T) {
	for kind, signal := range map[servers.Kind]syscall.Signal{
		servers.Sluice: syscall.SIGTERM, servers.Gnet: syscall.SIGINT,
		servers.Goroutine: syscall.SIGTERM, servers.Kfake: syscall.SIGINT,
	} {
		t.Run(string(kind), func(t *testing.T) {
			// Its standard input is empty from the start.
			cmd := bench(t, "serve", "--server", string(kind), "--listen=127.0.0.1:0", "--work=20ms")
			probe, err := load.NewProbe(t.Context(), listening(t, cmd).Data, load.Heartbeat(0, kind.HeartbeatErrorCode()))
			require.NoError(t, err)
			defer probe.Close()
			latency, err := probe.Run(t.Context(), 0, 0)
			require.NoError(t, err)
			require.Greater(t, latency.P50, 2*time.Millisecond, "the work was skipped")

			require.NoError(t, cmd.Process.Signal(signal))
			require.NoError(t, cmd.Wait())
		})
	}
}

func TestSupervisedServerEndsWithItsInput(t *testing.T) {
	cmd := bench(t, "serve", "--server=sluice", "--listen=127.0.0.1:0", "--supervised")
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	listening(t, cmd)
	require.NoError(t, stdin.Close())
	require.NoError(t, cmd.Wait())
}

func TestBadFlags(t *testing.T) {
	const serve = "serve --listen=127.0.0.1:0 "
	for args, want := range map[string]string{
		serve + "--server=kafka":               "--server must be one of",
		serve + "--server=gnet --no-yield":     "--no-yield needs --server sluice",
		serve + "--server=gnet --tls":          "--tls needs",
		serve + "--server=gnet --metrics":      "--metrics needs",
		serve + "--server=sluice --threads=2":  "--threads is for the peers",
		serve + "--server=gnet --work=-1ms":    "--work cannot be negative",
		serve + "--server=gnet --non-blocking": "--non-blocking needs",
		"compare --crowd=1":                    "--crowd must be",
		"compare --partitions=199":             "--partitions must be",
		"serve --server=gnet":                  "missing flags: --listen",
		"serve --server=gnet --listen=9092":    "--listen must be HOST:PORT",
		"--workload=large":                     `unknown workload "large": choose from single, few`,
		"--workload=raw --server=kfake":        "none of the chosen servers",
		"--rounds=0":                           "above zero",
	} {
		out, err := bench(t, strings.Fields(args)...).CombinedOutput()
		require.Error(t, err, args)
		require.Contains(t, string(out), want)
	}
}

func TestTheKnownDifferencesAreListedWithoutAServer(t *testing.T) {
	listed := string(output(t, bench(t, "conform", "--list-differences")))
	require.Contains(t, listed, "Metadata\n  fields: ErrorCode\n  when:   the request creates the topic\n  Sluice waits")
}
