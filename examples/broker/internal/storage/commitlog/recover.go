package commitlog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
	"github.com/sluice/sluice/protocol/records"
)

// Open loads the log in dir. A missing directory is an empty log, and is made
// by the first append.
//
// Every batch that no seal vouches for is checked, and so is the whole
// last segment unless cleanShutdown says that Close succeeded. The log is cut
// at the first batch that is torn, corrupt or out of sequence.
func Open(dir string, config Config, cleanShutdown bool) (_ *Log, err error) {
	l := &Log{dir: dir, config: config}
	l.SetLimits(config.SegmentBytes, config.SegmentMillis)
	if l.checkpoint, err = readCheckpoint(dir); err != nil {
		return nil, err
	}
	if l.segments, err = l.loadSegments(cleanShutdown); err != nil {
		return nil, err
	}
	if l.sealsRemoved {
		if err := durable.Sync(l.dir); err != nil {
			return nil, err
		}
	}
	if len(l.segments) == 0 {
		l.segments = []*segment{l.newSegment(l.checkpoint.Start)}
	}
	s := l.active()
	if s.contents.end < l.checkpoint.Start { // records that were never flushed had been deleted
		return l, l.RestartAt(l.checkpoint.Start)
	}
	if err := l.amend(func(c *checkpoint) { c.limitTo(s.contents.end) }); err != nil {
		return nil, err
	}
	if l.history, err = restoreHistory(l.segments); err != nil {
		return nil, err
	}
	if l.synced.Store(s.base); !s.dirty {
		l.synced.Store(s.contents.end)
	}
	return l, nil
}

func (l *Log) loadSegments(cleanShutdown bool) (loaded []*segment, err error) {
	later, err := l.listSegments()
	namesSynced := false
	for err == nil && len(later) > 0 {
		s := later[0]
		loaded, later = append(loaded, s), later[1:]
		var excess int64
		if excess, err = s.load(cleanShutdown || len(later) > 0, l.checkpoint.GapsBelow); err != nil {
			break
		}
		next := slices.IndexFunc(later, func(o *segment) bool { return o.base == s.contents.end })
		if len(later) > 0 && (next < 0 || next > 0 && s.contents.end > l.checkpoint.GapsBelow) {
			return loaded, l.cutAfter(s, excess, later)
		}
		if excess > 0 {
			err = l.cutAfter(s, excess, nil)
		}
		if len(later) == 0 {
			break
		}
		for _, merged := range later[:next] { // compaction was stopped before it had deleted them
			err = errors.Join(err, merged.removeFiles(segmentSuffixes...))
		}
		later = later[next:]
		if s.dirty {
			err = errors.Join(err, s.reseal(namesSynced))
			namesSynced = true
		}
		s.contents.dropIndexes()
	}
	return loaded, err
}

// listSegments returns them in offset order, which zero padding makes name order.
func (l *Log) listSegments() (segments []*segment, err error) {
	entries, err := os.ReadDir(l.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var strays []string
	for _, entry := range entries {
		digits, isLog := strings.CutSuffix(entry.Name(), logSuffix)
		if base, err := strconv.ParseUint(digits, 10, 63); isLog && len(digits) == 20 && err == nil {
			segments = append(segments, l.newSegment(int64(base)))
		}
		if strings.HasSuffix(entry.Name(), sealSuffix) && segments == nil { // a .log sorts before its seal
			strays = append(strays, filepath.Join(l.dir, entry.Name()))
		}
		if entry.Name() == compactingName || entry.Name() == truncatingName {
			err = errors.Join(err, os.Remove(filepath.Join(l.dir, entry.Name())))
		}
	}
	if err != nil {
		return nil, err
	}
	return segments, l.dropStraySeals(strays, segments)
}

// dropStraySeals is given the seals that come before every segment. Each has lost its .log, since a deletion takes the seal first.
func (l *Log) dropStraySeals(paths []string, segments []*segment) (err error) {
	if len(paths) > 0 && l.config.Replicated && len(segments) > 0 && segments[0].base > l.checkpoint.Start {
		return fmt.Errorf("%w: the .log beside %s is missing; if no replica has it, delete the .seal to open the rest", ErrDamaged, paths[0])
	}
	for _, path := range paths {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

// load fills in s.contents and returns how many bytes follow the last good batch.
func (s *segment) load(trustSeal bool, gapsBelow int64) (excess int64, err error) {
	if err := s.pin(); err != nil {
		return 0, err
	}
	defer s.unpin()
	info, err := s.file.Stat()
	if err != nil {
		return 0, err
	}
	sealed, ok := s.readSeal()
	if ok && trustSeal && sealed.size <= info.Size() {
		s.contents, s.audit.size = sealed, sealed.size
	}
	// No segment is larger, and the index could not point beyond.
	epochFell, err := s.scan(min(info.Size(), math.MaxInt32), gapsBelow)
	if err != nil {
		return 0, err
	}
	// The index alone can tell a damaged offset from a gap that compaction left.
	if agreed := s.contents.offsets.agreesUpTo(sealed.offsets); agreed < min(s.contents.size, sealed.size) {
		s.contents = emptyContents(s.base)
		if _, err := s.scan(agreed, gapsBelow); err != nil {
			return 0, err
		}
	}
	s.dirty = s.contents.size > s.audit.size
	found := &s.log.recovery
	found.Short = found.Short || sealed.size > s.contents.size
	found.EpochFell = found.EpochFell || epochFell
	if !ok || sealed.size > s.contents.size {
		// Left in place, it could come to vouch for batches that were never flushed.
		removed, err := s.unlink(sealSuffix)
		if err != nil {
			return 0, err
		}
		s.log.sealsRemoved = s.log.sealsRemoved || removed
	}
	return info.Size() - s.contents.size, nil
}

// scan adds batches to s.contents until one is bad or the file ends. A failed
// read is an error and not a bad batch: it is no reason to cut anything.
func (s *segment) scan(fileSize, gapsBelow int64) (epochFell bool, _ error) {
	c := &s.contents
	r := scanBuffers.Get().(*bufio.Reader)
	defer scanBuffers.Put(r)
	defer r.Reset(nil)
	r.Reset(io.NewSectionReader(s.file, c.size, fileSize-c.size))
	var buffer [records.HeaderSize]byte
	// An epoch that falls is what a power cut can leave of batches that had been truncated.
	for header, epoch := records.Batch(buffer[:]), int32(0); ; epoch = header.LeaderEpoch() {
		intact, err := records.Skim(r, fileSize-c.size, &buffer)
		if !intact || !follows(header, c.base, c.end, gapsBelow) {
			return false, err
		}
		if header.LeaderEpoch() < epoch {
			return true, nil
		}
		c.add(header)
	}
}

// cutAfter makes the last good batch of s the end of the log. Later segments go first, newest
// first, so a crash part-way leaves a log that is cut the same way. What goes may be the only copy
// of records that are whole, so it is set aside.
func (l *Log) cutAfter(s *segment, excess int64, later []*segment) error {
	l.recovery.Short = true
	dir, err := l.keep(s, s.contents.size, later)
	// A write that filled the disk can leave part of a batch, and no room to keep it.
	if errors.Is(err, syscall.ENOSPC) && len(later) == 0 && s.endsTorn(excess) {
		err = nil
	}
	if err != nil {
		return fmt.Errorf("setting aside what follows damage in %s: %w", s.path(logSuffix), err)
	}
	l.config.Logger.Warn("cutting the log after its last good batch", "segment", s.path(logSuffix),
		"end_offset", s.contents.end, "bytes_cut", excess, "later_segments", len(later), "aside", dir)
	if err := removeNewestFirst(later); err != nil {
		return err
	}
	if err := os.Truncate(s.path(logSuffix), s.contents.size); err != nil {
		return err
	}
	s.dirty = true
	if err := s.seal(); !errors.Is(err, syscall.ENOSPC) { // the batches are synced first, and the rest can be rebuilt
		return err
	}
	return nil
}

// endsTorn reports whether the bytes after the segment's last good batch are the start of the next one.
func (s *segment) endsTorn(excess int64) bool {
	if excess < records.HeaderSize {
		return true
	}
	if s.pin() != nil {
		return false
	}
	defer s.unpin()
	header := make(records.Batch, records.HeaderSize)
	_, err := s.file.ReadAt(header, s.contents.size)
	return err == nil && header.BaseOffset() == s.contents.end && header.Size() > excess
}
