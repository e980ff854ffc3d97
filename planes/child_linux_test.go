package planes_test

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"runtime"
	"runtime/metrics"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/procs"
)

// Limits on a whole process need a server in a process of its own: this binary, with childVariable set.
const childVariable = "SLUICE_TEST_CHILD"

type childSettings struct {
	BudgetBytes, ReplyBytes int
	Descriptors             uint64
	Deadlines               time.Duration // for stalled frames, writes and handshakes
	Keystore                string        // for a listener named "tls"
}

type childStats struct {
	planes.PlaneStats
	Goroutines, LiveHeapBytes int
}

func TestMain(m *testing.M) {
	if settings := os.Getenv(childVariable); settings == "" {
		m.Run()
	} else if err := runChild(settings); err != nil {
		log.Fatal(err)
	}
}

// runChild serves until its standard input ends, as it does even if the parent is killed.
func runChild(encodedSettings string) error {
	var settings childSettings
	if err := json.Unmarshal([]byte(encodedSettings), &settings); err != nil {
		return err
	}
	if _, err := procs.Set(); err != nil {
		return err
	}
	var srv *planes.Server
	cfg := bothPlanes(
		parkMetadata(),
		raw(testKey, replyWithZeros(settings.ReplyBytes)),
		raw(blockKey, func(context.Context, *handlers.Call) error { select {} }),
		raw(otherKey, func(context.Context, *handlers.Call) error {
			time.Sleep(time.Millisecond) // a slow disk
			return nil
		}),
		raw(parkKey, func(_ context.Context, c *handlers.Call) error {
			c.Delay(never, replyNow)
			return nil
		}))
	cfg.Logger, cfg.Data.Limits.BudgetBytes = nil, settings.BudgetBytes
	cfg.Data.Limits.ReadTimeout, cfg.Data.Limits.WriteTimeout, cfg.Data.Limits.LoginTimeout = settings.Deadlines, settings.Deadlines, settings.Deadlines
	if settings.Keystore != "" {
		cert, err := tls.LoadX509KeyPair(settings.Keystore, settings.Keystore)
		if err != nil {
			return err
		}
		cfg.Data.Listeners = append(cfg.Data.Listeners, planes.Listener{Name: "tls", Addr: "127.0.0.1:0", TLS: &tls.Config{Certificates: []tls.Certificate{cert}}})
	}
	cfg.Control.Mux.Handle(raw(testKey, func(_ context.Context, c *handlers.Call) error {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		stats, err := json.Marshal(childStats{srv.Snapshot().Data, runtime.NumGoroutine(), int(live[0].Value.Uint64())})
		c.Append(stats)
		return err
	}))
	srv, err := planes.Listen(cfg)
	if err != nil {
		return err
	}
	if n := settings.Descriptors; n > 0 {
		if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: n, Max: n}); err != nil {
			return err
		}
	}
	inBackground(srv.Serve)
	fmt.Println(srv.Addr("data"), srv.Addr("control"), cmp.Or(srv.Addr("tls"), srv.Addr("data")))
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

type child struct {
	t                  *testing.T
	pid                int
	data, control, tls net.Addr
	monitor            *wire
	log                *logText
}

func startChild(t *testing.T, settings childSettings) *child {
	c := &child{t: t, log: new(logText)}
	encodedSettings, err := json.Marshal(settings)
	require.NoError(t, err)
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"="+string(encodedSettings), "GORACE=atexit_sleep_ms=0"), c.log
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = stdin.Close()
		if assert.NoError(t, cmd.Wait()); t.Failed() {
			t.Logf("the server's log:\n%s", c.log)
		}
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	addrs := strings.Fields(line)
	for i, addr := range []*net.Addr{&c.data, &c.control, &c.tls} {
		*addr, err = net.ResolveTCPAddr("tcp", addrs[i])
		require.NoError(t, err)
	}
	c.pid, c.monitor = cmd.Process.Pid, dial(t, c.control)
	c.monitor.expectServed()
	return c
}

func (c *child) stats() (stats childStats) {
	require.NoError(c.t, c.monitor.SetDeadline(time.Now().Add(patience)))
	c.monitor.send(request(testKey, 1, ""))
	require.NoError(c.t, json.Unmarshal(c.monitor.reply(1), &stats))
	return stats
}

// peakResidentBytes avoids getrusage, whose figure for a child starts at its parent's.
func (c *child) peakResidentBytes() int { return c.statusBytes("VmHWM:") }

func (c *child) descriptors() int {
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", c.pid))
	require.NoError(c.t, err)
	return len(open)
}

func (c *child) statusBytes(field string) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.pid))
	require.NoError(c.t, err)
	_, figure, _ := strings.Cut(string(status), field)
	var kib int
	_, err = fmt.Sscan(figure, &kib)
	require.NoError(c.t, err)
	return kib << 10
}
