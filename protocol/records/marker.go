package records

import (
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// noSequence is the sequence of a marker's batch.
const noSequence = -1

// The types in a control record's key.
const abortType, commitType = 0, 1

// A Marker ends a producer's transaction in one partition (KIP-98).
type Marker struct {
	ProducerID       int64
	ProducerEpoch    int16
	Commit           bool // or abort
	CoordinatorEpoch int32

	// Serial counts the transactions of one epoch from 1, so that a late copy of a marker can be told from the
	// next. It is not Kafka's, and follows Kafka's fields in the record. It is 0, and not stored, if there is none.
	Serial int64
}

// Batch returns the control batch that holds the marker. Use [Batch.Assign] to place it in a log.
func (m Marker) Batch(timestamp int64) Batch {
	key := []byte{0, 0, 0, abortType} // the key and the value each start with their version, 0
	if m.Commit {
		key[3] = commitType
	}
	value := binary.BigEndian.AppendUint32([]byte{0, 0}, uint32(m.CoordinatorEpoch))
	if m.Serial != 0 {
		value = binary.BigEndian.AppendUint64(value, uint64(m.Serial))
	}
	b, _ := Build(None, Record{Timestamp: timestamp, Key: key, Value: value}) // one small record always fits
	b[attributesAt+1] |= controlBit
	b.SetTransaction(m.ProducerID, m.ProducerEpoch, noSequence)
	return b
}

// Marker reads a whole control batch. It fails for any other, and for one that compaction has emptied.
func (b Batch) Marker() (Marker, error) {
	r, err := b.controlRecord()
	if err != nil {
		return Marker{}, err
	}
	m := Marker{
		ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch(),
		Commit: r.Key[3] == commitType, CoordinatorEpoch: int32(binary.BigEndian.Uint32(r.Value[2:])),
	}
	if rest := r.Value[6:]; len(rest) == 8 {
		m.Serial = int64(binary.BigEndian.Uint64(rest))
	}
	return m, nil
}

func (b Batch) controlRecord() (Record, error) {
	if _, err := Parse(b); err != nil {
		return Record{}, err
	}
	if !b.Control() || !b.Transactional() || b.Count() != 1 || b.Codec() != None {
		return Record{}, refuse(kerr.InvalidRecord, "the batch at offset %d holds no marker", b.BaseOffset())
	}
	s := scanner{window: b[HeaderSize:]}
	r := b.decode(&s)
	if s.err != nil || len(r.Key) < 4 || len(r.Value) < 6 || binary.BigEndian.Uint16(r.Key[2:]) > commitType {
		return Record{}, refuse(kerr.InvalidRecord, "the marker at offset %d is malformed", b.BaseOffset())
	}
	return r, nil
}

// DeleteHorizon is the time from which compaction may remove a marker, if it has been given one (KIP-534).
func (b Batch) DeleteHorizon() (_ int64, ok bool) {
	return b.int64At(baseTimestampAt), b.has(deleteHorizonBit)
}

// WithDeleteHorizon returns a copy of a marker's batch that has this [Batch.DeleteHorizon].
func (b Batch) WithDeleteHorizon(horizon int64) (Batch, error) {
	r, err := b.controlRecord()
	if err != nil {
		return nil, err
	}
	header := slices.Clone(b[:HeaderSize])
	header[attributesAt+1] |= deleteHorizonBit
	binary.BigEndian.PutUint64(header[baseTimestampAt:], uint64(horizon))
	w := newWriter(nil, header)
	w.add(&r)
	return w.finish()
}

// SetTransaction is [Batch.SetProducer] for a batch that is part of a transaction.
func (b Batch) SetTransaction(id int64, epoch int16, sequence int32) {
	b[attributesAt+1] |= transactionalBit
	b.SetProducer(id, epoch, sequence)
}
