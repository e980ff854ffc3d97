package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

const checkpointName = "checkpoint.json"

// A checkpoint holds what a log's batches cannot tell. Most logs never need one.
type checkpoint struct {
	Start      int64       `json:"start"`      // records below it have been deleted, though their segment may remain
	GapsBelow  int64       `json:"gaps_below"` // up to here, missing offsets are compaction's doing and not damage
	Compacted  int64       `json:"compacted"`  // below it, no two records have one key
	Tombstones []tombstone `json:"tombstones"` // rising in both fields
}

// A tombstone entry says since when the tombstones below an offset have been the only records of their keys.
type tombstone struct {
	Below int64 `json:"below"`
	Since int64 `json:"since"` // Unix milliseconds
}

// limitTo forgets about offsets past end, which other records may come to have.
func (c *checkpoint) limitTo(end int64) {
	c.Start, c.GapsBelow, c.Compacted = min(c.Start, end), min(c.GapsBelow, end), min(c.Compacted, end)
	if i := slices.IndexFunc(c.Tombstones, func(t tombstone) bool { return t.Below >= end }); i >= 0 {
		c.Tombstones = c.Tombstones[:i+1]
		c.Tombstones[i].Below = end
	}
}

func readCheckpoint(dir string) (checkpoint, error) {
	c, err := durable.ReadJSON[checkpoint](filepath.Join(dir, checkpointName))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return c, nil
	case errors.Is(err, durable.ErrDamaged):
		return c, fmt.Errorf("%w; without it the log can be opened, but records that DeleteRecords hid may return", err)
	}
	return c, err
}

// amend changes the checkpoint, on the disk first.
func (l *Log) amend(change func(*checkpoint)) error {
	l.changeMu.Lock()
	defer l.changeMu.Unlock()
	return l.amendLocked(change)
}

func (l *Log) amendLocked(change func(*checkpoint)) error {
	next := l.checkpoint
	next.Tombstones = slices.Clone(next.Tombstones)
	change(&next)
	if err := l.refused(); err != nil || reflect.DeepEqual(next, l.checkpoint) {
		return err
	}
	if err := durable.Device.MkdirAll(l.dir); err != nil {
		return err
	}
	if reflect.ValueOf(l.checkpoint).IsZero() { // the directory may be new
		if err := syncParents(l.dir); err != nil {
			return err
		}
	}
	if err := durable.WriteFile(filepath.Join(l.dir, checkpointName), durable.Encode(next)); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.checkpoint = next
	return nil
}

// Committed returns an offset below which the log itself shows that records were committed, since
// only those are ever deleted or compacted.
func (l *Log) Committed() int64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	bounds := l.bounds()
	return min(max(bounds.Start, l.checkpoint.GapsBelow), bounds.End)
}
