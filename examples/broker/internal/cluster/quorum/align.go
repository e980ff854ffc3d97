package quorum

import (
	"errors"

	"github.com/hashicorp/raft"
)

// A snapshotStore keeps the log and the term in step with the snapshots.
type snapshotStore struct {
	raft.SnapshotStore
	log   raft.LogStore
	flush func() error
}

func (s snapshotStore) Create(
	version raft.SnapshotVersion, index, term uint64, voters raft.Configuration, votersIndex uint64, t raft.Transport,
) (raft.SnapshotSink, error) {
	if err := s.flush(); err != nil { // a snapshot from a later term than the stored one is taken for damage
		return nil, err
	}
	sink, err := s.SnapshotStore.Create(version, index, term, voters, votersIndex, t)
	if err != nil {
		return nil, err
	}
	return &snapshotSink{SnapshotSink: sink, log: s.log, at: position{term, index}}, nil
}

type snapshotSink struct {
	raft.SnapshotSink
	log    raft.LogStore
	at     position
	closed bool
}

// Close is called twice for a voter's own snapshots.
func (s *snapshotSink) Close() error {
	if s.closed {
		return nil
	}
	s.closed = true
	if err := s.SnapshotSink.Close(); err != nil {
		return err
	}
	return align(s.log, s.at)
}

// align drops the entries that a snapshot has overruled. Raft keeps them, and would pass them on as
// a leader, and refuse for ever what follows the snapshot (hashicorp/raft#697). It looks for the
// snapshot's last entry in the log, so one stands in for that. Having none before it, it is never sent.
func align(log raft.LogStore, snapshot position) error {
	first, err := log.FirstIndex()
	if err != nil || first == 0 || first > snapshot.Index {
		return err
	}
	var entry raft.Log
	err = log.GetLog(snapshot.Index, &entry)
	if err == nil && entry.Term == snapshot.Term {
		return nil
	}
	if err != nil && !errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	if first < snapshot.Index {
		if err := log.DeleteRange(first, snapshot.Index-1); err != nil {
			return err
		}
	}
	return log.StoreLog(&raft.Log{Index: snapshot.Index, Term: snapshot.Term, Type: raft.LogNoop})
}

func (s snapshotStore) alignWithNewest() error {
	stored, err := s.List()
	if err != nil || len(stored) == 0 {
		return err
	}
	return align(s.log, position{stored[0].Term, stored[0].Index})
}
