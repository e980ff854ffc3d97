package commitlog

import (
	"errors"
	"hash/crc32"
	"os"
	"slices"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

// A seal vouches that a segment was on the disk up to the end of a batch, and for its indexes, so
// Open need not read that far. Neither it nor they are synced: if any is torn, all are rebuilt.
type seal struct {
	Last           extent `json:"last_batch"`
	FirstTimestamp int64  `json:"first_timestamp"`
	OffsetsCRC     uint32 `json:"index_crc32"`
	TimesCRC       uint32 `json:"timeindex_crc32"`
}

// seal is flush and writeSeal, for a segment that nobody else is using.
func (s *segment) seal() error {
	if !s.dirty {
		return nil
	}
	if err := s.flush(); err != nil {
		return err
	}
	return s.writeSeal()
}

// reseal is seal for Open. A loss of power can cost many seals, and one sync of the directory covers every segment.
func (s *segment) reseal(namesSynced bool) error {
	if !namesSynced {
		return s.seal()
	}
	if err := syncFile(s.path(logSuffix)); err != nil {
		return err
	}
	return s.writeSeal()
}

// flush puts the batches on the disk, where they can be found.
func (s *segment) flush() error {
	if err := syncFile(s.path(logSuffix)); err != nil {
		return err
	}
	if s.base == 0 { // or else an earlier segment or a checkpoint has done it
		if err := syncParents(s.dir); err != nil {
			return err
		}
	}
	return durable.Sync(s.dir)
}

// writeSeal must follow flush.
func (s *segment) writeSeal() (err error) {
	write := func(suffix string, data []byte) {
		if err == nil {
			err = durable.WriteUnsynced(s.path(suffix), data)
		}
	}
	c := &s.contents
	times := c.closedTimeIndex()
	if s.history != nil {
		write(historySuffix, s.history)
	}
	write(offsetIndexSuffix, c.offsets)
	write(timeIndexSuffix, times)
	write(sealSuffix, durable.Encode(seal{c.last, c.firstTimestamp, crc32.ChecksumIEEE(c.offsets), crc32.ChecksumIEEE(times)}))
	s.history, s.dirty = nil, err != nil
	return err
}

// readSeal returns what the seal vouches for, unless it or an index cannot be read or is wrong.
func (s *segment) readSeal() (_ contents, ok bool) {
	found, sealErr := durable.ReadJSON[seal](s.path(sealSuffix))
	offsets, offsetsErr := os.ReadFile(s.path(offsetIndexSuffix))
	times, timesErr := os.ReadFile(s.path(timeIndexSuffix))
	if errors.Join(sealErr, offsetsErr, timesErr) != nil || found.Last.Base < s.base || found.Last.Size == 0 ||
		found.OffsetsCRC != crc32.ChecksumIEEE(offsets) || found.TimesCRC != crc32.ChecksumIEEE(times) {
		return contents{}, false
	}
	return contents{
		base: s.base, end: found.Last.End, size: found.Last.Position + found.Last.Size, last: found.Last,
		firstTimestamp: found.FirstTimestamp, newest: timeIndex(times).last(), offsets: offsets, times: times,
	}, true
}

// sealInTurn has s sealed in the background. It needs appendMu and mu.
func (l *Log) sealInTurn(s *segment) {
	if l.unsealed = append(l.unsealed, s); len(l.unsealed) == 1 {
		l.sealer.Go(func() {
			for s != nil {
				s = l.sealRolled(s)
			}
		})
	}
}

// sealRolled returns the segment that is queued behind s, if any. It holds no lock during the
// fsync, which can take seconds, so s may be truncated or deleted meanwhile.
func (l *Log) sealRolled(s *segment) (next *segment) {
	var err error
	if l.config.Files.seals.acquire(); !s.retired.Load() {
		err = s.flush()
	}
	l.config.Files.seals.release()
	if errors.Is(err, durable.ErrSync) {
		_ = l.refuse(err)
	}

	l.changeMu.Lock()
	defer l.changeMu.Unlock()
	current := !s.retired.Load()
	if current && err == nil {
		err = s.writeSeal()
	}
	if current && err != nil { // its indexes stay in memory, and the next Open checks it all
		l.config.Logger.Error("cannot seal a segment", "segment", s.path(logSuffix), "error", err)
		l.sealErr = err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if current && err == nil {
		s.contents.dropIndexes()
	}
	if l.unsealed = slices.Delete(l.unsealed, 0, 1); len(l.unsealed) > 0 {
		return l.unsealed[0]
	}
	return nil
}
