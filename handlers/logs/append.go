package logs

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/protocol/records"
)

// Append implements [recordapi.Partition].
func (r *replica) Append(b records.Batch, _ bool, verified *producers.Verified) (int64, recordapi.Pending, error) {
	if err := r.accept(b, verified); err != nil {
		return 0, nil, err
	}
	return b.BaseOffset(), r.stored(b), nil
}

// AppendMarker implements [recordapi.Partition].
func (r *replica) AppendMarker(m recordapi.Marker) (recordapi.Pending, error) {
	b := m.Batch(time.Now().UnixMilli())
	if err := r.acceptMarker(b, m); err != nil {
		return nil, err
	}
	return r.stored(b), nil
}

// accept gives a batch its offsets, which for a repeat are the original's.
func (r *replica) accept(b records.Batch, verified *producers.Verified) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.checkLeader(recordapi.NoEpoch); err != nil {
		return err
	}
	epoch := int32(len(r.epochStarts))
	original, repeated, err := r.history.Check(b, true, verified.In(epoch))
	if repeated {
		b.Assign(original, epoch)
		return nil
	}
	// The writer comes first, so that a producer whose last batch was refused hears why, and not only that
	// it is out of order.
	if err := cmp.Or(r.e.writer.admit(), err); err != nil {
		return err
	}
	r.enqueue(b)
	return nil
}

func (r *replica) acceptMarker(b records.Batch, m recordapi.Marker) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	fenced := r.history.CheckMarker(m.Marker, m.TransactionVersion)
	err := cmp.Or(r.checkLeader(recordapi.NoEpoch), fenced, r.e.writer.admit())
	if err == nil {
		r.enqueue(b)
	}
	return err
}

// enqueue needs mu.
func (p *partition) enqueue(b records.Batch) {
	b.Assign(p.history.End, int32(len(p.epochStarts)))
	p.e.writer.add(&p.log, b)
	p.note(b)
}

// stored is done once a batch that has been accepted is in the store.
func (p *partition) stored(b records.Batch) recordapi.Pending {
	p.e.writer.kick()
	end := b.LastOffset() + 1
	if p.durable.Load() >= end {
		return alreadyDone
	}
	return func() (bool, error) { return p.reaches(&p.durable, end) }
}

func alreadyDone() (bool, error) { return true, nil }
