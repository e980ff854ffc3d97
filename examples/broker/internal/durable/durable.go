// Package durable makes changes to small files that survive a power cut.
package durable

import (
	"errors"
	"os"
	"path/filepath"
)

// scratchName is fixed, so crashes leave at most one stray file in a directory
// and a long file name needs no room for a suffix.
const scratchName = ".writing"

// WriteFile replaces the file at path. After a crash it holds either the old
// contents or the new. Calls for one directory must not overlap.
func WriteFile(path string, data []byte) error {
	dir := filepath.Dir(path)
	scratch := filepath.Join(dir, scratchName)
	file, err := os.OpenFile(scratch, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(scratch, path); err != nil {
		return err
	}
	return Sync(dir)
}

// Sync flushes a file's contents, or a directory's entries, to the disk.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
