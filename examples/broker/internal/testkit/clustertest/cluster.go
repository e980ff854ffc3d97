// Package clustertest runs a cluster of real broker processes on loopback, behind relays that a
// test can cut, and drives it with requests, a workload and faults.
package clustertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/seeded"
)

const (
	// patience bounds every wait. It is no speed target: those are in the benchmarks.
	patience = 60 * time.Second

	pollInterval = 20 * time.Millisecond
)

// Config describes a cluster. A node in both lists has both roles.
type Config struct {
	// Command returns a broker process, not yet started, that has the given flags.
	Command func(flags ...string) *exec.Cmd

	Voters, Brokers []int32
	// Spares have the controller's role and no --voters. They look for the quorum at the first voter's address.
	Spares []int32

	// Settings are name=value overrides for every node.
	Settings []string

	// FaultyDisks gives each node a disk that can fill, slow down, fail and lose power.
	// The processes must call faultydisk.Attach.
	FaultyDisks bool

	// Lighter, if set, divides the rate at which a workload produces.
	Lighter int
}

// Cluster is stopped when its test ends. Its methods fail the test, so call them on its goroutine.
type Cluster struct {
	Network *Network
	Nodes   []*Node // by rising id

	t         testing.TB
	config    Config
	artifacts string // a directory that go test -artifacts keeps
}

// Start returns once every node is ready.
func Start(t testing.TB, config Config) *Cluster {
	c := New(t, config)
	for _, n := range c.Nodes {
		n.Start()
	}
	c.AwaitReady()
	return c
}

// New gives each node its addresses and an empty directory, and starts none.
func New(t testing.TB, config Config) *Cluster {
	dir := t.TempDir()
	if config.FaultyDisks { // which make and rename many small files
		dir = seeded.QuickDir(t)
	}
	c := &Cluster{t: t, config: config, artifacts: t.ArtifactDir(), Network: newNetwork(t)}
	var voters []string
	for _, id := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(config.Voters, config.Spares, config.Brokers)))) {
		n := &Node{ID: id, Dir: fmt.Sprint(dir, "/", id), Command: config.Command, cluster: c}
		if config.FaultyDisks {
			n.mountDisk()
		}
		n.Advertised = c.Network.relay(t, id, Data, func() string { return n.Addr(Data) })
		n.MoveControl()
		if slices.Contains(config.Voters, id) {
			voters = append(voters, fmt.Sprint(id, "@", n.ControlAddr))
		}
		c.Nodes = append(c.Nodes, n)
	}
	for _, n := range c.Nodes {
		n.Flags = []string{
			"--node-id", fmt.Sprint(n.ID), "--data-dir", n.Dir,
			"--listen", "127.0.0.1:0", "--control-listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0",
		}
		var own, advertised []string
		if slices.Contains(config.Brokers, n.ID) {
			advertised = append(advertised, "PLAINTEXT://"+n.Advertised)
		} else {
			own = append(own, "process.roles=controller")
		}
		if slices.Contains(config.Spares, n.ID) {
			own = append(own, "controller.quorum.bootstrap.servers="+c.Node(config.Voters[0]).ControlAddr)
			advertised = append(advertised, "CONTROLLER://"+n.ControlAddr)
		} else {
			n.Flags = append(n.Flags, "--voters", strings.Join(voters, ","))
		}
		if advertised != nil {
			own = append(own, "advertised.listeners="+strings.Join(advertised, ","))
		}
		for _, setting := range append(own, config.Settings...) {
			n.Flags = append(n.Flags, "--override", setting)
		}
	}
	t.Cleanup(c.stop)
	return c
}

func (c *Cluster) stop() {
	Kill(c.Nodes...)
	for _, n := range c.Nodes {
		log := n.Log()
		if _, report, found := strings.Cut(log, "DATA RACE"); found {
			c.t.Errorf("node %d has a data race:%s", n.ID, report[:min(len(report), 4<<10)])
		} else if n.crashed.Load() {
			c.t.Errorf("node %d crashed", n.ID)
		}
		if c.t.Failed() {
			c.t.Logf("the end of node %d's log:\n%s", n.ID, log[max(0, len(log)-16<<10):])
		}
		whole := filepath.Join(c.artifacts, fmt.Sprint("node-", n.ID, ".log"))
		assert.NoError(c.t, os.WriteFile(whole, []byte(log), 0o644))
	}
}

// Node returns the node with an id.
func (c *Cluster) Node(id int32) *Node {
	i := slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.ID == id })
	require.GreaterOrEqual(c.t, i, 0, "there is no node %d", id)
	return c.Nodes[i]
}

// Bootstrap returns the brokers' advertised addresses.
func (c *Cluster) Bootstrap() (addrs []string) {
	for _, id := range c.config.Brokers {
		addrs = append(addrs, c.Node(id).Advertised)
	}
	return addrs
}

// AwaitReady waits for every node's /readyz.
func (c *Cluster) AwaitReady() {
	c.t.Helper()
	for _, n := range c.Nodes {
		n.AwaitReady()
	}
}

// Await polls until check returns nil, and fails the test with its last error if it never does.
func (c *Cluster) Await(check func() error) {
	c.t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		for _, n := range c.Nodes {
			require.False(c.t, n.crashed.Load(), "node %d ended by itself", n.ID)
		}
		if time.Now().After(deadline) {
			require.NoError(c.t, err, "still so after %v", patience)
		}
		time.Sleep(pollInterval)
	}
}

// Upsets counts what the nodes have logged of controller elections and of brokers being fenced.
type Upsets struct{ Elections, Fencings int }

// Upsets returns the counts so far.
func (c *Cluster) Upsets() (u Upsets) {
	for _, n := range c.Nodes {
		log := n.Log()
		u.Elections += strings.Count(log, `msg="became the controller"`)
		u.Fencings += strings.Count(log, `msg="fenced brokers"`)
	}
	return u
}
