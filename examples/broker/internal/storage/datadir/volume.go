package datadir

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A Volume is the file system that holds a data directory.
type Volume struct {
	Path                    string // the directory's, absolute
	TotalBytes, UsableBytes int64
}

// Volume sets Path even with an error, if it can.
func (d *Dir) Volume() (v Volume, err error) {
	if v.Path, err = filepath.Abs(d.path); err != nil {
		return v, err
	}
	var stat unix.Statfs_t
	if err := unix.Statfs(v.Path, &stat); err != nil {
		return v, &os.PathError{Op: "statfs", Path: v.Path, Err: err}
	}
	block := int64(stat.Bsize) //nolint:unconvert // the type differs between systems
	v.TotalBytes, v.UsableBytes = int64(stat.Blocks)*block, int64(stat.Bavail)*block
	return v, nil
}
