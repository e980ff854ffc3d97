package quorum

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
)

// maxCount leaves terms and indexes room to grow without wrapping.
const maxCount = math.MaxInt64 / 2

var errOutOfRange = errors.New("a term or an index is out of range")

// check refuses what no voter would send. Raft trusts its peers: it panics on a gap in the log, an
// unknown kind of entry or an unreadable list of voters, some of them after storing it.
func (t *transport) check(request raft.WithRPCHeader) error {
	header := request.GetRPCHeader()
	sender := raft.ServerID(header.ID)
	question, _ := request.(*preVoteRequest)
	onlyAsks := question != nil && question.Report != nil // as a node must, before it has a seat
	if !onlyAsks && t.contact(sender) == nil || !bytes.Equal(header.Addr, header.ID) {
		return reject.With(kerr.CoordinatorLoadInProgress, "the sender, %.20q, is not one of the other voters", sender)
	}
	switch req := request.(type) {
	case *raft.AppendEntriesRequest:
		return t.checkEntries(req)
	case *raft.RequestVoteRequest:
		return checkPosition(req.Term, req.LastLogTerm, req.LastLogIndex)
	case *preVoteRequest:
		return checkPosition(req.Term, req.LastLogTerm, req.LastLogIndex)
	case *raft.InstallSnapshotRequest:
		if req.SnapshotVersion != raft.SnapshotVersionMax {
			return errors.New("the snapshot is of an unknown version")
		}
		if err := t.checkSeats(req.Configuration, req.ConfigurationIndex, req.LastLogIndex); err != nil {
			return err
		}
		return checkPosition(req.Term, req.LastLogTerm, req.LastLogIndex)
	}
	return nil
}

// checkSeats checks a configuration that dates from an index of a log that has reached last.
func (t *transport) checkSeats(encoded []byte, index, last uint64) error {
	all, err := decodeSeats(encoded)
	switch {
	case err != nil || !all.fit(index, last):
		return errBadSeats
	case all.haveChanged() && t.options.Network.Reached() < metadata.SecondLevel:
		return errors.New("the voters cannot change at the first feature level")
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
		case index == 1 && (entry.Type != raft.LogConfiguration || entry.Term != 1):
			return errors.New("the first entry is not the list of voters")
		case entry.Type == raft.LogConfiguration:
			if err := t.checkSeats(entry.Data, index, index); err != nil {
				return err
			}
		case entry.Type != raft.LogCommand && entry.Type != raft.LogNoop || len(entry.Data) > MaxEntryBytes:
			return fmt.Errorf("entry %d is not a command of at most %d bytes", index, MaxEntryBytes)
		}
		term = entry.Term
	}
	return errors.Join(checkPosition(req.Term, req.PrevLogTerm, req.PrevLogEntry), checkPosition(req.Term, term, index))
}
