// Package producers holds Kafka's rules for idempotent and transactional producers (KIP-98, KIP-890):
// which batch or marker may come next in a log, which is a repeat, and what a read_committed
// consumer may see. Package logs applies them for a store, so this is only for a server that keeps
// its own logs, with a [State] for each.
package producers

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/protocol/records"
)

const (
	// keptBatches is how many an idempotent producer may have in flight.
	keptBatches = 5

	// maxProducers is how many producers a table remembers. One more makes it forget the quarter that wrote
	// least recently, of those that have no open transaction.
	maxProducers = 10_000

	// DefaultExpiration is Kafka's producer.id.expiration.ms.
	DefaultExpiration = 24 * time.Hour
)

// A Table holds the latest batches of one log's producers, by their ids, for up to 10,000 of them.
// Its JSON form is stable, and may be stored. It is not safe for concurrent use.
type Table map[int64]Producer

// A Producer is what a log knows of one client that writes to it with a producer id.
type Producer struct {
	Epoch   int16   `json:"epoch"`
	Batches []Batch `json:"batches"` // oldest first, all of that epoch

	Timestamp     int64   `json:"timestamp,omitempty"` // of its last batch or marker
	InTransaction bool    `json:"in_transaction,omitempty"`
	Marker        *Ending `json:"marker,omitempty"` // its last, if it has had one
	Serial        int64   `json:"serial,omitempty"` // the highest of that epoch's markers

	// SilentSince is when [State.Expire] first ran after the last batch, in Unix milliseconds, or 0.
	SilentSince int64 `json:"silent_since,omitempty"`
}

// A Batch is a run of sequences, and the offset of its first record.
type Batch struct {
	First  int32 `json:"first"`
	Last   int32 `json:"last"`
	Offset int64 `json:"offset"`
}

func (p *Producer) nextSequence() int32 {
	if len(p.Batches) == 0 {
		return 0
	}
	return (p.Batches[len(p.Batches)-1].Last + 1) & math.MaxInt32
}

func (p *Producer) lastOffset() (offset int64) {
	if len(p.Batches) > 0 {
		offset = p.Batches[len(p.Batches)-1].Offset
	}
	if p.Marker != nil {
		offset = max(offset, p.Marker.Offset)
	}
	return offset
}

// enter notes that the producer has written in an epoch.
func (p *Producer) enter(epoch int16) {
	if p.Epoch != epoch {
		p.Epoch, p.Batches, p.Serial = epoch, p.Batches[:0], 0
	}
	p.SilentSince = 0
}

func (p *Producer) add(s Stamp, offset int64) {
	p.enter(s.Epoch)
	if len(p.Batches) >= keptBatches {
		p.Batches = slices.Delete(p.Batches, 0, 1)
	}
	p.Batches = append(p.Batches, Batch{First: s.First, Last: s.Last, Offset: offset})
}

func errOldEpoch(sent, known int16) error {
	return reject.With(kerr.InvalidProducerEpoch, "the producer has moved on from epoch %d to %d", sent, known)
}

// A Stamp is what a batch says of its producer. ID is negative unless that is idempotent.
type Stamp struct {
	ID          int64
	Epoch       int16
	First, Last int32
}

// StampOf returns a batch's stamp. It needs only the header.
func StampOf(header records.Batch) Stamp {
	first, last := header.Sequences()
	return Stamp{ID: header.ProducerID(), Epoch: header.ProducerEpoch(), First: first, Last: last}
}

// Check refuses a batch that is out of order, and finds the offset of one that is repeated.
//
// A producer that the table does not know must start at sequence 0, or its second batch could
// overtake a first that was refused for a passing cause. That is waived if the table may have
// forgotten it: because it has been full, or because, unless whole is set, it has missed some of the log
// or may have expired this id.
func (t Table) Check(s Stamp, whole bool) (original int64, repeated bool, err error) {
	if s.ID < 0 {
		return 0, false, nil
	}
	p, known := t[s.ID]
	return p.check(s, known, whole && t.isRoomy())
}

// isRoomy is false once the table may have forgotten a producer to make room.
func (t Table) isRoomy() bool { return len(t) <= maxProducers-maxProducers/4 }

func (p *Producer) check(s Stamp, known, startsAtZero bool) (original int64, repeated bool, err error) {
	var expected int32
	switch {
	case !known && !startsAtZero:
		return 0, false, nil
	case !known:
	case s.Epoch < p.Epoch:
		return 0, false, errOldEpoch(s.Epoch, p.Epoch)
	case s.Epoch == p.Epoch && len(p.Batches) == 0 && !startsAtZero: // it is known only by a marker
		return 0, false, nil
	case s.Epoch == p.Epoch:
		for _, kept := range p.Batches {
			if kept.First == s.First && kept.Last == s.Last {
				return kept.Offset, true, nil
			}
		}
		expected = p.nextSequence()
	}
	if s.First != expected {
		return 0, false, reject.With(kerr.OutOfOrderSequenceNumber,
			"the batch starts at sequence %d, and %d comes next", s.First, expected)
	}
	return 0, false, nil
}

// Add notes a batch that the log holds at offset. The table may be nil.
func (t *Table) Add(s Stamp, offset int64) {
	if s.ID < 0 {
		return
	}
	p := (*t)[s.ID]
	p.add(s, offset)
	t.put(s.ID, p)
}

// put returns an offset above the last writes of those that it forgot to make room, or 0.
func (t *Table) put(id int64, p Producer) (forgottenBelow int64) {
	if *t == nil {
		*t = Table{}
	}
	(*t)[id] = p
	if len(*t) <= maxProducers {
		return 0
	}
	return t.forgetOldest()
}

func (t Table) forgetOldest() (below int64) {
	offsets := make([]int64, 0, len(t))
	for _, p := range t {
		if !p.InTransaction {
			offsets = append(offsets, p.lastOffset())
		}
	}
	if len(offsets) <= maxProducers/4 { // only in a log that was written without maxOpenTransactions
		return 0
	}
	slices.Sort(offsets)
	below = offsets[maxProducers/4]
	maps.DeleteFunc(t, func(_ int64, p Producer) bool { return !p.InTransaction && p.lastOffset() < below })
	return below
}

// expire returns an id above all that it forgot, or 0. A producer with a lower id may resume at any sequence.
func (t *Table) expire(now time.Time, silence time.Duration) (expiredBelow int64, changed bool) {
	for id, p := range *t {
		switch {
		case p.InTransaction:
		case p.SilentSince == 0:
			p.SilentSince = now.UnixMilli()
			(*t)[id], changed = p, true
		case now.UnixMilli()-p.SilentSince >= silence.Milliseconds():
			delete(*t, id)
			expiredBelow, changed = max(expiredBelow, id+1), true
		}
	}
	if expiredBelow > 0 {
		*t = maps.Collect(maps.All(*t)) // a map never shrinks
	}
	return expiredBelow, changed
}

// below returns a copy without the batches from offset on. It fails if a producer would lose them
// all, since only the log knows what came before those.
func (t Table) below(offset int64) (_ Table, ok bool) {
	kept := make(Table, len(t))
	for id, p := range t {
		if len(p.Batches) > 0 && p.Batches[0].Offset >= offset {
			return nil, false
		}
		p.Batches = slices.DeleteFunc(slices.Clone(p.Batches), func(b Batch) bool { return b.Offset >= offset })
		kept[id] = p
	}
	return kept, true
}

// WellFormed reports whether a table that was read from storage can be used.
func (t Table) WellFormed() bool {
	for _, p := range t {
		if len(p.Batches) == 0 && p.Marker == nil {
			return false
		}
	}
	return true
}
