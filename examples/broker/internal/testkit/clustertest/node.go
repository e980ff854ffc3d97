package clustertest

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/testkit/faultydisk"
)

// Node is one member of a cluster, across any number of processes.
type Node struct {
	ID          int32
	Dir         string
	Advertised  string // the relay in front of its data listener
	ControlAddr string // likewise for its control listener

	// These are for the next Start.
	Command func(flags ...string) *exec.Cmd
	Flags   []string

	cluster *Cluster
	disk    *faultydisk.Disk // if the cluster has them
	process *process         // the latest
	bound   atomic.Pointer[addresses]
	moves   atomic.Int32 // of its control listener
	crashed atomic.Bool  // a process ended without being asked to

	logMu sync.Mutex
	log   strings.Builder
}

type addresses struct {
	planes  [2]string
	metrics string
}

type process struct {
	cmd    *exec.Cmd
	doomed atomic.Bool
	bound  chan struct{}
	exited chan struct{}
	err    error
}

var listening = regexp.MustCompile(`msg=listening data=(\S+) control=(\S+) metrics=(\S+)`)

// Start returns once the process has bound its listeners, which is before it is ready.
func (n *Node) Start() {
	t := n.cluster.t
	t.Helper()
	p := n.launch(false)
	select {
	case <-p.bound:
	case <-p.exited:
		require.FailNow(t, "the node did not start", "node %d: %v", n.ID, p.err)
	case <-time.After(patience):
		require.FailNow(t, "the node did not bind its listeners", "node %d", n.ID)
	}
}

// StartToFail requires a new process to end with an error, and returns what it logged.
func (n *Node) StartToFail() string {
	t, before := n.cluster.t, len(n.Log())
	t.Helper()
	p := n.launch(true)
	select {
	case <-p.exited:
		require.Error(t, p.err, "node %d", n.ID)
	case <-time.After(patience):
		require.FailNow(t, "the node did not end", "node %d", n.ID)
	}
	return n.Log()[before:]
}

func (n *Node) launch(doomed bool) *process {
	t := n.cluster.t
	p := &process{cmd: n.Command(n.Flags...), bound: make(chan struct{}), exited: make(chan struct{})}
	p.doomed.Store(doomed)
	if n.disk != nil {
		p.cmd.Env = append(p.cmd.Environ(), n.disk.Env())
	}
	stderr, err := p.cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, p.cmd.Start())
	n.process = p
	go n.watch(p, stderr)
	return p
}

func (n *Node) watch(p *process, stderr io.Reader) {
	defer close(p.exited)
	for lines := bufio.NewReader(stderr); ; {
		line, err := lines.ReadString('\n')
		n.logMu.Lock()
		n.log.WriteString(line)
		n.logMu.Unlock()
		if match := listening.FindStringSubmatch(line); match != nil {
			n.bound.Store(&addresses{planes: [2]string{Data: match[1], Control: match[2]}, metrics: match[3]})
			close(p.bound)
		}
		if err != nil {
			break
		}
	}
	n.bound.Store(nil)
	if p.err = p.cmd.Wait(); !p.doomed.Load() {
		n.crashed.Store(true)
	}
}

// Addr is where a listener is bound, past its relay. It is empty while the node is down.
func (n *Node) Addr(plane Plane) string {
	if bound := n.bound.Load(); bound != nil {
		return bound.planes[plane]
	}
	return ""
}

// Log returns what all the node's processes have logged.
func (n *Node) Log() string {
	n.logMu.Lock()
	defer n.logMu.Unlock()
	return n.log.String()
}

// Signal sends a signal that the process is meant to survive, such as SIGSTOP.
func (n *Node) Signal(signal syscall.Signal) {
	require.NoError(n.cluster.t, n.process.cmd.Process.Signal(signal), "node %d", n.ID)
}

// Kill ends the nodes' processes at the same moment, with SIGKILL.
func Kill(nodes ...*Node) {
	for _, n := range nodes {
		n.end(syscall.SIGKILL)
	}
	for _, n := range nodes {
		if n.process != nil {
			<-n.process.exited
		}
	}
}

// Stop sends SIGTERM and requires a clean exit.
func (n *Node) Stop() { Stop(n) }

// Stop sends SIGTERM to the nodes at the same moment, and requires clean exits.
func Stop(nodes ...*Node) {
	for _, n := range nodes {
		n.end(syscall.SIGTERM)
	}
	for _, n := range nodes {
		n.awaitCleanExit()
	}
}

func (n *Node) awaitCleanExit() {
	select {
	case <-n.process.exited:
		require.NoError(n.cluster.t, n.process.err, "node %d", n.ID)
	case <-time.After(patience):
		require.FailNow(n.cluster.t, "the node did not stop", "node %d", n.ID)
	}
}

func (n *Node) end(signal syscall.Signal) {
	if p := n.process; p != nil {
		p.doomed.Store(true)
		if signal == syscall.SIGKILL {
			n.bound.Store(nil) // before another process can be given its ports
		}
		_ = p.cmd.Process.Signal(signal) // it may have ended already
	}
}

// AwaitReady waits for /readyz.
func (n *Node) AwaitReady() {
	n.cluster.t.Helper()
	n.cluster.Await(n.Ready)
}

// Ready asks /readyz.
func (n *Node) Ready() error {
	_, err := n.Get("/readyz")
	return err
}

// Metric returns the value of a series such as `sluice_parked_calls{plane="data"}`.
func (n *Node) Metric(series string) (float64, error) {
	page, err := n.Get("/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(page) {
		if value, found := strings.CutPrefix(line, series+" "); found {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("node %d has no series %s", n.ID, series)
}

// MetricsAddr is where the node serves HTTP. It is empty while the node is down.
func (n *Node) MetricsAddr() string {
	if bound := n.bound.Load(); bound != nil {
		return bound.metrics
	}
	return ""
}

// Get returns one of the node's pages. With any status but 200, the error has the text.
func (n *Node) Get(path string) (string, error) {
	addr := n.MetricsAddr()
	if addr == "" {
		return "", fmt.Errorf("node %d is down", n.ID)
	}
	client := http.Client{Timeout: requestTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get("http://" + addr + path)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("node %d answers %s with %s: %s", n.ID, path, resp.Status, body)
	}
	return string(body), err
}

// Stored returns a partition's segments, end to end.
func (n *Node) Stored(topic string, partition int32) (batches []byte) {
	for _, path := range n.Segments(topic, partition) {
		segment, err := os.ReadFile(path)
		if !os.IsNotExist(err) { // a running node may have just removed it
			require.NoError(n.cluster.t, err)
		}
		batches = append(batches, segment...)
	}
	return batches
}
