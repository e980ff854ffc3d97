package faultydisk

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
)

// DropAll is the seed with which nothing survives that was not synced.
const DropAll uint64 = 0

const sectorBytes = 512

// An outage decides what becomes of each change that was not synced.
type outage struct {
	disk       *Disk
	random     *rand.Rand
	mercy      float64 // the chance that a change had reached the platter by itself
	selfSynced []string
	cached     map[id]listing // of the directories that exist
	restored   map[id]bool
}

// LosePower drops, tears or keeps each change that was not synced, and gives the machine a new boot
// id. A file that had not changed is not touched, so nobody takes it for a copy. No process may be using the disk.
//
// The files and directories with the names in selfSynced are a library's, whose syncs the disk
// cannot see: only their own entries are at risk.
func (d *Disk) LosePower(seed uint64, selfSynced ...string) error {
	o := outage{
		disk: d, random: rand.New(rand.NewPCG(seed, 0)), selfSynced: selfSynced,
		cached: map[id]listing{}, restored: map[id]bool{},
	}
	if seed != DropAll {
		o.mercy = []float64{0, 0.3, 0.6, 0.9}[o.random.IntN(4)]
	}
	root, err := d.identifyPath(d.Volume())
	if err != nil {
		return err
	}
	if err := o.dismantle(root, d.Volume()); err != nil {
		return err
	}
	return errors.Join(o.restoreDir(root, d.Volume(), false), d.Flush(), d.reboot())
}

func (o *outage) spares() bool { return o.random.Float64() < o.mercy }

// dismantle moves a directory, and each within it, to the name that [Disk.cached] gives.
func (o *outage) dismantle(dir id, path string) error {
	entries, err := o.disk.list(path)
	o.cached[dir] = entries
	for name, entry := range entries {
		if entry.isDir() {
			err = errors.Join(err, o.dismantle(entry, filepath.Join(path, name)))
		}
	}
	return errors.Join(err, os.Rename(path, o.disk.cached(dir)))
}

func (o *outage) restoreDir(dir id, to string, whole bool) error {
	entries := o.cached[dir]
	if !whole {
		synced, err := o.syncedListing(dir)
		if err != nil {
			return err
		}
		entries = o.mixEntries(synced, entries)
	}
	err := os.Rename(o.disk.cached(dir), to)
	if errors.Is(err, fs.ErrNotExist) { // its removal is undone
		err = os.Mkdir(to, 0o755)
	}
	for name, entry := range o.cached[dir] {
		if entries[name] != entry || o.restored[entry] {
			err = errors.Join(err, os.RemoveAll(filepath.Join(to, name)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		restore := o.restoreFile
		if entries[name].isDir() {
			restore = o.restoreDir
		}
		err = errors.Join(err, restore(entries[name], filepath.Join(to, name), whole || slices.Contains(o.selfSynced, name)))
	}
	return err
}

func (o *outage) syncedListing(dir id) (entries listing, err error) {
	data, err := os.ReadFile(o.disk.synced(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &entries)
	return entries, err
}

// mixEntries keeps changes in no order, except that a directory's renames stand or fall together.
func (o *outage) mixEntries(synced, cached listing) listing {
	moved := map[id]bool{}
	stayed := slices.Collect(maps.Values(cached))
	for name, entry := range synced {
		moved[entry] = cached[name] != entry && slices.Contains(stayed, entry)
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(synced)), maps.Keys(cached))
	slices.Sort(names)
	mixed, renamesSpared := listing{}, o.spares()
	for _, name := range slices.Compact(names) {
		spared := o.spares()
		if moved[synced[name]] || moved[cached[name]] {
			spared = renamesSpared
		}
		entry := synced[name]
		if spared {
			entry = cached[name]
		}
		if entry != "" {
			mixed[name] = entry
		}
	}
	return mixed
}

func (o *outage) restoreFile(file id, to string, whole bool) error {
	cached, err := os.ReadFile(o.disk.cached(file))
	if err != nil {
		return err
	}
	if o.restored[file] { // it was moved between directories, and is now in both
		return os.WriteFile(to, cached, 0o644)
	}
	o.restored[file] = true
	if err := os.Link(o.disk.cached(file), to); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	synced, err := os.ReadFile(o.disk.synced(file))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if whole || bytes.Equal(synced, cached) {
		return nil
	}
	return os.WriteFile(to, o.mixSectors(synced, cached), 0o644)
}

// mixSectors gives a file any length between its two, and each sector from either. One that was never written is zeros.
func (o *outage) mixSectors(synced, cached []byte) []byte {
	length := len(synced)
	switch {
	case o.spares():
		length = len(cached)
	case o.spares() && len(cached) > length:
		length += o.random.IntN(len(cached) - length)
	}
	mixed := make([]byte, length)
	copy(mixed, synced)
	for at := 0; at < min(length, len(cached)); at += sectorBytes {
		if o.spares() {
			copy(mixed[at:], cached[at:min(at+sectorBytes, len(cached))])
		}
	}
	return mixed
}
