// Package durable is the broker's way to its disk, and makes changes that survive a power cut.
package durable

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// scratchName is fixed, so crashes leave at most one stray file in a directory
// and a long file name needs no room for a suffix.
const scratchName = ".writing"

// ErrSync is wrapped by the error of a [Sync] that reached the disk. To try again proves nothing,
// since a second fsync can succeed for data that the first one lost.
var ErrSync = errors.New("a sync failed")

// WriteFile replaces the file at path. After a crash it holds either the old
// contents or the new. Calls for one directory must not overlap.
func WriteFile(path string, data []byte) error {
	dir := filepath.Dir(path)
	scratch := filepath.Join(dir, scratchName)
	file, err := os.OpenFile(scratch, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	_, err = Device.WriteAt(file, data, 0)
	if err := errors.Join(err, Device.Sync(file), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(scratch, path); err != nil {
		return err
	}
	return Sync(dir)
}

// WriteUnsynced is for a file that can be rebuilt. A power cut may leave any part of it.
func WriteUnsynced(path string, data []byte) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = Device.WriteAt(file, data, 0)
	return errors.Join(err, file.Close())
}

// MkdirAll makes a directory and any missing parents, and syncs the entry of each that it makes.
func MkdirAll(path string) error {
	path = filepath.Clean(path)
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return Device.MkdirAll(path) // for its error, if something else is there
	}
	if err := MkdirAll(parent); err != nil {
		return err
	}
	if err := Device.MkdirAll(path); err != nil {
		return err
	}
	return Sync(parent)
}

// Sync flushes a file's contents, or a directory's entries, to the disk.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := Device.Sync(file); err != nil {
		return fmt.Errorf("%w: %w", ErrSync, err)
	}
	return nil
}
