package faultydisk

import (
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
	paths      map[id]string // of the directories that exist
}

// LosePower drops, tears or keeps each change that was not synced, and gives the machine a new boot
// id. No process may be using the disk. The files and directories with the names in selfSynced are
// a library's, whose syncs the disk cannot see: only their own entries are at risk.
func (d *Disk) LosePower(seed uint64, selfSynced ...string) error {
	o := outage{disk: d, random: rand.New(rand.NewPCG(seed, 0)), selfSynced: selfSynced, paths: map[id]string{}}
	if seed != DropAll {
		o.mercy = []float64{0, 0.3, 0.6, 0.9}[o.random.IntN(4)]
	}
	root, err := d.identifyPath(d.Volume())
	if err != nil {
		return err
	}
	after := filepath.Join(d.dir, "after")
	if err := errors.Join(o.survey(root, d.Volume()), o.restoreDir(root, after, false)); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(d.Volume()), os.Rename(after, d.Volume()), d.Flush(), d.reboot())
}

func (o *outage) spares() bool { return o.random.Float64() < o.mercy }

func (o *outage) survey(dir id, path string) error {
	o.paths[dir] = path
	entries, err := o.disk.list(path)
	for name, entry := range entries {
		if entry.isDir() {
			err = errors.Join(err, o.survey(entry, filepath.Join(path, name)))
		}
	}
	return err
}

func (o *outage) restoreDir(dir id, to string, whole bool) error {
	synced, cached, err := o.listings(dir)
	if err != nil {
		return err
	}
	if !whole {
		cached = o.mixEntries(synced, cached)
	}
	err = os.Mkdir(to, 0o755)
	for _, name := range slices.Sorted(maps.Keys(cached)) {
		restore := o.restoreFile
		if cached[name].isDir() {
			restore = o.restoreDir
		}
		err = errors.Join(err, restore(cached[name], filepath.Join(to, name), whole || slices.Contains(o.selfSynced, name)))
	}
	return err
}

func (o *outage) listings(dir id) (synced, cached listing, err error) {
	data, err := os.ReadFile(o.disk.synced(dir))
	if err == nil {
		err = json.Unmarshal(data, &synced)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	if o.paths[dir] == "" {
		return synced, nil, nil
	}
	cached, err = o.disk.list(o.paths[dir])
	return synced, cached, err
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
	if whole { // it stays the same file, so that a voter does not take it for a copy
		return os.Link(o.disk.cached(file), to)
	}
	contents, err := os.ReadFile(o.disk.cached(file))
	if err != nil {
		return err
	}
	synced, err := os.ReadFile(o.disk.synced(file))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(to, o.mixSectors(synced, contents), 0o644)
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
