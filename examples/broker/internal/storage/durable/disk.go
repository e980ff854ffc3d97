package durable

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A Disk takes every call that needs room, or that waits for the hardware. Renames, truncations and
// removals do neither, and last only once the file or its directory has been synced.
type Disk interface {
	WriteAt(file *os.File, data []byte, offset int64) (int, error)
	MkdirAll(path string) error

	// Sync flushes a file's contents, or a directory's entries.
	Sync(file *os.File) error

	// Commit runs a library's call that writes about size bytes and syncs them by itself.
	Commit(size int, call func() error) error

	// Space measures the file system that holds a path.
	Space(path string) (totalBytes, usableBytes int64, err error)
}

// Device is the operating system, unless a test has put a faulty disk in its place before any use.
var Device Disk = system{}

type system struct{}

func (system) WriteAt(file *os.File, data []byte, offset int64) (int, error) {
	return file.WriteAt(data, offset)
}

func (system) MkdirAll(path string) error            { return os.MkdirAll(path, 0o755) }
func (system) Sync(file *os.File) error              { return file.Sync() }
func (system) Commit(_ int, call func() error) error { return call() }

func (system) Space(path string) (totalBytes, usableBytes int64, err error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return 0, 0, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	block := int64(stat.Bsize) //nolint:unconvert // the type differs between systems
	return int64(stat.Blocks) * block, int64(stat.Bavail) * block, nil
}

// NewWriter writes a file from its start, through [Device].
func NewWriter(file *os.File) io.Writer { return &writer{file: file} }

type writer struct {
	file   *os.File
	offset int64
}

func (w *writer) Write(data []byte) (int, error) {
	n, err := Device.WriteAt(w.file, data, w.offset)
	w.offset += int64(n)
	return n, err
}
