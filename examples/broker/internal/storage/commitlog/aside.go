package commitlog

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluice/sluice/examples/broker/internal/storage/aside"
	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

// SetAside keeps a copy of all that Truncate would remove for this offset, and returns where.
// It returns "" if that is nothing.
func (l *Log) SetAside(offset int64) (dir string, err error) {
	defer l.lockAll()()
	v, bounds := l.viewAt(offset)
	switch err := l.refused(); {
	case err != nil || offset >= bounds.End:
		return "", err
	case offset < max(bounds.Start, l.checkpoint.GapsBelow):
		return l.keep(nil, 0, l.segments)
	}
	shorter, err := l.prefix(&v, offset)
	if err != nil {
		return "", err
	}
	return l.keep(v.segment, shorter.contents.size, l.segments[slices.Index(l.segments, v.segment)+1:])
}

// keep copies what follows a position in one segment, which may be nil, and links the whole of some others.
func (l *Log) keep(cut *segment, position int64, whole []*segment) (dir string, err error) {
	dir, err = aside.Path(cmp.Or(l.config.Aside, l.dir+".aside"), filepath.Base(l.dir))
	if err == nil {
		err = durable.MkdirAll(dir)
	}
	if err != nil {
		return "", err
	}
	kept := func(s *segment) string { return filepath.Join(dir, filepath.Base(s.path(logSuffix))) }
	if cut != nil {
		err = copyRange(cut.path(logSuffix), kept(cut), position, -1)
	}
	for _, s := range whole {
		if linkErr := os.Link(s.path(logSuffix), kept(s)); !os.IsNotExist(linkErr) { // an empty one may have no file
			err = errors.Join(err, linkErr)
		}
	}
	if err = cmp.Or(err, durable.Sync(dir)); err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return dir, nil
}

// copyRange writes and syncs a new file with size bytes of another, or with all that follow position if size is negative.
func copyRange(from, to string, position, size int64) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if _, err := source.Seek(position, io.SeekStart); err != nil {
		return err
	}
	file, err := os.Create(to)
	if err != nil {
		return err
	}
	if size < 0 {
		_, err = io.Copy(durable.NewWriter(file), source)
	} else {
		_, err = io.CopyN(durable.NewWriter(file), source, size)
	}
	if err = errors.Join(err, fsync(file), file.Close()); err != nil {
		return errors.Join(err, os.Remove(to))
	}
	return nil
}
