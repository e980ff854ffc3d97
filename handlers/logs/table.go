package logs

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/handlers/journal"
	"github.com/sluice/sluice/protocol/records"
)

// minRewriteBytes keeps a small table from being rewritten often.
const minRewriteBytes = 1 << 20

// A table is a [journal.Journal] on one of the store's logs. It keeps each key's last record in
// memory. When those are under half of the log, it writes them again after a record with no key, and
// has all before that trimmed.
type table struct {
	log
	writer  *writer
	sweeper *sweeper
	watcher atomic.Pointer[func()]

	mu                  sync.Mutex
	end                 int64
	live                map[string]entry
	liveBytes, logBytes int
}

type entry struct {
	journal.Record
	offset int64
}

func (e entry) size() int { return len(e.Key) + len(e.Value) + 16 }

func loadTable(ctx context.Context, name string, s *sweeper) (*table, error) {
	t := &table{writer: s.writer, sweeper: s, live: map[string]entry{}}
	t.name = name
	t.changed = func() {
		if watcher := t.watcher.Load(); watcher != nil {
			(*watcher)()
		}
	}
	gapAt := int64(-1) // only a rewrite that follows can make up for a gap
	var rewrittenAt int64
	for chunk, err := range t.writer.scan(ctx, name, 0) {
		if err != nil {
			return nil, err
		}
		if chunk.Offset != t.end {
			gapAt = t.end
		}
		for b := range records.Batches(chunk.Data) {
			for r, err := range b.Records() {
				switch {
				case err != nil:
					return nil, fmt.Errorf("%w: %w", errMissing(name, b.BaseOffset()), err)
				case r.Key != nil:
					t.apply(entry{journal.Record{Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}, r.Offset})
				case gapAt >= 0:
					clear(t.live)
					gapAt, t.liveBytes = -1, 0
				default:
					rewrittenAt = r.Offset
				}
			}
			t.end = b.LastOffset() + 1
			t.logBytes += len(b) + chunkOverhead
		}
		if t.end != chunk.End {
			return nil, errMissing(name, t.end)
		}
	}
	if gapAt >= 0 {
		return nil, errMissing(name, gapAt)
	}
	t.durable.Store(t.end)
	// A rewrite that was cut short has put older records after newer ones, and a journal's order matters.
	left := slices.DeleteFunc(t.inOrder(), func(e entry) bool { return e.offset >= rewrittenAt })
	return t, t.writeAgain(nil, left)
}

func (t *table) apply(e entry) {
	if old, exists := t.live[string(e.Key)]; exists {
		t.liveBytes -= old.size()
	}
	if e.Value == nil {
		delete(t.live, string(e.Key))
		return
	}
	t.live[string(e.Key)] = e
	t.liveBytes += e.size()
}

// inOrder returns the live records as they were written. It needs mu.
func (t *table) inOrder() []entry {
	return slices.SortedFunc(maps.Values(t.live), func(a, b entry) int { return cmp.Compare(a.offset, b.offset) })
}

// Open implements [journal.Journal].
func (t *table) Open(_ context.Context, replay func(journal.Record) error, changed func()) (journal.Receipt, error) {
	t.watcher.Store(&changed)
	t.mu.Lock()
	entries, end := t.inOrder(), t.end
	t.mu.Unlock()
	for _, e := range entries {
		if err := replay(e.Record); err != nil {
			return nil, err
		}
	}
	return t.receipt(end), nil
}

// Append implements [journal.Journal].
func (t *table) Append(all []journal.Record) (journal.Receipt, error) {
	if t.writer.life.Err() != nil {
		return nil, journal.ErrFenced
	}
	if err := t.writer.admit(); err != nil {
		return nil, err
	}
	return t.put(all)
}

// put is Append whatever the writer's backlog.
func (t *table) put(all []journal.Record) (journal.Receipt, error) {
	defer t.writer.kick()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.logBytes <= max(2*t.liveBytes, minRewriteBytes) {
		return t.write(all)
	}
	if err := t.rewrite(); err != nil {
		return nil, err
	}
	return t.write(all)
}

func (t *table) rewrite() error {
	start, before := t.end, t.logBytes
	if err := t.writeAgain([]journal.Record{{}}, t.inOrder()); err != nil {
		return err
	}
	t.logBytes -= before
	t.sweeper.free(t.name, start)
	return nil
}

// writeAgain writes the pending records and then the entries, in batches that fit in a chunk.
func (t *table) writeAgain(pending []journal.Record, entries []entry) error {
	var size int
	for _, e := range entries {
		if size+e.size() > maxChunkBytes/2 {
			if _, err := t.write(pending); err != nil {
				return err
			}
			pending, size = nil, 0
		}
		pending = append(pending, e.Record)
		size += e.size()
	}
	_, err := t.write(pending)
	return err
}

// write adds the records as one batch, so that all land or none.
func (t *table) write(all []journal.Record) (journal.Receipt, error) {
	if len(all) == 0 {
		return t.receipt(t.end), nil
	}
	now := time.Now().UnixMilli()
	plain := make([]records.Record, len(all))
	for i, r := range all {
		plain[i] = records.Record{Timestamp: now, Key: r.Key, Value: r.Value}
	}
	b, err := records.Build(records.None, plain...)
	if err != nil || len(b) > maxAppendBytes {
		return nil, journal.ErrTooLarge
	}
	b.Assign(t.end, 0)
	t.writer.add(&t.log, b)
	for _, r := range all {
		if r.Key != nil {
			t.apply(entry{r, t.end})
		}
		t.end++
	}
	t.logBytes += len(b) + chunkOverhead
	return t.receipt(t.end), nil
}

func (t *table) receipt(end int64) journal.Receipt {
	return func() (bool, error) {
		if t.durable.Load() >= end {
			return true, nil
		}
		if t.writer.life.Err() != nil {
			return false, journal.ErrFenced
		}
		return false, nil
	}
}

// settled reports whether all of the table is stored.
func (t *table) settled() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.durable.Load() == t.end
}

// settle waits until that is so.
func (t *table) settle(ctx context.Context) error {
	if t.writer.life.Err() != nil || !t.settled() && t.writer.sync(ctx) != nil {
		return errSlowStore
	}
	return nil
}
