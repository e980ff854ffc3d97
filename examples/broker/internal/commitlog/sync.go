package commitlog

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluice/sluice/examples/broker/internal/durable"
)

// errSync is final, since a second fsync can succeed for data that the first one lost.
var errSync = errors.New("a sync failed")

// fsync is replaced by tests that need a slow or failing disk.
var fsync = func(file *os.File) error { return durable.Device.Sync(file) }

func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := fsync(file); err != nil {
		return fmt.Errorf("%w: %w", errSync, err)
	}
	return nil
}

// Synced returns an offset below which every record is known to be on the disk.
func (l *Log) Synced() int64 { return l.synced.Load() }

// Sync puts all that has been appended so far on the disk. Appends carry on
// meanwhile. After a failed fsync the log takes no more writes until it is opened again.
func (l *Log) Sync() error {
	l.config.Files.syncs.acquire()
	defer l.config.Files.syncs.release()
	l.changeMu.Lock()
	defer l.changeMu.Unlock()
	behind, end := l.unsynced()
	if err := l.refused(); err != nil {
		return err
	}
	for _, s := range behind {
		if err := syncFile(s.path(logSuffix)); errors.Is(err, errSync) {
			return l.refuse(err)
		} else if err != nil {
			return err
		}
	}
	if len(behind) > 0 {
		// The sealer's fsync may have been the one to hear of a lost write.
		if err := cmp.Or(l.link(behind[0]), l.refused()); err != nil {
			return err
		}
	}
	l.synced.Store(end)
	return nil
}

// unsynced returns the newest segment first.
func (l *Log) unsynced() (behind []*segment, end int64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, s := range slices.Backward(l.segments) {
		if s.contents.end <= l.synced.Load() {
			break
		}
		if s.contents.size > 0 {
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
