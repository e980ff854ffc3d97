package commitlog

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"syscall"
)

// A Trouble is something that has gone wrong with a log's files.
type Trouble struct {
	Kind TroubleKind
	// GoodBelow is an offset below which the log is not in question.
	GoodBelow int64
	Cause     error
}

// A TroubleKind says what a log can still do.
type TroubleKind int

const (
	// WriteFailed has left the log as it was, and the next write may succeed.
	WriteFailed TroubleKind = iota
	// Stopped takes no changes until the log is opened again. What was not synced may never reach the disk.
	Stopped
	// Corrupted has a batch that is not as it was written, or that the disk cannot read.
	Corrupted
)

func (l *Log) report(kind TroubleKind, goodBelow int64, cause error) {
	if l.config.OnTrouble != nil {
		l.config.OnTrouble(Trouble{Kind: kind, GoodBelow: goodBelow, Cause: cause})
	}
}

// failed passes on the result of a write or a sync, and reports it if the log carries on.
func (l *Log) failed(err error) error {
	if err != nil && l.refused() == nil {
		l.report(WriteFailed, 0, err)
	}
	return err
}

// lostData are the errors that blame the file, and not a lack of descriptors or memory.
var lostData = []error{ErrDamaged, syscall.EIO, syscall.EBADMSG, io.ErrUnexpectedEOF, fs.ErrNotExist}

// failedRead passes on the result of opening or reading one of the segment's files, and reports it if that has lost data.
func (s *segment) failedRead(err error) error {
	if err != nil && !s.retired.Load() && slices.ContainsFunc(lostData, func(kind error) bool { return errors.Is(err, kind) }) {
		s.log.report(Corrupted, s.base, err)
	}
	return err
}

// A Recovery is what Open found.
type Recovery struct {
	// Short is set if the log has lost batches, or parts of them, that were once in its files.
	Short bool
	// EpochFell is set if it was cut where the leader epochs go backwards. No checksum covers those,
	// so it may be the last batch that is kept whose epoch is wrong.
	EpochFell bool
}

// Recovery returns what Open found.
func (l *Log) Recovery() Recovery { return l.recovery }
