package datadir

import (
	"path/filepath"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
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
	v.TotalBytes, v.UsableBytes, err = durable.Device.Space(v.Path)
	return v, err
}
