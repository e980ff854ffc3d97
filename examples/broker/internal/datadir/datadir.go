// Package datadir owns a broker's data directory:
//
//	sluice.json           format version, cluster id and node id
//	.kafka_cleanshutdown  present only after a clean stop
//	topics/<topic>.json   a topic's id, partition count and settings
//	<topic>-<partition>/  a partition's segments, from its first append on
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/examples/broker/internal/durable"
	"github.com/sluice/sluice/examples/broker/internal/topic"
)

const (
	cleanShutdownName = ".kafka_cleanshutdown"

	// parallelLogs is how many logs are recovered or flushed at once.
	parallelLogs = 16
)

// A Dir is an open data directory. It is safe for concurrent use.
type Dir struct {
	path     string
	lock     *os.File
	identity identity
	defaults topic.Defaults
	logger   *slog.Logger

	createMu   sync.Mutex // held across IO; taken before mu
	partitions int32      // in all topics
	closed     bool

	mu     sync.RWMutex // never held across IO
	byName map[string]*Topic
	byID   map[topic.ID]*Topic
}

// Open locks the directory at path, creating it if need be, and recovers its
// logs. A directory that is in use, belongs to another node or has a newer
// format is refused and left untouched.
func Open(path string, nodeID int32, defaults topic.Defaults, logger *slog.Logger) (*Dir, error) {
	d := &Dir{path: path, defaults: defaults, logger: logger, byName: map[string]*Topic{}, byID: map[topic.ID]*Topic{}}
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
	if err := os.MkdirAll(path, 0o755); err != nil {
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

func (d *Dir) load(nodeID int32) (err error) {
	if d.identity, err = loadIdentity(d.path, nodeID); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(d.path, topicsName), 0o755); err != nil {
		return err
	}
	err = os.Remove(filepath.Join(d.path, cleanShutdownName))
	clean := err == nil
	if !clean && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := durable.Sync(d.path); err != nil {
		return err
	}
	if err := d.loadTopics(clean); err != nil {
		return err
	}
	d.logger.Info("opened the data directory", "path", d.path, "cluster_id", d.ClusterID(),
		"topics", len(d.byName), "partitions", d.partitions, "clean_shutdown", clean)
	return nil
}

// ClusterID was chosen at random when the directory was first used.
func (d *Dir) ClusterID() string { return d.identity.ClusterID }

// TopicDefaults returns the settings of topics that do not override them.
func (d *Dir) TopicDefaults() topic.Defaults { return d.defaults }

// Close flushes every log, marks the shutdown as clean if that worked, and
// unlocks the directory.
func (d *Dir) Close() error {
	d.createMu.Lock()
	defer d.createMu.Unlock()
	if d.closed {
		return nil
	}
	d.closed = true
	defer d.lock.Close()
	var group errgroup.Group
	group.SetLimit(parallelLogs)
	for _, t := range d.Topics() {
		for _, log := range t.logs {
			group.Go(log.Close)
		}
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("flushing logs: %w", err)
	}
	return durable.WriteFile(filepath.Join(d.path, cleanShutdownName), nil)
}
