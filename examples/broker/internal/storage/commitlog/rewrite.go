package commitlog

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
	"github.com/sluice/sluice/protocol/records"
)

const (
	compactingName = "compacting.tmp"
	chunkBytes     = 1 << 20
)

// each visits the batches from the one that holds offset up to *end, which visit may lower.
func (l *Log) each(ctx context.Context, offset int64, end *int64, visit func(b records.Batch, aborted bool) error) error {
	var chunk []byte
	for offset < *end {
		if err := ctx.Err(); err != nil {
			return err
		}
		s, err := l.Read(offset, chunkBytes, true)
		if err != nil {
			return err
		}
		if s.Length == 0 {
			return errOvertaken
		}
		chunk, err = s.Load(chunk) // which checks them, or a copy would get a good CRC
		if s.Release(); err != nil {
			return err
		}
		aborted, err := l.abortedIn(ctx, chunk, offset, *end)
		if err != nil {
			return err
		}
		position := s.Position
		for b := range records.Batches(chunk) {
			if b.BaseOffset() >= *end {
				return nil
			}
			if b.LastOffset() < offset {
				break
			}
			if err := visit(b, aborted.Holds(b)); err != nil {
				return err
			}
			offset, position = b.LastOffset()+1, position+b.Size()
		}
		if position == s.Position {
			return s.pinned.damagedAt(position)
		}
	}
	return nil
}

// rewrite replaces a group of segments with one that has the first's name and the last's end.
func (p *pass) rewrite(ctx context.Context, group []view) error {
	l, end := p.log, group[len(group)-1].end
	file, err := os.Create(filepath.Join(l.dir, compactingName))
	if err != nil {
		return errors.Join(err, l.refused())
	}
	defer os.Remove(file.Name()) // if it is not installed
	defer file.Close()
	merged, changed := l.newSegment(group[0].base), len(group) > 1
	w := bufio.NewWriterSize(durable.NewWriter(file), chunkBytes)
	err = l.each(ctx, max(merged.base, p.start), &end, func(b records.Batch, aborted bool) error {
		kept, err := p.filter(b, aborted, end)
		if err := p.pace(ctx, b.Size()+int64(len(kept))); err != nil {
			return err
		}
		if changed = changed || !bytes.Equal(kept, b); kept == nil {
			return err
		}
		if merged.contents.size+kept.Size() > math.MaxInt32 {
			return fmt.Errorf("%s would grow too large when compressed again", merged.path(logSuffix))
		}
		merged.contents.add(kept)
		_, err = w.Write(kept)
		return err
	})
	if err != nil || !changed {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	if merged.contents.newest.timestamp == records.NoTimestamp {
		if err := keepAge(file.Name(), group); err != nil {
			return err
		}
	}
	if err := fsync(file); err != nil {
		return err
	}
	return p.install(merged, group)
}

// keepAge dates a file that holds no timestamp as the segments that it replaces, since retention will go by that.
func keepAge(path string, group []view) error {
	var newest int64
	for _, v := range group {
		at, err := v.newestTime()
		if errors.Is(err, fs.ErrNotExist) {
			return errOvertaken
		} else if err != nil {
			return err
		}
		newest = max(newest, at)
	}
	return os.Chtimes(path, time.Time{}, time.UnixMilli(min(newest, time.Now().UnixMilli())))
}

// install commits with one rename. If the group's other segments are still there after a crash,
// Open knows them by their lying within the first.
func (p *pass) install(merged *segment, group []view) error {
	l, first, last := p.log, group[0].segment, group[len(group)-1].segment
	l.changeMu.Lock()
	defer l.changeMu.Unlock()
	if l.cuts != p.cuts || first.retired.Load() {
		return errors.Join(errOvertaken, l.refused())
	}
	if err := l.amendLocked(func(c *checkpoint) { c.GapsBelow = max(c.GapsBelow, p.views[len(p.views)-1].end) }); err != nil {
		return err
	}
	if err := first.removeFiles(sealSuffix); err != nil {
		return err
	}
	if err := first.pin(); err != nil { // so that its blocks are freed later, with no lock held
		return err
	}
	defer first.unpin()
	if err := l.swap(merged, group); err != nil {
		return err
	}
	if err := removeMerged(merged, last, group[1:]); err != nil {
		// If retention took the merged segment first, recovery would cut the log after a leftover.
		return l.refuse(fmt.Errorf("deleting compacted segments failed: %w", err))
	}
	if err := merged.writeSeal(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	merged.contents.dropIndexes()
	return nil
}

func (l *Log) swap(merged *segment, group []view) error {
	l.namesMu.Lock()
	defer l.namesMu.Unlock()
	if err := os.Rename(filepath.Join(l.dir, compactingName), merged.path(logSuffix)); err != nil {
		return err
	}
	for _, v := range group {
		v.segment.retire()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.segments, group[0].segment)
	l.segments = slices.Replace(l.segments, i, i+len(group), merged)
	return nil
}

func removeMerged(merged, last *segment, others []view) error {
	if err := durable.Sync(merged.dir); err != nil || len(others) == 0 {
		return err
	}
	if err := os.Rename(last.path(historySuffix), merged.path(historySuffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, v := range others {
		if _, err := v.segment.unlink(segmentSuffixes...); err != nil {
			return err
		}
	}
	return durable.Sync(merged.dir)
}
