// Package commitlog stores one partition's record batches in Kafka's segment
// files: .log, .index and .timeindex. A .seal and a .history file beside them save
// reading the log again to check it, and to learn its leader epochs, producers
// and transactions.
//
// An append is one write to the operating system, so it survives the death of
// the process. It reaches the disk itself at Sync, or when its segment is
// sealed: after a roll, or at Close.
//
// Each file is named for its segment's first offset. The active segment's indexes
// are in memory until it is sealed, and any file but a .log can be rebuilt, except
// checkpoint.json, which holds the log's start and how far it is compacted.
//
// No CRC covers a batch's offset or leader epoch, so two kinds of damage go
// unnoticed: a changed epoch that leaves the epochs in order, in a batch past both
// the seal and the saved high watermark, and a changed offset among compacted
// batches that have no seal.
package commitlog

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
)

// ErrClosed is returned by whatever would change a log after Close.
var ErrClosed = errors.New("the log is closed")

// Config says when a log starts a new segment, and what it shares with others.
type Config struct {
	SegmentBytes  int32 // segment.bytes
	SegmentMillis int64 // segment.ms
	Files         *Files
	Logger        *slog.Logger

	// Replicated has Open refuse a log that has lost its oldest segment, which would pass for retention's doing.
	Replicated bool
	// Aside is the directory for what is cut. The default is beside the log's own.
	Aside string
	// OnTrouble, if set, is called with the log's locks held. It must not block or use the log.
	OnTrouble func(Trouble)
}

// A Log is safe for concurrent use. Appends take turns, and readers never wait
// for an append's IO. Its locks are taken in the order of their fields.
type Log struct {
	dir          string
	config       Config
	recovery     Recovery
	sealsRemoved bool // by Open, which then syncs the directory once

	segmentBytes, segmentMillis atomic.Int64
	written                     atomic.Int64
	synced                      atomic.Int64          // the records below this offset are on the disk
	highWatermark               atomic.Int64          // as the log was last told
	refusal                     atomic.Pointer[error] // why the log may no longer be changed

	changeMu sync.Mutex // held across Sync, and any change to the files but an append or a roll
	linked   *segment   // the newest whose directory entry is on the disk
	sealErr  error

	appendMu sync.Mutex // held across writes

	// namesMu is shared by readers from choosing a segment until they have pinned it and are done with
	// its indexes. It is held alone to give a segment's name to another file, or to none.
	namesMu sync.RWMutex

	mu         sync.RWMutex // never held across IO
	segments   []*segment   // in offset order, never empty; the last is active, and changes under appendMu too
	unsealed   []*segment   // rolled and waiting for the sealer, which is running if there are any
	history    history      // changed under appendMu too
	aged       bool         // ExpireProducers has changed the history
	checkpoint checkpoint   // changed under changeMu too
	cuts       int          // counts truncations; changed under changeMu too

	sealer sync.WaitGroup
}

// Bounds are the offsets that a log holds: from Start up to, not including, End.
// Compaction leaves some of them without a record.
type Bounds struct{ Start, End int64 }

// Bounds returns the offsets that the log holds now.
func (l *Log) Bounds() Bounds {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.bounds()
}

func (l *Log) bounds() Bounds {
	end := l.segments[len(l.segments)-1].contents.end
	return Bounds{Start: min(max(l.segments[0].base, l.checkpoint.Start), end), End: end}
}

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

// active returns the last segment. It stays so, with its contents, while appendMu is held.
func (l *Log) active() *segment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.segments[len(l.segments)-1]
}

// SetLimits changes when the log starts a new segment. It does not wait for an append.
func (l *Log) SetLimits(segmentBytes int32, segmentMillis int64) {
	l.segmentBytes.Store(int64(segmentBytes))
	l.segmentMillis.Store(segmentMillis)
}

func (l *Log) refused() error {
	if err := l.refusal.Load(); err != nil {
		return *err
	}
	return nil
}

// refuse stops all changes until the log is opened again, which sorts out its files. It returns the first cause.
func (l *Log) refuse(cause error) error {
	if l.refusal.CompareAndSwap(nil, &cause) {
		l.report(Stopped, l.synced.Load(), cause)
	}
	return l.refused()
}

// Close flushes the log to disk. If it returns nil, the next Open may be told
// that the shutdown was clean. Slices stay valid until they are released.
func (l *Log) Close() error {
	fault := l.shut()
	if errors.Is(fault, ErrClosed) {
		return nil
	}
	l.sealer.Wait()
	l.changeMu.Lock()
	defer l.changeMu.Unlock()
	s := l.active()
	l.config.Files.forget(s)
	if fault == nil && !s.dirty {
		l.saveAging(s)
	}
	if fault != nil || !s.dirty { // after a failed write or sync, no seal may vouch for the segment
		return errors.Join(fault, l.sealErr)
	}
	s.history = l.history.encode()
	return errors.Join(s.seal(), l.sealErr)
}

// Abandon closes a log whose files are about to be deleted. It flushes nothing, and does not wait for the sealer.
func (l *Log) Abandon() {
	_ = l.shut()
	l.changeMu.Lock() // a seal must not land in a later log of this name
	defer l.changeMu.Unlock()
	for _, s := range l.segments {
		s.retire()
	}
}

// shut waits for any change under way, refuses the rest, and returns any earlier reason for refusing them.
func (l *Log) shut() error {
	l.changeMu.Lock()
	defer l.changeMu.Unlock()
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if before := l.refusal.Swap(&ErrClosed); before != nil {
		return *before
	}
	return nil
}
