package commitlog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

const (
	logSuffix         = ".log"
	offsetIndexSuffix = ".index"
	timeIndexSuffix   = ".timeindex"
	historySuffix     = ".history"
	sealSuffix        = ".seal"
)

// segmentSuffixes is in the order of deletion: a crash must not leave a file without its .log.
var segmentSuffixes = []string{sealSuffix, historySuffix, offsetIndexSuffix, timeIndexSuffix, logSuffix}

// A segment is one .log file and its indexes. The file is open only while it
// is pinned, so old segments cost no descriptors.
type segment struct {
	log      *Log
	dir      string
	files    *Files
	base     int64
	opened   time.Time
	contents contents // changed under Log.mu; readers work from a copy
	dirty    bool     // no seal covers all the contents
	cut      bool     // a power cut could undo its truncation; guarded by Log.changeMu
	history  []byte   // the log's history at the segment's end, to be written with the seal
	audit    audit

	lastRecords lastRecords

	kept    atomic.Bool // by files
	retired atomic.Bool // it has left its log, and its name may be another file's

	pinMu sync.Mutex
	pins  int
	file  *os.File // may be read without pinMu by whoever holds a pin
}

func (l *Log) newSegment(base int64) *segment {
	return &segment{log: l, dir: l.dir, files: l.config.Files, base: base, opened: time.Now(), contents: emptyContents(base)}
}

func (s *segment) path(suffix string) string {
	return filepath.Join(s.dir, fmt.Sprintf("%020d%s", s.base, suffix))
}

// create pins the segment, making its directory and file if it is empty.
func (s *segment) create() error {
	if s.contents.size > 0 {
		return s.pin()
	}
	if err := durable.Device.MkdirAll(s.dir); err != nil {
		return err
	}
	return s.pinWith(os.O_CREATE)
}

// pin keeps s.file open, and its bytes readable, until unpin.
func (s *segment) pin() error { return s.pinWith(0) }

func (s *segment) pinWith(flag int) (err error) {
	s.pinMu.Lock()
	defer s.pinMu.Unlock()
	if s.pins == 0 {
		if s.file, err = os.OpenFile(s.path(logSuffix), os.O_RDWR|flag, 0o644); err != nil {
			return err
		}
		s.files.open.Add(1)
	}
	s.pins++
	return nil
}

// pinToRead is pin for a segment that has batches, and so must have a file.
func (s *segment) pinToRead() error { return s.failedRead(s.pin()) }

// readAt is replaced by tests that need a failing disk.
var readAt = (*os.File).ReadAt

// ReadAt needs a pin, and a range within the segment's contents.
func (s *segment) ReadAt(data []byte, position int64) (int, error) {
	n, err := readAt(s.file, data, position)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return n, s.failedRead(fmt.Errorf("reading %s at byte %d: %w", s.path(logSuffix), position+int64(n), err))
	}
	return n, nil
}

// unpin ignores an error from Close, since it is an fsync that reports a lost write.
func (s *segment) unpin() {
	s.pinMu.Lock()
	defer s.pinMu.Unlock()
	if s.pins--; s.pins > 0 {
		return
	}
	if s.retired.Load() {
		go s.file.Close() // this frees a deleted file's blocks, which is too slow for a network thread
	} else {
		_ = s.file.Close()
	}
	s.file = nil
	s.files.open.Add(-1)
}

func (s *segment) pinned() bool {
	s.pinMu.Lock()
	defer s.pinMu.Unlock()
	return s.pins > 0
}

// retire follows the segment's removal from its log. Those who have pinned it can still read it.
func (s *segment) retire() {
	s.retired.Store(true)
	s.files.forget(s)
}

// unlink reports whether any of the files was there.
func (s *segment) unlink(suffixes ...string) (found bool, err error) {
	for _, suffix := range suffixes {
		if err := os.Remove(s.path(suffix)); err == nil {
			found = true
		} else if !errors.Is(err, fs.ErrNotExist) {
			return found, err
		}
	}
	return found, nil
}

// removeFiles is unlink that survives a power cut.
func (s *segment) removeFiles(suffixes ...string) error {
	if found, err := s.unlink(suffixes...); !found || err != nil {
		return err
	}
	return durable.Sync(s.dir)
}
