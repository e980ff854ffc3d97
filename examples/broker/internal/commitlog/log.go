// Package commitlog stores one partition's record batches in Kafka's segment
// files: .log, .index and .timeindex.
//
// An append is one write to the operating system, so it survives the death of
// the process. It reaches the disk itself when its segment is sealed: after a
// roll, or at Close.
package commitlog

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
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

	appendMu sync.Mutex // held across writes; taken before mu
	writing  bool       // the appender has pinned the last segment
	refusal  error      // why no more appends are taken

	mu       sync.RWMutex // never held across IO
	segments []*segment   // in offset order, never empty; the last is active
	unsealed []*segment   // rolled and waiting for the sealer, which is running if there are any
	sealErr  error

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

// active needs either mu or appendMu.
func (l *Log) active() *segment { return l.segments[len(l.segments)-1] }

// Append stamps a validated batch with the next offsets and leaderEpoch, writes
// it and returns its base offset. After an error the log holds what it held before.
func (l *Log) Append(b batch.Batch, leaderEpoch int32) (int64, error) {
	if len(b) > int(l.config.SegmentBytes) {
		return 0, reject.With(kerr.RecordListTooLarge, "the batch has %d bytes and segment.bytes is %d", len(b), l.config.SegmentBytes)
	}
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if l.refusal != nil {
		return 0, l.refusal
	}
	b.Assign(l.active().contents.end, leaderEpoch)
	if l.mustRoll(b) {
		l.roll()
	}
	s := l.active()
	if !l.writing {
		if err := s.create(); err != nil {
			return 0, err
		}
		l.writing = true
	}
	if _, err := s.file.WriteAt(b, s.contents.size); err != nil {
		if undoErr := s.file.Truncate(s.contents.size); undoErr != nil {
			// Recovery would stop at the leftover bytes and drop any later segment.
			l.refusal = fmt.Errorf("a partial write could not be removed: %w", undoErr)
		}
		return 0, err
	}
	l.mu.Lock()
	s.contents.add(b)
	l.mu.Unlock()
	s.dirty = true
	return b.BaseOffset(), nil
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
	return s.contents.size+next.Size() > int64(l.config.SegmentBytes) ||
		age > l.config.SegmentMillis ||
		next.LastOffset()-s.base > math.MaxInt32
}

// roll does no IO of note: the next write creates the new segment's file, and
// the old segment is sealed in the background.
func (l *Log) roll() {
	old := l.active()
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
func (l *Log) Close() error {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if errors.Is(l.refusal, ErrClosed) {
		return nil
	}
	l.sealer.Wait()
	err := errors.Join(l.refusal, l.sealErr, l.active().seal())
	l.stopWriting()
	l.refusal = ErrClosed
	return err
}
