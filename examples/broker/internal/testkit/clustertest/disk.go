package clustertest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/examples/broker/internal/testkit/faultydisk"
)

// DropAll is the seed for [LosePower] with which nothing survives that was not synced.
const DropAll = faultydisk.DropAll

// selfSynced is what bbolt writes and syncs by itself.
var selfSynced = []string{"raft.db"}

func (n *Node) mountDisk() {
	disk, err := faultydisk.New(n.Dir)
	require.NoError(n.cluster.t, err)
	n.disk, n.Dir = disk, filepath.Join(disk.Volume(), "data")
}

func (n *Node) faultyDisk() *faultydisk.Disk {
	require.NotNil(n.cluster.t, n.disk, "this fault needs Config.FaultyDisks")
	return n.disk
}

// LosePower kills any of the nodes that are running, at the same moment. What they had not synced
// is dropped, torn or kept, by the seed, and each machine gets a new boot id.
func LosePower(seed uint64, nodes ...*Node) {
	Kill(nodes...)
	for _, n := range nodes {
		require.NoError(n.cluster.t, n.faultyDisk().LosePower(seed*uint64(2*n.ID+1), selfSynced...))
	}
}

// FillDisk leaves the node no room but what it frees. Like the other conditions of a disk, it
// replaces the last, and holds through restarts.
func (n *Node) FillDisk() (heal func()) {
	return n.setDisk(faultydisk.Conditions{Capacity: max(n.faultyDisk().Used(), 1)})
}

// SlowSyncs makes each sync take this long, or until it is healed.
func (n *Node) SlowSyncs(delay time.Duration) (heal func()) {
	return n.setDisk(faultydisk.Conditions{SyncDelay: delay})
}

// FailSyncs makes each sync fail with EIO.
func (n *Node) FailSyncs() (heal func()) { return n.setDisk(faultydisk.Conditions{SyncsFail: true}) }

func (n *Node) setDisk(c faultydisk.Conditions) (heal func()) {
	require.NoError(n.cluster.t, n.faultyDisk().Set(c))
	return func() { require.NoError(n.cluster.t, n.disk.Set(faultydisk.Conditions{})) }
}

// Segments returns the paths of a partition's .log files, oldest first.
func (n *Node) Segments(topic string, partition int32) []string {
	paths, err := filepath.Glob(filepath.Join(n.Dir, "logs", "*", fmt.Sprint(topic, "-", partition), "*.log"))
	require.NoError(n.cluster.t, err)
	return paths
}

// FlipBit changes one bit of a file, counting from its start. The node must be down.
func (n *Node) FlipBit(path string, bit int64) { n.flipBits(map[string]int64{path: bit}) }

func (n *Node) flipBits(bits map[string]int64) {
	n.tamper(func() error {
		for path, bit := range bits {
			data, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			data[bit/8] ^= 1 << (bit % 8)
			if err := os.WriteFile(path, data, 0o644); err != nil {
				return err
			}
		}
		return nil
	})
}

// EmptyDir is a new disk. The node must be down.
func (n *Node) EmptyDir() {
	n.tamper(func() error { return errors.Join(os.RemoveAll(n.Dir), os.Mkdir(n.Dir, 0o755)) })
}

// Backup copies the node's directory, or a subdirectory such as "metadata". Restore puts the copy
// in its place, and may be called again. The node must be down for both.
func (n *Node) Backup(subdirectory ...string) (restore func()) {
	n.requireDown()
	dir, backup := filepath.Join(n.Dir, filepath.Join(subdirectory...)), n.cluster.t.TempDir()
	require.NoError(n.cluster.t, os.CopyFS(backup, os.DirFS(dir)))
	return func() {
		n.tamper(func() error { return errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(backup))) })
	}
}

// tamper makes a change to the node's files that no later loss of power undoes.
func (n *Node) tamper(change func() error) {
	n.requireDown()
	require.NoError(n.cluster.t, change())
	if n.disk != nil {
		require.NoError(n.cluster.t, n.disk.Flush())
	}
}

func (n *Node) requireDown() { require.False(n.cluster.t, n.running(), "node %d is running", n.ID) }

func (n *Node) running() bool {
	if n.process == nil {
		return false
	}
	select {
	case <-n.process.exited:
		return false
	default:
		return true
	}
}
