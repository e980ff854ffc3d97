// Package commitlog stores one partition's record batches in Kafka's segment
// files: .log, .index and .timeindex. A .history file beside them saves
// reading the log again to learn its leader epochs and producers.
//
// An append is one write to the operating system, so it survives the death of
// the process. It reaches the disk itself at Sync, or when its segment is
// sealed: after a roll, or at Close.
package commitlog

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/batch"
	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// ErrClosed is returned by Append after Close.
var ErrClosed = errors.New("the log is closed")

// Config says when a log starts a new segment.
type Config struct {
	SegmentBytes  int32 // segment.bytes
	SegmentMillis int64 // segment.ms
	Logger        *slog.Logger
}

// A Log is safe for concurrent use. Appends take turns, and readers never wait
// for an append's IO.
type Log struct {
	dir    string
	config Config

	segmentBytes, segmentMillis atomic.Int64
	written                     atomic.Int64

	syncMu sync.Mutex   // held across Sync; taken before appendMu
	synced atomic.Int64 // the records below this offset are on the disk
	linked *segment     // the newest whose directory entry is on the disk; guarded by syncMu

	appendMu sync.Mutex // held across writes; taken before mu
	writing  bool       // the appender has pinned the last segment
	refusal  error      // why no more appends are taken

	mu       sync.RWMutex // never held across IO
	segments []*segment   // in offset order, never empty; the last is active
	unsealed []*segment   // rolled and waiting for the sealer, which is running if there are any
	sealErr  error
	history  history // changed under both appendMu and mu

	sealer sync.WaitGroup
}

// Bounds are the offsets that a log holds: from Start up to, not including, End.
type Bounds struct{ Start, End int64 }

// Bounds returns the offsets that the log holds now.
func (l *Log) Bounds() Bounds {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.bounds()
}

func (l *Log) bounds() Bounds { return Bounds{Start: l.segments[0].base, End: l.active().contents.end} }

// Size returns the bytes in the log's segments, without their indexes.
func (l *Log) Size() (bytes int64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, s := range l.segments {
		bytes += s.contents.size
	}
	return bytes
}

// Written returns the bytes that have been appended or replicated since Open.
func (l *Log) Written() int64 { return l.written.Load() }

// active needs either mu or appendMu.
func (l *Log) active() *segment { return l.segments[len(l.segments)-1] }

// SetLimits changes when the log starts a new segment. It does not wait for an append.
func (l *Log) SetLimits(segmentBytes int32, segmentMillis int64) {
	l.segmentBytes.Store(int64(segmentBytes))
	l.segmentMillis.Store(segmentMillis)
}

// Append stamps a validated batch with the next offsets and leaderEpoch, writes
// it and returns its base offset. After an error the log holds what it held before.
//
// A batch that an idempotent producer has sent before is not written again: it
// is stamped with the offsets of the original.
func (l *Log) Append(b batch.Batch, leaderEpoch int32) (int64, error) {
	if limit := l.segmentBytes.Load(); int64(len(b)) > limit {
		return 0, reject.With(kerr.RecordListTooLarge, "the batch has %d bytes and segment.bytes is %d", len(b), limit)
	}
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if l.refusal != nil {
		return 0, l.refusal
	}
	original, repeated, err := l.history.Producers.check(b)
	if err != nil {
		return 0, err
	}
	if repeated {
		b.Assign(original, leaderEpoch)
		return original, nil
	}
	b.Assign(l.active().contents.end, leaderEpoch)
	if err := l.write(b); err != nil {
		return 0, err
	}
	return b.BaseOffset(), nil
}

// Replicate writes a batch from the leader's log, unchanged.
func (l *Log) Replicate(b batch.Batch) error {
	if !b.Intact() {
		return errors.New("a replicated batch does not match its CRC")
	}
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if l.refusal != nil {
		return l.refusal
	}
	if end, epoch := l.active().contents.end, l.history.Epochs.last(); b.BaseOffset() != end || b.LeaderEpoch() < epoch {
		return fmt.Errorf("a batch at offset %d of epoch %d cannot follow a log that ends at %d in epoch %d", b.BaseOffset(), b.LeaderEpoch(), end, epoch)
	}
	return l.write(b)
}

func (l *Log) write(b batch.Batch) error {
	if l.mustRoll(b) {
		l.roll()
	}
	s := l.active()
	if !l.writing {
		if err := s.create(); err != nil {
			return err
		}
		l.writing = true
	}
	if _, err := s.file.WriteAt(b, s.contents.size); err != nil {
		if undoErr := s.file.Truncate(s.contents.size); undoErr != nil {
			// Recovery would stop at the leftover bytes and drop any later segment.
			l.refusal = fmt.Errorf("a partial write could not be removed: %w", undoErr)
		}
		return err
	}
	l.mu.Lock()
	s.contents.add(b)
	l.history.add(b)
	l.mu.Unlock()
	s.dirty = true
	l.written.Add(b.Size())
	return nil
}

// mustRoll has no rule for a full index: at one entry per indexInterval, the
// largest segment stays under Kafka's 10 MiB.
func (l *Log) mustRoll(next batch.Batch) bool {
	s := l.active()
	if s.contents.size == 0 {
		return false
	}
	age := next.MaxTimestamp() - s.contents.firstTimestamp
	if s.contents.firstTimestamp == batch.NoTimestamp {
		age = time.Since(s.opened).Milliseconds()
	}
	return s.contents.size+next.Size() > l.segmentBytes.Load() ||
		age > l.segmentMillis.Load() ||
		next.LastOffset()-s.base > math.MaxInt32
}

// roll does no IO of note: the next write creates the new segment's file, and
// the old segment is sealed in the background.
func (l *Log) roll() {
	old := l.active()
	old.history = l.history.encode()
	l.stopWriting()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = append(l.segments, newSegment(l.dir, old.contents.end))
	if l.unsealed = append(l.unsealed, old); len(l.unsealed) == 1 {
		l.sealer.Go(func() { l.sealFrom(old) })
	}
}

func (l *Log) stopWriting() {
	if l.writing {
		l.active().unpin()
		l.writing = false
	}
}

// sealFrom seals s and then whatever has been queued behind it.
func (l *Log) sealFrom(s *segment) {
	for s != nil {
		// A failure is not retried, since a second fsync can succeed for data that
		// the first one lost. With no index to vouch for it, Open checks it all.
		err := s.seal()
		if err != nil {
			l.config.Logger.Error("cannot flush a segment", "segment", s.path(logSuffix), "error", err)
		}
		l.mu.Lock()
		if err == nil {
			s.contents.dropIndexes()
		} else {
			l.sealErr = err
		}
		l.unsealed, s = l.unsealed[1:], nil
		if len(l.unsealed) > 0 {
			s = l.unsealed[0]
		}
		l.mu.Unlock()
	}
}

// Close flushes the log to disk. If it returns nil, the next Open may be told
// that the shutdown was clean. Slices stay valid until they are released.
func (l *Log) Close() error { return l.close(true) }

// Abandon closes a log whose files are about to be deleted, without flushing it.
func (l *Log) Abandon() { _ = l.close(false) }

func (l *Log) close(flush bool) error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if errors.Is(l.refusal, ErrClosed) {
		return nil
	}
	l.sealer.Wait()
	err := errors.Join(l.refusal, l.sealErr)
	// After a failed write or sync, an index must not vouch for the segment.
	if s := l.active(); flush && l.refusal == nil {
		if s.dirty {
			s.history = l.history.encode()
		}
		err = errors.Join(err, s.seal())
	}
	l.stopWriting()
	l.refusal = ErrClosed
	return err
}
