package faultydisk

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// An id names a file or a directory through renames, and is never given to another.
type id string

func (i id) isDir() bool { return strings.HasPrefix(string(i), "dir") }

// A listing is a directory's entries.
type listing map[string]id

// synced is the path of what was last flushed of a file or a directory.
func (d *Disk) synced(i id) string { return filepath.Join(d.dir, "platter", string(i)) }

// cached is the path of a link to a file, which keeps its inode from being used again.
func (d *Disk) cached(i id) string { return d.synced(i) + ".link" }

func inode(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func fileID(info fs.FileInfo) id { return id(fmt.Sprint("file-", inode(info))) }

func (d *Disk) identify(file *os.File) (id, error) {
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if info.IsDir() {
		return id(fmt.Sprint("dir-", inode(info), "-", birth(file))), nil
	}
	i := fileID(info)
	if _, err := os.Lstat(d.cached(i)); err == nil {
		return i, nil
	}
	if named, err := d.link(file.Name()); err != nil || named != i {
		return unnamed, nil //nolint:nilerr // it has been removed since it was opened
	}
	return i, nil
}

// unnamed stands for any file that was removed before a sync saw it, so that nothing can bring it back.
const unnamed id = "file-unnamed"

// link keeps the file that is at path, even if another is being put in its place.
func (d *Disk) link(path string) (id, error) {
	scratch := d.synced(id(fmt.Sprint("linking-", os.Getpid(), "-", d.links.Add(1))))
	if err := os.Link(path, scratch); err != nil {
		return "", err
	}
	defer os.Remove(scratch) // which a rename leaves, if the file was linked already
	info, err := os.Lstat(scratch)
	if err != nil {
		return "", err
	}
	return fileID(info), os.Rename(scratch, d.cached(fileID(info)))
}

func (d *Disk) identifyPath(path string) (id, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return d.identify(file)
}

// identifyEntry opens a file only once, since a log that is reopened may sync its directory once for each segment.
func (d *Disk) identifyEntry(path string) (id, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return "", err
	}
	if _, found := d.linked.Load(fileID(info)); found {
		return fileID(info), nil
	}
	i, err := d.identifyPath(path)
	if err == nil && !i.isDir() {
		d.linked.Store(i, true)
	}
	return i, err
}

// capture returns what a sync would flush now.
func (d *Disk) capture(file *os.File, i id) ([]byte, error) {
	switch {
	case i == unnamed:
		return nil, nil
	case !i.isDir():
		return os.ReadFile(d.cached(i)) // file itself may not be open for reading
	}
	entries, err := d.list(file.Name())
	if err != nil {
		return nil, err
	}
	return json.Marshal(entries)
}

// list reads a directory until it is the same twice, since one reading can miss a file that is being renamed.
func (d *Disk) list(dir string) (listing, error) {
	var before listing
	for {
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		now := listing{}
		for _, entry := range entries {
			i, err := d.identifyEntry(filepath.Join(dir, entry.Name()))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			if err == nil && i != unnamed {
				now[entry.Name()] = i
			}
		}
		if before != nil && maps.Equal(before, now) {
			return now, nil
		}
		before = now
	}
}

// Flush puts all that is in the volume on the platter, as time would. No process may be using the disk.
func (d *Disk) Flush() error {
	inUse := map[string]bool{}
	err := filepath.WalkDir(d.Volume(), func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		i, err := d.identify(file)
		if err != nil {
			return err
		}
		state, err := d.capture(file, i)
		if err != nil {
			return err
		}
		inUse[d.synced(i)], inUse[d.cached(i)] = true, true
		return os.WriteFile(d.synced(i), state, 0o644)
	})
	if err != nil {
		return err
	}
	d.linked.Clear()
	entries, err := os.ReadDir(d.synced(""))
	for _, entry := range entries {
		if path := d.synced(id(entry.Name())); !inUse[path] {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return err
}
