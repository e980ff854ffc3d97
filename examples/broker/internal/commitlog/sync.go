package commitlog

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/sluice/sluice/examples/broker/internal/durable"
)

// Synced returns an offset below which every record is known to be on the disk.
func (l *Log) Synced() int64 { return l.synced.Load() }

// Sync puts all that has been appended so far on the disk. Appends carry on
// meanwhile. A failed fsync is final, since a second can succeed for data that
// the first one lost: the log takes no more writes until it is opened again.
func (l *Log) Sync() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	behind, end, err := l.unsynced()
	if err != nil || len(behind) == 0 {
		return err
	}
	for _, s := range behind {
		if err := s.pin(); err != nil {
			return err
		}
		err := s.file.Sync()
		s.unpin()
		if err != nil {
			l.appendMu.Lock()
			defer l.appendMu.Unlock()
			l.refusal = fmt.Errorf("a sync failed: %w", err)
			return l.refusal
		}
	}
	if err := l.link(behind[len(behind)-1]); err != nil {
		return err
	}
	l.synced.Store(end)
	return nil
}

func (l *Log) unsynced() (behind []*segment, end int64, err error) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, s := range l.segments {
		if s.contents.size > 0 && s.contents.end > l.synced.Load() {
			behind = append(behind, s)
		}
	}
	return behind, l.bounds().End, cmp.Or(l.refusal, l.sealErr)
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
