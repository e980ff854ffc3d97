package producers

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/protocol/records"
)

// A State is what one log's batches say of their producers and transactions. Its size is bounded, however
// long the log, and at most 5,000 transactions may be open. Its JSON form is stable, and may be stored.
// It is not safe for concurrent use.
type State struct {
	Producers    Table `json:"producers,omitempty"`
	ExpiredBelow int64 `json:"expired_below,omitempty"` // producers with lower ids may have expired

	Open       []Transaction `json:"open,omitempty"`  // oldest first
	Ended      []Range       `json:"ended,omitempty"` // whose markers may be uncommitted; rising in First and in Last
	Aborted    Aborted       `json:"aborted,omitzero"`
	MarkersEnd int64         `json:"markers_end,omitempty"` // the offset after the last marker

	forgottenBelow int64 // producers that last wrote below this offset may have been forgotten
}

// Verified says that a coordinator has accepted a partition as part of a transaction. That may have
// ended since, so it also says how the log stood before the coordinator was asked.
type Verified struct {
	LeaderEpoch int32
	End         int64
	Serial      int64 // the coordinator knew of a later transaction than this; see [UnverifiedError]

	// Implicit says that the producer has a new epoch, and so starts at sequence 0, in each transaction.
	Implicit bool
}

// In returns nil if the leader epoch has changed, as the log may then have been cut. v may be nil.
func (v *Verified) In(leaderEpoch int32) *Verified {
	if v == nil || v.LeaderEpoch != leaderEpoch {
		return nil
	}
	return v
}

// ErrUnverified refuses a batch that would open a transaction, until its coordinator has been asked.
var ErrUnverified = reject.With(kerr.NotEnoughReplicas, "the transaction has not been verified with its coordinator")

// An UnverifiedError is [ErrUnverified] with the [records.Marker.Serial] of the last transaction that ended in
// the batch's epoch. A coordinator that knows of no later one has been deposed, and may not know that yet.
type UnverifiedError struct{ Serial int64 }

// Error returns the text of [ErrUnverified].
func (UnverifiedError) Error() string { return ErrUnverified.Error() }

// Unwrap returns [ErrUnverified].
func (UnverifiedError) Unwrap() error { return ErrUnverified }

// Check is [Table.Check] with the rules of transactions. Whole says that the state has seen the log
// from its start, and verified may be nil.
func (s *State) Check(header records.Batch, whole bool, verified *Verified) (original int64, repeated bool, err error) {
	stamp := StampOf(header)
	if stamp.ID < 0 {
		return 0, false, nil
	}
	p, known := s.Producers[stamp.ID]
	startsAtZero := whole && stamp.ID >= s.ExpiredBelow && s.Producers.isRoomy()
	switch {
	case known && stamp.Epoch < p.Epoch:
		return 0, false, errOldEpoch(stamp.Epoch, p.Epoch)
	case !header.Transactional() && p.InTransaction:
		return 0, false, errNotTransactional
	case !header.Transactional():
	case !p.InTransaction || p.Epoch != stamp.Epoch:
		if err := cmp.Or(s.checkVerified(&p, stamp.Epoch, verified), s.checkRoom(&p, stamp.Epoch)); err != nil {
			return 0, false, err
		}
		startsAtZero = startsAtZero || verified.Implicit
	}
	return p.check(stamp, known, startsAtZero)
}

// Add notes the log's next batch, of which it needs only the header unless that is a marker's.
// Committed is the high watermark, or any lower offset.
func (s *State) Add(b records.Batch, committed int64) {
	stamp := StampOf(b)
	if stamp.ID < 0 {
		return
	}
	p := s.Producers[stamp.ID]
	if b.Control() {
		marker, err := b[:min(int64(len(b)), b.Size())].Marker()
		if err != nil { // it has been emptied, or is of a kind that ends nothing
			return
		}
		s.end(&p, marker, b.BaseOffset(), committed)
	} else {
		p.add(stamp, b.BaseOffset())
	}
	// A batch that compaction has emptied opens nothing, since its marker may have gone too.
	if b.Transactional() && !b.Control() && b.Count() > 0 && !p.InTransaction {
		p.InTransaction = true
		s.Open = append(s.Open, Transaction{ProducerID: stamp.ID, First: b.BaseOffset(), Since: time.Now().UnixMilli()})
	}
	p.Timestamp = b.MaxTimestamp()
	s.forgottenBelow = max(s.forgottenBelow, s.Producers.put(stamp.ID, p))
}

// Expire forgets the producers that have been silent for so long and have no open transaction, and the
// transactions that were aborted below the log's start. Call it regularly: silence counts from the first call
// after a batch, and not from the batch's timestamp, which its client chose. Store a state that has changed, or
// each restart would begin its producers' silence again.
func (s *State) Expire(now time.Time, silence time.Duration, start int64) (changed bool) {
	below, changed := s.Producers.expire(now, silence)
	if below > 0 {
		s.ExpiredBelow, s.forgottenBelow = max(s.ExpiredBelow, below), max(s.forgottenBelow, s.MarkersEnd)
	}
	s.Aborted = s.Aborted.Between(start, s.MarkersEnd)
	return changed
}

// Below returns the state for the log without its batches from offset on. It fails if only the log
// can tell. The result takes the place of s.
func (s *State) Below(offset int64) (_ State, ok bool) {
	if s.MarkersEnd > offset || len(s.Open) > 0 && s.Open[len(s.Open)-1].First >= offset {
		return State{}, false
	}
	shorter := *s
	shorter.Producers, ok = s.Producers.below(offset)
	return shorter, ok
}

// A Description is one producer, as DescribeProducers has it.
type Description = kmsg.DescribeProducersResponseTopicPartitionActiveProducer

// Describe lists the producers by id.
func (s *State) Describe() []Description {
	starts := make(map[int64]int64, len(s.Open))
	for _, t := range s.Open {
		starts[t.ProducerID] = t.First
	}
	all := make([]Description, 0, len(s.Producers))
	for id, p := range s.Producers {
		d := Description{
			ProducerID: id, ProducerEpoch: int32(p.Epoch), LastTimestamp: p.Timestamp,
			LastSequence: -1, CoordinatorEpoch: -1, CurrentTxnStartOffset: -1,
		}
		if len(p.Batches) > 0 {
			d.LastSequence = p.Batches[len(p.Batches)-1].Last
		}
		if p.Marker != nil {
			d.CoordinatorEpoch = p.Marker.CoordinatorEpoch
		}
		if p.InTransaction {
			d.CurrentTxnStartOffset = starts[id]
		}
		all = append(all, d)
	}
	slices.SortFunc(all, func(a, b Description) int { return cmp.Compare(a.ProducerID, b.ProducerID) })
	return all
}
