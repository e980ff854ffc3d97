package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/protocol/records"
)

// asBroker turns the test binary into the broker, so that tests have a real
// process to signal, built with the same flags (such as -race) as they are.
const asBroker = "SLUICE_TEST_AS_BROKER"

func TestMain(m *testing.M) {
	if os.Getenv(asBroker) == "" {
		m.Run()
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1) // the test process has died
	}()
	main()
}

// patience bounds a test that would otherwise hang.
func patience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func brokerCommand(t *testing.T, dataDir string, flags ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(patience(t), self, append([]string{
		"--data-dir", dataDir, "--listen", "127.0.0.1:0", "--control-listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0",
	}, flags...)...)
	cmd.Env = append(os.Environ(), asBroker+"=1")
	_, err = cmd.StdinPipe()
	require.NoError(t, err)
	return cmd
}

type process struct {
	data, control, metrics string // bound addresses

	cmd     *exec.Cmd
	reloads chan string     // the line that ends each reload
	log     strings.Builder // complete once exited is closed
	exited  chan struct{}
	exitErr error
}

var listening = regexp.MustCompile(`msg=listening data=(\S+) control=(\S+) metrics=(\S+)`)

// start returns once the broker has logged its addresses.
func start(t *testing.T, dataDir string, flags ...string) *process {
	p, started := tryStart(t, dataDir, flags...)
	require.True(t, started, "the broker did not start")
	return p
}

func tryStart(t *testing.T, dataDir string, flags ...string) (_ *process, started bool) {
	return launch(t, brokerCommand(t, dataDir, flags...))
}

func launch(t *testing.T, cmd *exec.Cmd) (_ *process, started bool) {
	p := &process{cmd: cmd, exited: make(chan struct{}), reloads: make(chan string, 1)}
	stderr, err := p.cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, p.cmd.Start())
	addresses := make(chan []string, 1)
	go func() {
		defer close(p.exited)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			p.log.WriteString(lines.Text() + "\n")
			if match := listening.FindStringSubmatch(lines.Text()); match != nil {
				addresses <- match
			}
			if strings.Contains(lines.Text(), "msg=reloaded") || strings.Contains(lines.Text(), `msg="cannot reload`) {
				p.reloads <- lines.Text()
			}
		}
		p.exitErr = p.cmd.Wait()
	}()
	t.Cleanup(func() {
		<-p.exited // the command's context has ended, which kills it
		if t.Failed() {
			t.Log(p.log.String())
		}
		require.NotContains(t, p.log.String(), "DATA RACE")
	})
	select {
	case match := <-addresses:
		p.data, p.control, p.metrics = match[1], match[2], match[3]
	case <-p.exited:
		return p, false
	}
	return p, true
}

// stop sends a signal and returns how the process ended.
func (p *process) stop(t *testing.T, signal syscall.Signal) error {
	require.NoError(t, p.cmd.Process.Signal(signal))
	<-p.exited
	return p.exitErr
}

// reload sends SIGHUP and returns the broker's verdict.
func (p *process) reload(t *testing.T) (line string) {
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGHUP))
	select {
	case line = <-p.reloads:
	case <-p.exited:
		require.FailNow(t, "the broker ended on SIGHUP")
	}
	return line
}

func (p *process) kill(t *testing.T) {
	require.ErrorContains(t, p.stop(t, syscall.SIGKILL), "killed")
}

// freePorts finds a port that is free at each of the offsets, below the range that the system hands out.
func freePorts(t *testing.T, offsets ...int) int {
	for range 20 {
		base := 20_000 + rand.IntN(10_000)
		var taken error
		for _, offset := range offsets {
			listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", base+offset))
			if err == nil {
				err = listener.Close()
			}
			taken = errors.Join(taken, err)
		}
		if taken == nil {
			return base
		}
	}
	require.FailNow(t, "found no free ports")
	return 0
}

func connect(t *testing.T, addr string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(addr))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// recordCount is how many records a round trip writes with each codec.
func recordCount() int {
	if testing.Short() {
		return 20_000
	}
	return 1_000_000
}

// requireStoredAs checks the segment files, because a client that thinks the
// broker too old for a codec silently sends plain batches. Clients also do that
// with a batch too small to shrink, so a few records are let off.
func requireStoredAs(t *testing.T, dataDir, topic string, codec records.Codec) {
	paths, err := filepath.Glob(filepath.Join(dataDir, "logs", "*", topic+"-*", "*.log"))
	require.NoError(t, err)
	counts := map[records.Codec]int{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		for b := records.Batch(data); len(b) > 0; b = b[b.Size():] {
			counts[b.Codec()] += int(b.Count())
		}
	}
	require.Greater(t, counts[codec], recordCount()*99/100, "records by codec: %v", counts)
}
