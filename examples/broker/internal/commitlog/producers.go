package commitlog

import (
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/protocol/records"
)

const (
	// keptBatches is how many an idempotent producer may have in flight.
	keptBatches = 5

	// maxProducers is how many a log remembers. One more makes it forget the
	// quarter that wrote least recently, which are then taken for new ones.
	maxProducers = 10_000
)

// producers holds the latest batches of each idempotent producer, by its id.
type producers map[int64]producer

type producer struct {
	Epoch   int16       `json:"epoch"`
	Batches []sequenced `json:"batches"` // oldest first, never empty
}

type sequenced struct {
	First  int32 `json:"first"`
	Last   int32 `json:"last"`
	Offset int64 `json:"offset"`
}

func (p producer) newest() sequenced { return p.Batches[len(p.Batches)-1] }

// check refuses a batch that is out of order, and finds the offset of one that is repeated.
func (ps producers) check(b records.Batch) (original int64, repeated bool, err error) {
	p, known := ps[b.ProducerID()]
	if !known {
		return 0, false, nil
	}
	first, last := b.Sequences()
	var expected int32
	switch epoch := b.ProducerEpoch(); {
	case epoch < p.Epoch:
		return 0, false, reject.With(kerr.InvalidProducerEpoch, "the producer has moved on from epoch %d to %d", epoch, p.Epoch)
	case epoch == p.Epoch:
		for _, kept := range p.Batches {
			if kept.First == first && kept.Last == last {
				return kept.Offset, true, nil
			}
		}
		expected = (p.newest().Last + 1) & math.MaxInt32
	}
	if first != expected {
		return 0, false, reject.With(kerr.OutOfOrderSequenceNumber, "the batch starts at sequence %d, and %d comes next", first, expected)
	}
	return 0, false, nil
}

func (ps producers) add(header records.Batch) {
	p := ps[header.ProducerID()]
	if p.Epoch != header.ProducerEpoch() {
		p = producer{Epoch: header.ProducerEpoch()}
	}
	if len(p.Batches) >= keptBatches {
		p.Batches = slices.Delete(p.Batches, 0, 1)
	}
	first, last := header.Sequences()
	p.Batches = append(p.Batches, sequenced{First: first, Last: last, Offset: header.BaseOffset()})
	if ps[header.ProducerID()] = p; len(ps) > maxProducers {
		ps.forgetOldest()
	}
}

func (ps producers) forgetOldest() {
	offsets := make([]int64, 0, len(ps))
	for _, p := range ps {
		offsets = append(offsets, p.newest().Offset)
	}
	slices.Sort(offsets)
	maps.DeleteFunc(ps, func(_ int64, p producer) bool { return p.newest().Offset < offsets[len(offsets)/4] })
}

// below returns the producers without their batches from offset on. It fails if
// one would have none left, since only the log knows what came before those.
func (ps producers) below(offset int64) (_ producers, ok bool) {
	kept := make(producers, len(ps))
	for id, p := range ps {
		p.Batches = slices.DeleteFunc(slices.Clone(p.Batches), func(b sequenced) bool { return b.Offset >= offset })
		kept[id] = p
	}
	return kept, kept.wellFormed()
}

func (ps producers) wellFormed() bool {
	for _, p := range ps {
		if len(p.Batches) == 0 {
			return false
		}
	}
	return true
}
