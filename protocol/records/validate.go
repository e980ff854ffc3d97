package records

import (
	"encoding/binary"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
)

// rebuildCost is charged for each batch that is compressed again, however small: it is roughly the memory that
// an encoder needs.
const rebuildCost = 4 << 20

// Rules are what a topic and a request ask of a produced batch. The zero value refuses only transactions.
type Rules struct {
	MaxBytes    int64 // the batch's largest size as it was sent (max.message.bytes), or 0 for any
	RefuseZstd  bool  // set it for Produce before v7 (KIP-110)
	RequireKeys bool  // set it for a compacted topic

	// Transactions admits transactional batches. Set it only if their transactions will be ended.
	Transactions bool

	// MaxInflatedRecordBytes, unless it is 0, bounds each record of a compressed batch
	// (max.decompressed.message.bytes).
	MaxInflatedRecordBytes int64

	// Compression, if it is set, is applied to a batch in any other codec (compression.type). The rest of its header
	// is kept.
	Compression *Compression

	// AppendTime, unless it is 0, replaces the producer's timestamps (message.timestamp.type=LogAppendTime).
	AppendTime int64

	// Earliest and Latest, unless they are 0, bound the producer's timestamps.
	Earliest, Latest int64

	// Check, if it is set, is called for each record of a batch that has passed the other rules, with the record's
	// index as its Offset. An error refuses the batch, and the producer is shown the first 256 characters of its
	// text. The code is INVALID_RECORD, unless the first error wraps another [*kerr.Error].
	Check func(Record) error

	// Budget, if it is set, is charged for decompression. Once it is exhausted, compressed batches are refused with
	// a code that producers retry.
	Budget *Budget
}

// Validate checks one partition's records from a Produce request, and returns the batch to append. That is raw
// itself, with its header corrected in place, unless the records had to be renumbered or compressed again. Control
// batches are refused.
//
// It is stricter than reading is, so do not use it on a batch that has already been stored.
func Validate(raw []byte, rules Rules) (Batch, error) {
	b := Batch(raw)
	if err := b.checkFraming(); err != nil {
		return nil, err
	}
	if err := rules.checkSize(b); err != nil {
		return nil, err
	}
	if err := b.checkCRC(); err != nil {
		return nil, err
	}
	if err := rules.checkHeader(b); err != nil {
		return nil, err
	}
	maxTimestamp, consecutive, err := rules.checkRecords(b)
	if err != nil {
		return nil, err
	}
	b.correctHeader(maxTimestamp, rules.AppendTime)
	switch {
	case rules.changesCodec(b):
		b, err = rules.recompressed(b)
	case !consecutive:
		b, err = b.renumbered(rules.Budget)
	}
	if err != nil {
		return nil, err
	}
	if err := rules.checkSize(b); err != nil { // it may have grown
		return nil, err
	}
	if err := rules.runCheck(b); err != nil {
		return nil, err
	}
	return b, nil
}

func (r *Rules) checkSize(b Batch) error {
	if r.MaxBytes != 0 && int64(len(b)) > r.MaxBytes {
		return refuse(kerr.MessageTooLarge, "the batch has %d bytes and max.message.bytes is %d", len(b), r.MaxBytes)
	}
	return nil
}

func (r *Rules) checkHeader(b Batch) error {
	switch {
	case b.Codec() > Zstd:
		return refuse(kerr.UnsupportedCompressionType, "unknown %v", b.Codec())
	case b.Codec() == Zstd && r.RefuseZstd:
		return refuse(kerr.UnsupportedCompressionType, "zstd needs Produce v7 or later")
	case b.BaseOffset() != 0:
		return refuse(kerr.InvalidRecord, "the base offset is %d, not 0", b.BaseOffset())
	case b.Count() <= 0 || int64(b.Count()) != b.LastOffset()+1:
		return refuse(kerr.InvalidRecord,
			"the batch has a count of %d and a last offset delta of %d", b.Count(), b.LastOffset())
	case b.Control():
		return refuse(kerr.InvalidRecord, "clients may not write control batches")
	case b.Transactional() && !r.Transactions:
		return refuse(kerr.InvalidRecord, "transactions are not supported")
	case b.Transactional() && (b.ProducerID() < 0 || b.ProducerEpoch() < 0):
		return refuse(kerr.InvalidRecord, "a transactional batch needs a producer id and an epoch")
	case b.ProducerID() >= 0 && b.int32At(baseSequenceAt) < 0:
		return refuse(kerr.InvalidRecord, "the batch has a producer id and a negative sequence")
	case b.has(logAppendTimeBit) && r.AppendTime == 0:
		return refuse(kerr.InvalidTimestamp, "only the broker may set log-append time")
	}
	return r.Budget.admit(b)
}

func (r *Rules) checkRecords(b Batch) (maxTimestamp int64, consecutive bool, err error) {
	s := b.scanStrictly()
	defer s.close(r.Budget)
	var refused faults
	maxTimestamp, consecutive = NoTimestamp, true
	baseTimestamp, maxBytes := b.int64At(baseTimestampAt), r.maxRecordBytes(b)
	for i := range b.Count() {
		record := s.outline()
		timestamp := baseTimestamp + record.timestampDelta
		var fault error
		switch {
		case s.err != nil:
			return 0, false, b.unreadable(s.err)
		case int64(record.bytes) > maxBytes:
			return 0, false, refuse(kerr.InvalidRecord,
				"a record decompresses to %d bytes and max.decompressed.message.bytes is %d", record.bytes, maxBytes)
		case r.RequireKeys && !record.hasKey:
			fault = refuse(kerr.InvalidRecord, "it has no key, which a compacted topic needs")
		case !r.accepts(timestamp):
			fault = refuse(kerr.InvalidTimestamp, "its timestamp, %d, is too far from the broker's clock", timestamp)
		}
		if fault != nil && !refused.add(i, fault) {
			return 0, false, refused.err()
		}
		maxTimestamp = max(maxTimestamp, timestamp)
		consecutive = consecutive && record.offsetDelta == i
	}
	s.expectEnd()
	if s.err != nil {
		return 0, false, b.unreadable(s.err)
	}
	return maxTimestamp, consecutive, refused.err()
}

func (r *Rules) maxRecordBytes(b Batch) int64 {
	if r.MaxInflatedRecordBytes == 0 || b.Codec() == None {
		return math.MaxInt64
	}
	return r.MaxInflatedRecordBytes
}

func (r *Rules) accepts(timestamp int64) bool {
	inRange := (r.Earliest == 0 || timestamp >= r.Earliest) && (r.Latest == 0 || timestamp <= r.Latest)
	return inRange || r.AppendTime != 0 || timestamp == NoTimestamp
}

func (r *Rules) runCheck(b Batch) error {
	if r.Check == nil {
		return nil
	}
	var refused faults
	err := b.each(nil, func(record Record, _ []byte) bool {
		fault := r.Check(record)
		return fault == nil || refused.add(int32(record.Offset), fault)
	})
	if err != nil {
		return err
	}
	return refused.err()
}

// correctHeader also clears the attributes that a producer has no use for. Consumers disagree about them:
// franz-go takes one to mean that records have no time of their own.
func (b Batch) correctHeader(maxTimestamp, appendTime int64) {
	sent := binary.BigEndian.Uint16(b[attributesAt:])
	attributes := sent & (codecMask | transactionalBit)
	if appendTime != 0 {
		attributes |= logAppendTimeBit
		maxTimestamp = appendTime
	}
	if attributes != sent || maxTimestamp != b.MaxTimestamp() {
		binary.BigEndian.PutUint16(b[attributesAt:], attributes)
		binary.BigEndian.PutUint64(b[maxTimestampAt:], uint64(maxTimestamp))
		b.updateChecksum()
	}
}

// renumbered returns a copy of b whose offsets count up from 0. Some old clients leave them all at 0, and Kafka
// repairs such a batch.
func (b Batch) renumbered(budget *Budget) (Batch, error) {
	w := newWriter(nil, b)
	if err := w.addRenumbered(b); err != nil {
		return nil, err
	}
	if b.Codec() != None {
		budget.Spend(int64(len(w.out)) + rebuildCost)
	}
	return w.finishCopy()
}
