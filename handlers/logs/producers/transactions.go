package producers

import (
	"math"
	"slices"
	"sort"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/protocol/records"
)

const (
	// maxOpenTransactions is how many transactions may be open in one log. One more is told to try again.
	maxOpenTransactions = maxProducers / 2

	// maxEnded is how many uncommitted markers are told apart. Beyond it the oldest count as one, which
	// can only keep the last stable offset lower for longer.
	maxEnded = 1024
)

var (
	errNotTransactional = reject.With(kerr.InvalidTxnState, "the batch is outside its producer's open transaction")
	errEnded            = reject.With(kerr.InvalidTxnState, "the transaction ended while the batch was being verified")
	errStillOpen        = reject.With(kerr.InvalidTxnState, "a transaction of the producer's earlier epoch has not ended")
	errNoProducer       = reject.With(kerr.InvalidRequest, "a marker needs a producer id and an epoch")

	errTooManyOpen = reject.With(kerr.NotEnoughReplicas,
		"a partition may have %d open transactions", maxOpenTransactions)
)

// A Transaction is open in a log: it has a batch there, and no marker yet.
type Transaction struct {
	ProducerID int64 `json:"producer"`
	First      int64 `json:"first"` // the offset of its first batch
	Since      int64 `json:"since"` // when this state saw that, in Unix milliseconds
}

// A Range is a transaction that has ended: the offsets of its first batch, and of its marker.
type Range struct {
	ProducerID int64 `json:"producer"`
	First      int64 `json:"first"`
	Last       int64 `json:"last"`
}

// An Ending is what is kept of a marker.
type Ending struct {
	Offset           int64 `json:"offset"`
	CoordinatorEpoch int32 `json:"coordinator_epoch"`

	// Earlier says that it ended a transaction of an epoch before its own.
	Earlier bool `json:"earlier,omitempty"`
}

// checkVerified keeps a batch from opening a transaction whose marker has already come, and which
// nothing would then end (KIP-890).
func (s *State) checkVerified(p *Producer, epoch int16, v *Verified) error {
	unverified := ErrUnverified
	var ended int64
	if p.Epoch == epoch && p.Serial > 0 {
		unverified, ended = UnverifiedError{p.Serial}, p.Serial
	}
	if v == nil || p.Marker == nil && v.End < s.forgottenBelow {
		return unverified
	}
	overtaken := p.Marker != nil && p.Marker.Offset >= v.End && p.Epoch == epoch && !p.Marker.Earlier
	switch {
	case overtaken && !v.Implicit:
		return errEnded
	case overtaken, v.Serial < ended: // the marker was most likely the last transaction's, and the coordinator can tell
		return unverified
	}
	return nil
}

func (s *State) checkRoom(p *Producer, epoch int16) error {
	switch {
	case p.InTransaction && p.Epoch != epoch: // one marker would decide both
		return errStillOpen
	case !p.InTransaction && len(s.Open) >= maxOpenTransactions:
		return errTooManyOpen
	}
	return nil
}

// CheckMarker refuses a marker from a producer's earlier epoch, or from an earlier coordinator.
//
// From transaction version 2 a marker has a higher epoch than its transaction, so one with the epoch
// of an open transaction is a late copy of the last one's (KIP-1228). Before that, its serial tells.
//
// Either names a transaction, whose outcome was durable before any coordinator sent a marker. So only a marker with
// neither is fenced by a coordinator's epoch, and a wrong one in an abort by hand cannot shut the coordinator out.
func (s *State) CheckMarker(m records.Marker, transactionVersion int8) error {
	p, known := s.Producers[m.ProducerID]
	switch {
	case m.ProducerID < 0 || m.ProducerEpoch < 0:
		return errNoProducer
	case !known:
		return nil
	case m.ProducerEpoch < p.Epoch:
		return errOldEpoch(m.ProducerEpoch, p.Epoch)
	case transactionVersion >= 2 && m.ProducerEpoch == p.Epoch && p.InTransaction && p.Epoch < math.MaxInt16:
		return reject.With(kerr.InvalidProducerEpoch, "the marker is for the transaction before epoch %d's", p.Epoch)
	case p.hasHad(m) && (m.Serial < p.Serial || p.InTransaction):
		return reject.With(kerr.InvalidProducerEpoch, "the marker is for an earlier transaction of epoch %d", p.Epoch)
	case transactionVersion < 2 && m.Serial == 0 && p.Marker != nil && m.CoordinatorEpoch < p.Marker.CoordinatorEpoch:
		return reject.With(kerr.TransactionCoordinatorFenced,
			"the coordinator has moved on from epoch %d to %d", m.CoordinatorEpoch, p.Marker.CoordinatorEpoch)
	}
	return nil
}

// hasHad reports whether a marker's serial shows it to be a copy.
func (p *Producer) hasHad(m records.Marker) bool {
	return p.Marker != nil && m.ProducerEpoch == p.Epoch && 0 < m.Serial && m.Serial <= p.Serial
}

func (s *State) end(p *Producer, m records.Marker, offset, committed int64) {
	s.MarkersEnd = offset + 1
	ending := Ending{Offset: offset, Earlier: p.InTransaction && p.Epoch < m.ProducerEpoch}
	if p.hasHad(m) { // it must not pass for the end of a transaction that is being verified
		ending = *p.Marker
	}
	ending.CoordinatorEpoch = m.CoordinatorEpoch
	p.enter(m.ProducerEpoch)
	p.Marker, p.Serial = &ending, max(p.Serial, m.Serial)
	p.InTransaction = false
	i := slices.IndexFunc(s.Open, func(t Transaction) bool { return t.ProducerID == m.ProducerID })
	if i < 0 {
		return
	}
	ended := Range{ProducerID: m.ProducerID, First: s.Open[i].First, Last: offset}
	s.Open = slices.Delete(s.Open, i, i+1)
	s.hold(ended, committed)
	if !m.Commit {
		s.Aborted.add(ended)
	}
}

// hold keeps a transaction unstable until its marker is committed, since until then that could be lost.
func (s *State) hold(ended Range, committed int64) {
	held := s.endedFrom(committed)
	for len(held) > 0 && held[len(held)-1].First > ended.First { // it lies within the new one
		held = held[:len(held)-1]
	}
	if len(held) == maxEnded {
		held[1].First = held[0].First
		held = held[1:]
	}
	held = append(held, ended)
	s.Ended = held
}

func (s *State) endedFrom(offset int64) []Range {
	return s.Ended[sort.Search(len(s.Ended), func(i int) bool { return s.Ended[i].Last >= offset }):]
}

// LastStable returns the offset below which every transaction has a marker that is below the high
// watermark. It may be below the log's start.
func (s *State) LastStable(highWatermark int64) int64 {
	stable := highWatermark
	if len(s.Open) > 0 {
		stable = min(stable, s.Open[0].First)
	}
	if held := s.endedFrom(highWatermark); len(held) > 0 {
		stable = min(stable, held[0].First)
	}
	return stable
}
