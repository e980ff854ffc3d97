package records

import (
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Rules are what a topic and a request's version ask of a produced batch.
type Rules struct {
	MaxBytes      int64 // max.message.bytes
	AllowZstd     bool  // from Produce v7 (KIP-110)
	RequireKeys   bool  // compaction cannot keep a record without one
	LogAppendTime bool  // stamp the batch with Now and ignore the producer's timestamps

	// Now is the broker's clock, and the other two are how far from it a
	// producer's timestamp may be. All are in milliseconds.
	Now, MaxBefore, MaxAfter int64
}

// Validate checks one partition's records from a Produce request and returns
// the batch to append. That is raw itself, with its header corrected in place,
// unless the records had to be renumbered. Every error is a *Error.
func Validate(raw []byte, rules Rules, budget *Budget) (Batch, error) {
	b := Batch(raw)
	if err := b.checkFraming(rules); err != nil {
		return nil, err
	}
	if err := b.checkHeader(rules); err != nil {
		return nil, err
	}
	if b.Codec() != None && budget.Exhausted() {
		return nil, refuse(kerr.RequestTimedOut, "the request has used up its allowance for decompression; send this batch again")
	}
	maxTimestamp, consecutive, err := b.checkRecords(rules, budget)
	if err != nil {
		return nil, err
	}
	if !consecutive {
		if b, err = b.renumbered(budget); err != nil {
			return nil, refuse(kerr.InvalidRecord, "renumbering the records: %v", err)
		}
		if err := b.checkFraming(rules); err != nil { // it may have grown
			return nil, err
		}
	}
	if rules.LogAppendTime {
		b[attributesAt+1] |= logAppendTimeBit
		maxTimestamp = rules.Now
	}
	// Consumers disagree about the other attributes: franz-go takes one to mean that records have no time of their own.
	attributes := binary.BigEndian.Uint16(b[attributesAt:])
	kept := attributes & (codecMask | logAppendTimeBit)
	if rules.LogAppendTime || maxTimestamp != b.MaxTimestamp() || kept != attributes {
		binary.BigEndian.PutUint16(b[attributesAt:], kept)
		binary.BigEndian.PutUint64(b[maxTimestampAt:], uint64(maxTimestamp))
		b.updateChecksum()
	}
	return b, nil
}

func (b Batch) checkFraming(rules Rules) error {
	size := int64(len(b))
	switch {
	case size <= magicAt:
		return refuse(kerr.InvalidRecord, "%d bytes hold no record batch", size)
	case b[magicAt] < magic:
		return refuse(kerr.InvalidRecord, "message format %d is not supported; use record batches", b[magicAt])
	case b[magicAt] > magic:
		return refuse(kerr.CorruptMessage, "unknown magic byte %d", b[magicAt])
	case b.Size() < HeaderSize:
		return refuse(kerr.CorruptMessage, "the batch claims %d bytes, less than its header", b.Size())
	case b.Size() != size:
		return refuse(kerr.InvalidRecord, "a partition takes exactly one batch: the first claims %d bytes of the %d sent", b.Size(), size)
	case size > rules.MaxBytes:
		return refuse(kerr.MessageTooLarge, "the batch has %d bytes and max.message.bytes is %d", size, rules.MaxBytes)
	case !b.Intact():
		return refuse(kerr.CorruptMessage, "the batch does not match its CRC")
	}
	return nil
}

func (b Batch) checkHeader(rules Rules) error {
	switch {
	case b.Codec() > Zstd:
		return refuse(kerr.UnsupportedCompressionType, "unknown %v", b.Codec())
	case b.Codec() == Zstd && !rules.AllowZstd:
		return refuse(kerr.UnsupportedCompressionType, "zstd needs Produce v7 or later")
	case b.BaseOffset() != 0:
		return refuse(kerr.InvalidRecord, "the base offset is %d, not 0", b.BaseOffset())
	case b.Count() <= 0 || int64(b.Count()) != b.LastOffset()+1:
		return refuse(kerr.InvalidRecord, "the batch has a count of %d and a last offset delta of %d", b.Count(), b.LastOffset())
	case b.has(controlBit):
		return refuse(kerr.InvalidRecord, "clients may not write control batches")
	case b.has(transactionalBit):
		return refuse(kerr.InvalidRecord, "transactions are not supported")
	case b.int64At(producerIDAt) >= 0 && b.int32At(baseSequenceAt) < 0:
		return refuse(kerr.InvalidRecord, "the batch has a producer id and a negative sequence")
	case b.has(logAppendTimeBit) && !rules.LogAppendTime:
		return refuse(kerr.InvalidTimestamp, "only the broker may set log-append time")
	}
	return nil
}

func (b Batch) checkRecords(rules Rules, budget *Budget) (maxTimestamp int64, consecutive bool, err error) {
	s := b.scan()
	defer s.close(budget)
	maxTimestamp, consecutive = NoTimestamp, true
	baseTimestamp := b.int64At(baseTimestampAt)
	for i := range b.Count() {
		r := s.record()
		timestamp := baseTimestamp + r.timestampDelta
		switch {
		case s.err != nil:
			return 0, false, b.unreadable(s.err)
		case rules.RequireKeys && !r.hasKey:
			return 0, false, refuse(kerr.InvalidRecord, "record %d has no key, which a compacted topic needs", i)
		case !rules.accepts(timestamp):
			return 0, false, refuse(kerr.InvalidTimestamp,
				"record %d has timestamp %d, too far from the broker's clock, %d", i, timestamp, rules.Now)
		}
		maxTimestamp = max(maxTimestamp, timestamp)
		consecutive = consecutive && r.offsetDelta == i
	}
	if s.expectEnd(); s.err != nil {
		return 0, false, b.unreadable(s.err)
	}
	return maxTimestamp, consecutive, nil
}

func (b Batch) unreadable(err error) error {
	if errors.Is(err, errInflatesTooFar) {
		return refuse(kerr.MessageTooLarge, "the records decompress to more than %d bytes", MaxInflatedBytes)
	}
	return refuse(kerr.InvalidRecord, "cannot read %d records (compression: %v): %v", b.Count(), b.Codec(), err)
}

func (r *Rules) accepts(timestamp int64) bool {
	return r.LogAppendTime || timestamp == NoTimestamp ||
		timestamp >= r.Now-r.MaxBefore && (timestamp <= r.Now || timestamp-r.Now <= r.MaxAfter)
}
