package commitlog

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/protocol/records"
)

// Append stamps a validated batch with the next offsets and leaderEpoch, writes
// it and returns its base offset. After an error the log holds what it held before.
//
// A batch that an idempotent producer has sent before is not written again: it
// is stamped with the offsets of the original.
func (l *Log) Append(b records.Batch, leaderEpoch int32) (int64, error) {
	return l.AppendVerified(b, leaderEpoch, nil)
}

// AppendVerified is Append for a batch that may open a transaction. Verified may be nil.
func (l *Log) AppendVerified(b records.Batch, leaderEpoch int32, verified *producers.Verified) (int64, error) {
	if limit := l.segmentBytes.Load(); int64(len(b)) > limit {
		return 0, reject.With(kerr.RecordListTooLarge, "the batch has %d bytes and segment.bytes is %d", len(b), limit)
	}
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if err := l.refused(); err != nil {
		return 0, err
	}
	whole := l.history.Whole || l.Bounds().Start == 0
	original, repeated, err := l.history.Check(b, whole, verified.In(leaderEpoch))
	if err != nil {
		return 0, err
	}
	if repeated {
		b.Assign(original, leaderEpoch)
		return original, nil
	}
	return l.appendNext(b, leaderEpoch)
}

// appendNext needs appendMu.
func (l *Log) appendNext(b records.Batch, leaderEpoch int32) (int64, error) {
	b.Assign(l.active().contents.end, leaderEpoch)
	if err := l.write(b); err != nil {
		return 0, l.failed(err)
	}
	return b.BaseOffset(), nil
}

// Replicate writes a run of batches from the leader's log, unchanged, up to the first that is wrong
// or cut short. The leader gives its epoch and its high watermark, below which it may have compacted.
// Calls must not overlap each other, Append or Truncate.
func (l *Log) Replicate(run []byte, leaderEpoch int32, highWatermark int64) error {
	tip := l.Tip()
	var size, lastGap int64
	var fault error
	for b := range records.Batches(run) {
		switch {
		case !b.Intact():
			fault = errors.New("a replicated batch does not match its CRC")
		case size == 0 && 0 <= b.BaseOffset() && b.BaseOffset() < tip.End && tip.End <= b.LastOffset() && l.Size() == 0:
			fault = l.RestartAt(b.BaseOffset()) // the leader's log starts within this batch
		case !follows(b, tip.End, tip.End, highWatermark) || b.LeaderEpoch() < tip.Epoch || b.LeaderEpoch() > leaderEpoch:
			fault = fmt.Errorf("a batch at offset %d of epoch %d, from the leader of epoch %d, cannot follow a log that ends at %d in epoch %d",
				b.BaseOffset(), b.LeaderEpoch(), leaderEpoch, tip.End, tip.Epoch)
		case b.BaseOffset() > tip.End:
			lastGap = b.BaseOffset()
		}
		if fault != nil {
			break
		}
		tip, size = EpochEnd{Epoch: b.LeaderEpoch(), End: b.LastOffset() + 1}, size+b.Size()
	}
	if size == 0 && len(run) > 0 && fault == nil {
		return errors.New("the leader sent no whole batch")
	}
	if lastGap > 0 {
		if err := l.amend(func(c *checkpoint) { c.GapsBelow = max(c.GapsBelow, lastGap) }); err != nil {
			return err
		}
	}
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if err := l.refused(); err != nil {
		return err
	}
	return cmp.Or(l.failed(l.write(run[:size])), fault)
}

// write adds whole batches, with one system call for each segment that they go to.
func (l *Log) write(run records.Batch) error {
	for len(run) > 0 {
		s := l.active()
		if s.contents.size > 0 && !l.fits(s, 0, run) {
			if err := l.roll(); err != nil {
				return err
			}
			continue
		}
		size := run.Size()
		// A segment's first batch goes alone, since it sets the segment's age.
		for s.contents.size > 0 && size < int64(len(run)) && l.fits(s, size, run[size:]) {
			size += run[size:].Size()
		}
		if err := l.writeTo(s, run[:size]); err != nil {
			return err
		}
		run = run[size:]
	}
	return nil
}

func (l *Log) writeTo(s *segment, run []byte) error {
	if err := s.create(); err != nil {
		return err
	}
	defer s.unpin()
	l.config.Files.keep(s)
	if _, err := durable.Device.WriteAt(s.file, run, s.contents.size); err != nil {
		if undoErr := s.file.Truncate(s.contents.size); undoErr != nil {
			// Recovery would stop at the leftover bytes and drop any later segment.
			_ = l.refuse(fmt.Errorf("a partial write could not be removed: %w", undoErr))
		}
		return err
	}
	s.dirty = true
	l.written.Add(int64(len(run)))
	l.mu.Lock()
	defer l.mu.Unlock()
	for b := range records.Batches(run) {
		s.contents.add(b)
		l.history.add(b, l.highWatermark.Load())
	}
	return nil
}

// fits reports whether s has room for the next batch after some pending bytes. It has no rule for a
// full index, since ours are not allocated ahead.
func (l *Log) fits(s *segment, pending int64, next records.Batch) bool {
	age := next.MaxTimestamp() - s.contents.firstTimestamp
	if s.contents.firstTimestamp == records.NoTimestamp {
		age = time.Since(s.opened).Milliseconds()
	}
	return s.contents.size+pending+next.Size() <= l.segmentBytes.Load() &&
		age <= l.segmentMillis.Load() &&
		next.LastOffset()-s.base <= math.MaxInt32
}

// roll starts a new segment, and has the old one sealed in the background. It needs appendMu.
// The new file is made at once: its name keeps the log's end if the older ones are deleted.
func (l *Log) roll() error {
	old := l.active()
	next := l.newSegment(old.contents.end)
	if err := next.create(); err != nil {
		return err
	}
	next.unpin()
	old.history = l.history.encode()
	l.config.Files.forget(old)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = append(l.segments, next)
	l.sealInTurn(old)
	return nil
}
