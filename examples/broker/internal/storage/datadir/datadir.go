// Package datadir owns a node's data directory:
//
//	sluice.json                           format version, and the ids of the cluster, node and directory
//	.kafka_cleanshutdown                  present only after a clean stop
//	run.json                              the last process's broker epoch, and the boot that it ran in
//	voters.json                           the last list of voters that the node heard of
//	meta.properties                       the ids again, for Kafka's tools
//	metadata/                             the controller's Raft log and snapshots
//	logs/<topic id>/<topic>-<partition>/  a partition's segments, from its first append on
//	high-watermarks.json                  a recent high watermark for each partition
//	private/listeners.json                the listeners' stored settings, for use before the metadata arrives
//	aside/                                records that had to be cut
//	trash/                                deleted partitions, until their files are unlinked
//
// Format 2 adds run.json, voters.json, meta.properties, private/, a leader epoch beside each high watermark, and
// new commands in metadata/.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

const (
	cleanShutdownName = ".kafka_cleanshutdown"
	metadataName      = "metadata"
	logsName          = "logs"
	asideName         = "aside"
	trashName         = "trash"
)

// A Dir is an open data directory. It is safe for concurrent use.
type Dir struct {
	path     string
	lock     *os.File
	wasClean bool
	lastRun  LastRun

	writeMu  sync.Mutex               // held while writing a file at the top of the directory
	identity atomic.Pointer[identity] // every call between nodes reads it, and must not wait for the disk
}

// Open locks the directory at path, creating it if need be. A directory that is
// in use, belongs to another node or has another format is refused and left untouched.
func Open(path string, nodeID int32) (*Dir, error) {
	d := &Dir{path: path}
	var err error
	if d.lock, err = lockDirectory(path); err == nil {
		if err = d.load(nodeID); err == nil {
			return d, nil
		}
		d.lock.Close()
	}
	return nil, fmt.Errorf("data directory %s: %w", path, err)
}

// lockDirectory locks the directory itself, so that nothing is written before
// its format is known. The lock ends with the process, however that ends.
func lockDirectory(path string) (*os.File, error) {
	if err := durable.MkdirAll(path); err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		dir.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errors.New("in use by another broker")
		}
		return nil, fmt.Errorf("cannot lock: %w", err)
	}
	return dir, nil
}

func (d *Dir) load(nodeID int32) error {
	id, err := loadIdentity(d.path, nodeID)
	if err != nil {
		return err
	}
	d.identity.Store(&id)
	for _, name := range []string{metadataName, logsName, trashName} {
		if err := durable.Device.MkdirAll(filepath.Join(d.path, name)); err != nil {
			return err
		}
	}
	err = os.Remove(filepath.Join(d.path, cleanShutdownName))
	if d.wasClean = err == nil; !d.wasClean && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := d.loadLastRun(); err != nil {
		return err
	}
	return durable.Sync(d.path)
}

// MetadataPath is the directory for the controller's files.
func (d *Dir) MetadataPath() string { return filepath.Join(d.path, metadataName) }

// WasClean reports whether the last process to use the directory called MarkClean.
func (d *Dir) WasClean() bool { return d.wasClean }

// MarkClean records that every log has been flushed and closed.
func (d *Dir) MarkClean() error {
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	return durable.WriteFile(filepath.Join(d.path, cleanShutdownName), nil)
}

// Close unlocks the directory. A second call does nothing.
func (d *Dir) Close() error {
	if err := d.lock.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}
