package commitlog

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

// fsync is replaced by tests that need a slow or failing disk.
var fsync = func(file *os.File) error { return durable.Device.Sync(file) }

func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := fsync(file); err != nil {
		return fmt.Errorf("%w: %w", durable.ErrSync, err)
	}
	return nil
}

// Synced returns an offset below which every record is known to be on the disk.
func (l *Log) Synced() int64 { return l.synced.Load() }

// Sync puts all that has been appended so far on the disk. Appends carry on
// meanwhile. After a failed fsync the log takes no more writes until it is opened again.
func (l *Log) Sync() error { return l.failed(l.sync()) }

func (l *Log) sync() error {
	l.config.Files.syncs.acquire()
	defer l.config.Files.syncs.release()
	l.changeMu.Lock()
	defer l.changeMu.Unlock()
	behind, end := l.unsynced()
	if err := l.refused(); err != nil {
		return err
	}
	err := l.syncSegments(behind)
	if errors.Is(err, durable.ErrSync) {
		return l.refuse(err)
	}
	// The sealer's fsync may have been the one to hear of a lost write.
	if err := cmp.Or(err, l.refused()); err != nil {
		return err
	}
	l.synced.Store(end)
	return nil
}

func (l *Log) syncSegments(newestFirst []*segment) error {
	if len(newestFirst) == 0 {
		return nil
	}
	for _, s := range newestFirst {
		if err := syncFile(s.path(logSuffix)); err != nil {
			return err
		}
		s.cut = false
	}
	return l.link(newestFirst[0])
}

// unsynced returns the newest segment first.
func (l *Log) unsynced() (behind []*segment, end int64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, s := range slices.Backward(l.segments) {
		if s.contents.end <= l.synced.Load() && !s.cut {
			break
		}
		if s.contents.size > 0 || s.cut {
			behind = append(behind, s)
		}
	}
	return behind, l.bounds().End
}

// link makes sure that a segment can be found after a power cut.
func (l *Log) link(newest *segment) error {
	if l.linked == newest {
		return nil
	}
	if l.linked == nil {
		if err := syncParents(l.dir); err != nil {
			return err
		}
	}
	if err := durable.Sync(l.dir); err != nil {
		return err
	}
	l.linked = newest
	return nil
}

// syncParents flushes the entries of a log's directory and of its parent, both of which the first append may have made.
func syncParents(dir string) error {
	parent := filepath.Dir(dir)
	return cmp.Or(durable.Sync(parent), durable.Sync(filepath.Dir(parent)))
}
