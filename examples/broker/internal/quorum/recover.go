package quorum

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/sluice/sluice/examples/broker/internal/durable"
)

const (
	storeName     = "raft.db"
	witnessName   = "raft.last"
	snapshotsName = "snapshots"

	// ignoredSuffix hides a snapshot from Raft, which takes it for an unfinished one.
	ignoredSuffix = ".tmp"

	copyBytes = 16 << 20 // in one transaction

	remedy = "restore the directory from a backup or, if the other voters are up and current, start with an empty one"
)

// stableKeys is all that Raft stores besides its log.
var stableKeys = []string{"CurrentTerm", "LastVoteTerm", "LastVoteCand"}

// recoverStore checks all that the voter has stored, which Raft and bbolt would believe or panic at.
// It copies what is whole into a new database, so that no damage to the old one's structure lives on.
// If anything that is needed has gone, it changes nothing.
func recoverStore(o Options, snapshots raft.SnapshotStore) (_ *store, err error) {
	found, err := checkSnapshots(o.Dir, snapshots)
	if err != nil {
		return nil, err
	}
	path, fresh := filepath.Join(o.Dir, storeName), &store{witness: filepath.Join(o.Dir, witnessName)}
	reached, _ := durable.ReadJSON[uint64](fresh.witness)
	found.reached = max(found.reached, reached)

	if err := os.RemoveAll(path + ".new"); err != nil {
		return nil, err
	}
	if fresh.BoltStore, err = openBolt(path+".new", false); err != nil {
		return nil, err
	}
	if err := errors.Join(found.copyStore(path, fresh), fresh.Close()); err != nil {
		return nil, errors.Join(err, os.Remove(path+".new"))
	}
	for _, damaged := range found.damaged {
		o.Logger.Warn("setting aside a damaged snapshot, which is not needed", "path", damaged)
		err = errors.Join(err, os.Rename(damaged, damaged+ignoredSuffix))
	}
	if err := errors.Join(err, os.Rename(path+".new", path), durable.Sync(o.Dir)); err != nil {
		return nil, err
	}
	if fresh.BoltStore, err = openBolt(path, false); err != nil {
		return nil, err
	}
	return fresh, nil
}

// findings are what a voter's files show.
type findings struct {
	index, term uint64   // of the newest good snapshot
	reached     uint64   // an index that the voter has had
	damaged     []string // snapshots
}

func checkSnapshots(dir string, snapshots raft.SnapshotStore) (found findings, err error) {
	entries, err := os.ReadDir(filepath.Join(dir, snapshotsName))
	for _, entry := range entries {
		var term, index uint64
		if _, err := fmt.Sscanf(entry.Name(), "%d-%d-", &term, &index); err != nil || strings.HasSuffix(entry.Name(), ignoredSuffix) {
			continue
		}
		found.reached = max(found.reached, index)
		if !isWhole(snapshots, entry.Name(), term, index) {
			found.damaged = append(found.damaged, filepath.Join(dir, snapshotsName, entry.Name()))
		} else if index > found.index {
			found.index, found.term = index, term
		}
	}
	return found, err
}

// isWhole checks what a snapshot's own checksum does not cover. The voters never change, so they date from the first entry.
func isWhole(snapshots raft.SnapshotStore, id string, term, index uint64) bool {
	meta, state, err := snapshots.Open(id)
	if err != nil {
		return false
	}
	defer state.Close()
	size, err := io.Copy(io.Discard, state)
	servers := meta.Configuration.Servers
	return err == nil && meta.Size == size && meta.ID == id && meta.Term == term && meta.Index == index &&
		meta.Version == raft.SnapshotVersionMax && meta.ConfigurationIndex == 1 && len(servers) > 0 &&
		!slices.ContainsFunc(servers, func(s raft.Server) bool { return s.Suffrage != raft.Voter || s.ID == "" || s.Address == "" })
}

func (f *findings) refusal(cause error) error {
	what := storeName + " is damaged"
	if len(f.damaged) > 0 {
		what = fmt.Sprintf("%s is damaged, and %s cannot make up for it", strings.Join(f.damaged, " and "), storeName)
	}
	return fmt.Errorf("%s (%w); %s", what, cause, remedy)
}

func (f *findings) copyStore(path string, to *store) (err error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && f.reached == 0 {
		return nil
	}
	defer func() { // raft-boltdb panics if a bucket's name or an index's length is wrong
		if fault := recover(); fault != nil {
			err = f.refusal(fmt.Errorf("%v", fault))
		}
	}()
	from := new(store)
	if err = checkPages(path); err == nil {
		from.BoltStore, err = openBolt(path, true)
	}
	if err != nil {
		return f.refusal(err)
	}
	defer from.Close()
	first, last, err := f.checkLog(from)
	if err != nil {
		return f.refusal(err)
	}
	for _, key := range stableKeys {
		value, err := from.Get([]byte(key))
		if errors.Is(err, raftboltdb.ErrKeyNotFound) {
			continue
		} else if err != nil {
			return f.refusal(err)
		}
		if err := to.Set([]byte(key), value); err != nil {
			return err
		}
	}
	return copyEntries(from, to, first, last)
}

// checkLog returns the run of good entries that ends the log. Any before it must be in a snapshot.
func (f *findings) checkLog(s *store) (first, last uint64, err error) {
	if last, err = s.LastIndex(); err != nil {
		return 0, 0, err
	}
	if have := max(last, f.index); have < f.reached {
		return 0, 0, fmt.Errorf("the log ends at entry %d, and had reached %d", have, f.reached)
	}
	term := f.term
	for first = last + 1; first > 1; first-- {
		var entry raft.Log
		if err := s.GetLog(first-1, &entry); err != nil && first-1 > f.index {
			return 0, 0, fmt.Errorf("entry %d: %w", first-1, err)
		} else if err != nil {
			break
		}
		term = max(term, entry.Term)
	}
	if current, _ := s.GetUint64([]byte(stableKeys[0])); current < term {
		return 0, 0, errors.New("the current term is missing")
	}
	return first, last, nil
}

func copyEntries(from, to *store, first, last uint64) error {
	for first <= last {
		var entries []*raft.Log
		for size := 0; first <= last && size < copyBytes; first++ {
			entry := new(raft.Log)
			if err := from.GetLog(first, entry); err != nil {
				return err
			}
			entries, size = append(entries, entry), size+len(entry.Data)
		}
		if err := to.StoreLogs(entries); err != nil {
			return err
		}
	}
	return nil
}
