package quorum

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
)

const (
	storeName     = "raft.db"
	witnessName   = "raft.last"
	snapshotsName = "snapshots"
	asideName     = "damaged"

	copyBytes = 16 << 20 // in one transaction
)

// A damageError says that something the voter needs has gone from its files.
type damageError struct{ error }

// recoverStore checks all that the voter has stored, which Raft and bbolt would believe or panic at.
// It calls forget before going on with less than the voter may have had. A lone voter has nobody to
// learn from, so if anything that it needs has gone, it changes nothing and fails.
func recoverStore(o Options, snapshots *snapshotFiles, forget func(why string) error) (*store, error) {
	err := mend(o, snapshots, forget)
	if damage, ok := errors.AsType[damageError](err); ok {
		if o.isAlone() {
			return nil, fmt.Errorf("%w, and no other voter has a copy; restore the data directory from a backup", err)
		}
		if err := forget(damage.Error()); err != nil {
			return nil, err
		}
		if err := setAside(o); err != nil {
			return nil, err
		}
		err = mend(o, snapshots, forget)
	}
	if err != nil {
		return nil, err
	}
	s, err := openStore(filepath.Join(o.Dir, storeName), false)
	if err != nil {
		return nil, err
	}
	s.witness = filepath.Join(o.Dir, witnessName)
	if err := s.view(stableBucket, s.load); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.roomNeeded(0)
	return s, nil
}

// mend leaves a database that is fit to be written. If it finds one, it needs no room on the disk.
func mend(o Options, snapshots *snapshotFiles, forget func(why string) error) error {
	found, err := checkSnapshots(snapshots)
	if err != nil {
		return err
	}
	path := filepath.Join(o.Dir, storeName)
	reached, _ := durable.ReadJSON[uint64](filepath.Join(o.Dir, witnessName))
	found.reached = max(found.reached, reached)
	old, err := found.checkStore(path)
	if err != nil {
		return err
	}
	if old != nil {
		defer old.Close()
	}
	if found.torn {
		o.Logger.Warn("a meta page is torn, so the last write may be missing", "path", path)
		if err := forget("its last write may be missing"); err != nil {
			return err
		}
	}
	for _, damaged := range found.damaged {
		o.Logger.Warn("setting aside a damaged snapshot, which is not needed", "path", damaged)
		if err := os.Rename(damaged, damaged+ignoredSuffix); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(path + ".new"); err != nil {
		return err
	}
	if old != nil && found.flaws == (flaws{}) {
		return nil
	}
	if err := found.copyStore(old, path+".new"); err != nil {
		return errors.Join(err, os.RemoveAll(path+".new"))
	}
	if err := os.Rename(path+".new", path); err != nil {
		return err
	}
	return durable.Sync(o.Dir)
}

// setAside keeps the voter's files for the operator. Each replaces only its own namesake, so that a
// second attempt after a crash keeps what the first had moved.
func setAside(o Options) error {
	aside := filepath.Join(o.Dir, asideName)
	o.Logger.Warn("setting aside the voter's files", "to", aside)
	if err := durable.MkdirAll(aside); err != nil {
		return err
	}
	// The snapshots go last, because every start makes their directory anew.
	for _, name := range []string{storeName, witnessName, snapshotsName} {
		from, to := filepath.Join(o.Dir, name), filepath.Join(aside, name)
		if _, err := os.Stat(from); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := os.RemoveAll(to); err != nil {
			return err
		}
		if err := os.Rename(from, to); err != nil {
			return err
		}
	}
	if err := durable.Sync(aside); err != nil {
		return err
	}
	return durable.MkdirAll(filepath.Join(o.Dir, snapshotsName))
}

// findings are what a voter's files show.
type findings struct {
	flaws
	snapshot    position // the newest good one
	reached     uint64   // an index that the voter has had
	damaged     []string // snapshots
	first, last uint64   // of the run of good entries that ends the log
}

func checkSnapshots(snapshots *snapshotFiles) (found findings, err error) {
	names, err := snapshots.names()
	for _, name := range names {
		found.reached = max(found.reached, name.at.Index)
		if !isWhole(snapshots, name) {
			found.damaged = append(found.damaged, filepath.Join(snapshots.dir, name.id))
		} else if name.at.Index > found.snapshot.Index {
			found.snapshot = name.at
		}
	}
	return found, err
}

// isWhole also checks what a snapshot's checksums do not cover.
func isWhole(snapshots *snapshotFiles, name snapshotName) bool {
	meta, _, err := snapshots.Open(name.id)
	if err != nil {
		return false
	}
	all, err := seatsOf(meta.Configuration)
	return position{meta.Term, meta.Index} == name.at && meta.Version == raft.SnapshotVersionMax &&
		err == nil && all.fit(meta.ConfigurationIndex, meta.Index)
}

func (f *findings) damage(cause error) error {
	if len(f.damaged) == 0 {
		return damageError{fmt.Errorf("%s is damaged (%w)", storeName, cause)}
	}
	snapshots := strings.Join(f.damaged, " and ")
	return damageError{fmt.Errorf("%s is damaged, and %s cannot make up for it (%w)", snapshots, storeName, cause)}
}

// checkStore returns the database, open for reading, or nil if the voter has never had one.
func (f *findings) checkStore(path string) (*store, error) {
	file, err := os.Open(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && f.reached == 0:
		return nil, nil //nolint:nilnil // as the comment says
	case errors.Is(err, fs.ErrNotExist):
		return nil, f.damage(err)
	case err != nil:
		return nil, err
	}
	defer file.Close()
	f.flaws, err = checkPages(file)
	if err != nil {
		return nil, f.damage(err)
	}
	s, err := openStore(path, true)
	if err != nil {
		return nil, err
	}
	if err := f.checkContents(s); err != nil {
		return nil, errors.Join(f.damage(err), s.Close())
	}
	return s, nil
}

// checkContents finds the run of good entries that ends the log. Any before it must be in a snapshot.
func (f *findings) checkContents(s *store) (err error) {
	defer func() { // bbolt and msgpack panic at some lengths
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault)
		}
	}()
	if err := s.view(stableBucket, s.load); err != nil {
		return err
	}
	f.last, err = s.LastIndex()
	if err != nil {
		return err
	}
	if have := max(f.last, f.snapshot.Index); have < f.reached {
		return fmt.Errorf("the log ends at entry %d, and had reached %d", have, f.reached)
	}
	term := f.snapshot.Term
	for f.first = f.last + 1; f.first > 1; f.first-- {
		var entry raft.Log
		err := s.GetLog(f.first-1, &entry)
		if err != nil && f.first-1 > f.snapshot.Index {
			return fmt.Errorf("entry %d: %w", f.first-1, err)
		}
		if err != nil {
			break
		}
		term = max(term, entry.Term)
	}
	if s.savedTerm() < term {
		return errors.New("the current term is missing")
	}
	return s.view(logBucket, func(log *bbolt.Bucket) error {
		var count uint64
		err := log.ForEach(func(_, _ []byte) error {
			count++
			return nil
		})
		f.untidy = f.untidy || count != f.last+1-f.first
		return err
	})
}

// copyStore puts what is whole into a new database, so that no damage to the old one's structure lives on.
func (f *findings) copyStore(from *store, path string) (err error) {
	to, err := openStore(path, false)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, to.Close()) }()
	if from != nil {
		to.changed = from.saved
	}
	if err := to.update(0, func(*bbolt.Bucket) error { return nil }); err != nil || from == nil {
		return err
	}
	for next := f.first; next <= f.last; {
		var entries []*raft.Log
		for size := 0; next <= f.last && size < copyBytes; next++ {
			entry := new(raft.Log)
			if err := from.GetLog(next, entry); err != nil {
				return err
			}
			entries = append(entries, entry)
			size += len(entry.Data)
		}
		if err := to.StoreLogs(entries); err != nil {
			return err
		}
	}
	return nil
}
