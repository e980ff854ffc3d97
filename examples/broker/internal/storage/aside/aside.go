// Package aside keeps records that a broker has had to cut from a log, so that an operator can still
// get them back. Each entry is a directory of segment files, named for its time and its partition.
package aside

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

const (
	// timeLayout sorts by age.
	timeLayout = "20060102T150405.000000000Z"
	// maxLabelBytes keeps a name within what file systems allow.
	maxLabelBytes = 200
)

// Path returns a name under root for a new entry. It makes root, and not the entry.
func Path(root, label string) (string, error) {
	label = label[max(len(label)-maxLabelBytes, 0):]
	return filepath.Join(root, time.Now().UTC().Format(timeLayout)+"-"+label), durable.MkdirAll(root)
}

// Limits bound what is kept. A negative one does not apply.
type Limits struct {
	Bytes int64
	Age   time.Duration
}

// Trim deletes the entries that are too old, and then the oldest until the rest fit. The newest is kept
// whatever its size, and so is anything that [Path] did not name. It returns the paths that it deleted.
func Trim(root string, limits Limits, now time.Time) (deleted []string, err error) {
	entries, err := os.ReadDir(root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var total int64
	isNewest := true
	for i := len(entries) - 1; i >= 0; i-- {
		stamp, _, _ := strings.Cut(entries[i].Name(), "-")
		made, parseErr := time.Parse(timeLayout, stamp)
		if parseErr != nil {
			continue
		}
		path := filepath.Join(root, entries[i].Name())
		total += size(path)
		tooOld := limits.Age >= 0 && now.Sub(made) > limits.Age
		tooMuch := limits.Bytes >= 0 && total > limits.Bytes && !isNewest
		isNewest = false
		if tooOld || tooMuch {
			deleted = append(deleted, path)
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return deleted, err
}

// size leaves out what it cannot read, which an operator may be moving.
func size(dir string) (bytes int64) {
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}
