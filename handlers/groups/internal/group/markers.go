package group

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/journal"
	"github.com/sluice/sluice/handlers/logs/recordapi"
)

const (
	producerCost = 256

	// producerRetention is how long a producer's last marker is remembered, to refuse what is older.
	producerRetention = 24 * time.Hour

	// crowdedRetention takes its place once nine tenths of the budget are used. A marker cannot be refused, and so
	// producers that come and go would leave no room for groups. It still outlasts any request.
	crowdedRetention = 10 * time.Minute

	// firstWithNewEpoch is the version of transactions from which a marker's epoch is the next transaction's.
	firstWithNewEpoch = 2
)

// A producer is one that has ended a transaction in this shard, or has offsets pending.
type producer struct {
	// These are of its last marker.
	epoch            int16
	coordinatorEpoch int32
	marked           int64 // Unix milliseconds
	serial           int64 // the highest in its epoch

	marks   int // see [Shard.Marks]
	pending map[pendingKey]*pendingOffset
}

func (s *Shard) producerOrNew(id int64) *producer {
	if s.producers[id] == nil {
		s.producers[id] = &producer{epoch: -1, coordinatorEpoch: -1, pending: map[pendingKey]*pendingOffset{}}
		s.Budget.used.Add(producerCost)
	}
	return s.producers[id]
}

func (s *Shard) forgetProducer(id int64) {
	for key := range s.producers[id].pending {
		s.dropPending(key)
	}
	delete(s.producers, id)
	s.Budget.used.Add(-producerCost)
}

// Marks changes with each marker that leaves a producer in the epoch of the transaction that it ends.
func (s *Shard) Marks(producerID int64) int {
	if p := s.producers[producerID]; p != nil {
		return p.marks
	}
	return 0
}

// Ended is for [recordapi.Verification.Ended].
func (s *Shard) Ended(producerID int64, epoch int16) int64 {
	if p := s.producers[producerID]; p != nil && p.epoch == epoch {
		return p.serial
	}
	return 0
}

// Mark commits or drops a transaction's offsets. After a failure it may have done part, and does the rest when repeated.
func (s *Shard) Mark(now time.Time, m recordapi.Marker) *kerr.Error {
	if s.Level() < levelWithTransactions {
		return kerr.UnsupportedForMessageFormat
	}
	owner := s.producerOrNew(m.ProducerID)
	switch {
	case m.ProducerEpoch < owner.epoch:
		return kerr.InvalidProducerEpoch
	case m.TransactionVersion >= firstWithNewEpoch, m.Serial != 0: // any coordinator may end a named transaction
	case m.CoordinatorEpoch < owner.coordinatorEpoch:
		return kerr.TransactionCoordinatorFenced
	}
	ended := s.Ended(m.ProducerID, m.ProducerEpoch)
	if 0 < m.Serial && m.Serial <= ended { // a copy
		return nil
	}
	epoch := m.ProducerEpoch // of the transaction
	if m.TransactionVersion >= firstWithNewEpoch {
		epoch--
	} else {
		owner.marks++
	}
	var runs [][]journal.Record
	for _, p := range owner.pending {
		if p.epoch <= epoch { // an earlier one has missed its own marker, and is no part of this transaction
			runs = append(runs, s.endPending(p, m.Commit && p.epoch == epoch))
		}
	}
	value := kbin.AppendInt32(kbin.AppendInt16(nil, m.ProducerEpoch), m.CoordinatorEpoch)
	value = kbin.AppendInt64(kbin.AppendInt64(value, now.UnixMilli()), max(m.Serial, ended))
	// This comes last, so that a marker counts as a copy only once all of its work is stored.
	return s.storeInBatches(append(runs, []journal.Record{{Key: producerKey(m.ProducerID), Value: value}}))
}

// endPending returns the records that commit or drop one offset.
func (s *Shard) endPending(p *pendingOffset, commit bool) []journal.Record {
	records := []journal.Record{{Key: p.encode()}}
	if !commit || p.superseded {
		return records
	}
	records = append(records, journal.Record{Key: offsetKey(p.group, p.at), Value: p.value})
	rivals := s.pending[p.group][p.at]
	for _, later := range rivals[slices.Index(rivals, p)+1:] {
		if later.producerID != p.producerID { // it must stay the later in the journal
			records = append(records, journal.Record{Key: later.encode(), Value: later.value})
		}
	}
	return records
}

func producerKey(id int64) []byte {
	return kbin.AppendInt64(kbin.AppendInt16(nil, producerKeyVersion), id)
}

func (s *Shard) replayProducer(record journal.Record) error {
	key, value := kbin.Reader{Src: record.Key[2:]}, kbin.Reader{Src: record.Value}
	id := key.Int64()
	epoch, coordinatorEpoch, marked, serial := value.Int16(), value.Int32(), value.Int64(), value.Int64()
	if !key.Ok() || record.Value != nil && !value.Ok() {
		return errors.New("a producer's record is cut short")
	}
	p := s.producerOrNew(id)
	p.epoch, p.coordinatorEpoch, p.marked, p.serial = epoch, coordinatorEpoch, marked, serial
	if record.Value == nil && len(p.pending) == 0 {
		s.forgetProducer(id)
	}
	return nil
}

// sweepProducers leaves what it cannot write to the next sweep.
func (s *Shard) sweepProducers(now time.Time) {
	retention := producerRetention
	if !s.Budget.allows(int(s.Budget.MaxBytes / 10)) {
		retention = crowdedRetention
	}
	var tombstones [][]journal.Record
	for id, p := range s.producers {
		if len(p.pending) == 0 && now.Sub(time.UnixMilli(p.marked)) >= retention {
			tombstones = append(tombstones, []journal.Record{{Key: producerKey(id)}})
		}
	}
	_ = s.storeInBatches(tombstones)
}
