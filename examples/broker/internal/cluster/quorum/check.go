package quorum

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"github.com/hashicorp/raft"
)

// maxCount leaves terms and indexes room to grow without wrapping.
const maxCount = math.MaxInt64 / 2

var (
	errOutOfRange  = errors.New("a term or an index is out of range")
	errOtherVoters = errors.New("the sender has another list of voters")
)

// check refuses what no voter would send. Raft trusts its peers: it panics on a gap in the log, an
// unknown kind of entry or an unreadable list of voters, some of them after storing it.
func (t *transport) check(request raft.WithRPCHeader) error {
	header := request.GetRPCHeader()
	sender := raft.ServerID(header.ID)
	if t.peers[sender] == nil || !bytes.Equal(header.Addr, header.ID) {
		return fmt.Errorf("the sender, %.20q, is not one of the other voters", sender)
	}
	switch req := request.(type) {
	case *raft.AppendEntriesRequest:
		return t.checkEntries(req)
	case *raft.RequestVoteRequest:
		return checkPosition(req.Term, req.LastLogTerm, req.LastLogIndex)
	case *preVoteRequest:
		return checkPosition(req.Term, req.LastLogTerm, req.LastLogIndex)
	case *raft.InstallSnapshotRequest:
		if req.SnapshotVersion != raft.SnapshotVersionMax || !bytes.Equal(req.Configuration, t.voters) || req.ConfigurationIndex != 1 {
			return errOtherVoters
		}
		return checkPosition(req.Term, req.LastLogTerm, req.LastLogIndex)
	}
	return nil
}

// checkPosition checks a place in the log of a voter that is in the given term.
func checkPosition(term, logTerm, index uint64) error {
	if term == 0 || term > maxCount || logTerm > term || index > maxCount || (logTerm == 0) != (index == 0) {
		return errOutOfRange
	}
	return nil
}

func (t *transport) checkEntries(req *raft.AppendEntriesRequest) error {
	index, term := req.PrevLogEntry, req.PrevLogTerm
	for _, entry := range req.Entries {
		switch index++; {
		case entry == nil || entry.Index != index || entry.Term < max(term, 1):
			return fmt.Errorf("entry %d is missing or out of order", index)
		case index == 1: // every voter has written the same one for itself
			if entry.Type != raft.LogConfiguration || entry.Term != 1 || !bytes.Equal(entry.Data, t.voters) {
				return errOtherVoters
			}
		case entry.Type != raft.LogCommand && entry.Type != raft.LogNoop || len(entry.Data) > MaxEntryBytes:
			return fmt.Errorf("entry %d is not a command of at most %d bytes", index, MaxEntryBytes)
		}
		term = entry.Term
	}
	return errors.Join(checkPosition(req.Term, req.PrevLogTerm, req.PrevLogEntry), checkPosition(req.Term, term, index))
}
