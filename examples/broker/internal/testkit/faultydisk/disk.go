// Package faultydisk is a disk for tests. It can fill, slow down, fail and lose power.
//
// Files are real, and stand for the page cache. Each sync copies what it would have flushed to the
// platter, and a loss of power rebuilds the files from that. All of a disk's state is in its
// directory, so a test can share it with the processes that it starts:
//
//	volume/          what the broker sees
//	platter/         each file's contents and each directory's entries at its last sync
//	conditions.json  how the disk behaves now
package faultydisk

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

const envName = "SLUICE_TEST_DISK"

// Disk is a [durable.Disk] for the files under its Volume.
type Disk struct {
	dir string

	links  atomic.Int64 // counts scratch names
	linked sync.Map     // the ids of files that are known to have a link on the platter
	roomMu sync.Mutex   // held from finding room until it is used
	turns  sync.Map     // a *sync.Mutex for each id, so that an earlier sync never lands after a later one
}

// Conditions are how a disk behaves. The zero value is a sound disk.
type Conditions struct {
	Capacity  int64 // in bytes of files, or 0 for no limit
	SyncDelay time.Duration
	SyncsFail bool // and flush nothing
}

// New makes an empty disk in dir.
func New(dir string) (*Disk, error) {
	d := &Disk{dir: dir}
	if err := errors.Join(os.MkdirAll(d.Volume(), 0o755), os.MkdirAll(d.synced(""), 0o755)); err != nil {
		return nil, err
	}
	return d, errors.Join(d.Set(Conditions{}), d.Flush(), d.reboot())
}

// Env is an addition to a process's environment, for [Attach].
func (d *Disk) Env() string { return envName + "=" + d.dir }

// Attach makes the disk that the environment names this process's device. It returns nil if there is none.
func Attach() *Disk {
	dir := os.Getenv(envName)
	if dir == "" {
		return nil
	}
	d := &Disk{dir: dir}
	durable.Device = d
	return d
}

// Volume is where the disk is mounted.
func (d *Disk) Volume() string { return filepath.Join(d.dir, "volume") }

// BootID changes with each loss of power.
func (d *Disk) BootID() string {
	id, err := os.ReadFile(filepath.Join(d.dir, "boot"))
	if err != nil {
		panic(err)
	}
	return string(id)
}

func (d *Disk) reboot() error { return replace(filepath.Join(d.dir, "boot"), []byte(rand.Text())) }

// Set takes effect from the next call on the disk, in any process.
func (d *Disk) Set(c Conditions) error {
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return replace(filepath.Join(d.dir, "conditions.json"), data)
}

func (d *Disk) conditions() (c Conditions) {
	data, err := os.ReadFile(filepath.Join(d.dir, "conditions.json"))
	if err := errors.Join(err, json.Unmarshal(data, &c)); err != nil {
		panic(err)
	}
	return c
}

// Used returns the bytes in the volume's files.
func (d *Disk) Used() (bytes int64) {
	_ = filepath.Walk(d.Volume(), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() { // one that has just been removed takes no room
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}

// Space fails when syncs do. A disk with no limit has a terabyte free.
func (d *Disk) Space(path string) (totalBytes, usableBytes int64, err error) {
	switch c := d.conditions(); {
	case c.SyncsFail:
		return 0, 0, &fs.PathError{Op: "statfs", Path: path, Err: syscall.EIO}
	case c.Capacity == 0:
		return 1 << 40, 1 << 40, nil
	default:
		return c.Capacity, max(c.Capacity-d.Used(), 0), nil
	}
}

// WriteAt writes as much as there is room for.
func (d *Disk) WriteAt(file *os.File, data []byte, offset int64) (int, error) {
	capacity := d.conditions().Capacity
	if capacity == 0 {
		return file.WriteAt(data, offset)
	}
	d.roomMu.Lock()
	defer d.roomMu.Unlock()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	fits := max(info.Size()+max(capacity-d.Used(), 0)-offset, 0)
	if fits >= int64(len(data)) {
		return file.WriteAt(data, offset)
	}
	n, err := file.WriteAt(data[:fits], offset)
	if err != nil {
		return n, err
	}
	return n, &fs.PathError{Op: "write", Path: file.Name(), Err: syscall.ENOSPC}
}

// MkdirAll needs some room, unless the directory exists.
func (d *Disk) MkdirAll(path string) error {
	if _, err := os.Stat(path); err != nil && !d.hasRoom(1) {
		return &fs.PathError{Op: "mkdir", Path: path, Err: syscall.ENOSPC}
	}
	return os.MkdirAll(path, 0o755)
}

func (d *Disk) hasRoom(size int) bool {
	capacity := d.conditions().Capacity
	return capacity == 0 || size == 0 || d.Used()+int64(size) <= capacity
}

// Sync flushes only what was there when it began.
func (d *Disk) Sync(file *os.File) error {
	id, err := d.identify(file)
	if err != nil {
		return err
	}
	turn, _ := d.turns.LoadOrStore(id, new(sync.Mutex))
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	state, err := d.capture(file, id)
	if err != nil {
		return err
	}
	if err := d.spin(file.Name()); err != nil {
		return err
	}
	return replace(d.synced(id), state)
}

// Commit fails before the call, if it fails.
func (d *Disk) Commit(size int, call func() error) error {
	if !d.hasRoom(size) {
		return &fs.PathError{Op: "write", Path: d.Volume(), Err: syscall.ENOSPC}
	}
	if err := d.spin(d.Volume()); err != nil {
		return err
	}
	return call()
}

// spin is the part of a sync that can be slow or fail. A change of conditions ends the wait.
func (d *Disk) spin(path string) error {
	for began := time.Now(); time.Since(began) < d.conditions().SyncDelay; {
		time.Sleep(5 * time.Millisecond)
	}
	if d.conditions().SyncsFail {
		return &fs.PathError{Op: "sync", Path: path, Err: syscall.EIO}
	}
	return nil
}

// replace leaves a whole file, whenever the process is killed.
func replace(path string, data []byte) error {
	if err := os.WriteFile(path+".new", data, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
