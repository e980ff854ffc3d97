package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
)

// A directory's format version is the feature level of its cluster. It starts at the first, which
// every release can open, and is migrated when the cluster's level rises.
const (
	firstFormat  = 1
	latestFormat = 2
)

// Level returns the directory's format version.
func (d *Dir) Level() int { return d.identity.Load().format }

// Reach migrates the directory to a format, unless it is there already. The one step changes one byte
// of sluice.json, which neither a crash nor a full disk can spoil. Each other file is read in either form, and takes the new one when it is next written.
func (d *Dir) Reach(format int) error {
	if format <= d.Level() {
		return nil
	}
	if format > latestFormat {
		return fmt.Errorf("the cluster is at feature level %d and this node understands only %d; upgrade it", format, latestFormat)
	}
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	id := *d.identity.Load()
	if format <= id.format {
		return nil
	}
	id.format = format
	if err := d.writeFormat(format); err != nil {
		return fmt.Errorf("migrating %s to format %d: %w", d.path, format, err)
	}
	d.identity.Store(&id)
	return nil
}

var formatDigit = regexp.MustCompile(`"format_version"\s*:\s*(\d)\D`)

func (d *Dir) writeFormat(format int) error {
	path := filepath.Join(d.path, identityName)
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	at := formatDigit.FindSubmatchIndex(data)
	if at == nil {
		return errors.New(identityName + " has lost its format version")
	}
	return overwrite(path, []byte(strconv.Itoa(format)), int64(at[2]))
}
