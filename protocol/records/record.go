package records

import (
	"iter"

	"github.com/twmb/franz-go/pkg/kbin"
)

// A Record is one message. A nil Key or Value is null, which differs from an empty one: in a compacted topic
// a null value deletes its key.
type Record struct {
	Offset    int64
	Timestamp int64 // or NoTimestamp
	Key       []byte
	Value     []byte
	Headers   Headers
}

// Records yields the records in order, after checking the CRC. An error is the last thing yielded.
// A control batch yields nothing, as its marker is not for applications.
//
// The records of an uncompressed batch point into b, and reading them allocates nothing. Those of a compressed
// one share new memory. Either way they are valid for as long as b is.
func (b Batch) Records() iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		err := b.each(nil, func(r Record, _ []byte) bool { return yield(r, nil) })
		if err != nil {
			yield(Record{}, err)
		}
	}
}

// each visits each record, with its encoding, until visit returns false. It does not mind what follows the last
// record, since a batch that has been stored must stay readable.
func (b Batch) each(budget *Budget, visit func(r Record, encoded []byte) bool) error {
	if _, err := Parse(b); err != nil || b.Control() || b.Count() == 0 {
		return err
	}
	if b.Count() < 0 {
		return b.unreadable(errLength)
	}
	plain, inflateErr := b.inflate(budget)
	s := scanner{window: plain}
	for range b.Count() {
		start := s.at
		r := b.decode(&s)
		switch {
		case s.err != nil && inflateErr != nil:
			return b.unreadable(inflateErr)
		case s.err != nil:
			return b.unreadable(s.err)
		case !visit(r, plain[start:s.at]):
			return nil
		}
	}
	return nil
}

// decode reads one of b's records from a scanner that holds all of them.
func (b Batch) decode(s *scanner) Record {
	length := s.varint()
	end := s.position() + int64(length)
	s.skip(1) // attributes, of which none is defined
	var r Record
	r.Timestamp = b.timestamp(s.varlong())
	r.Offset = b.BaseOffset() + int64(s.varint())
	r.Key = s.nullable()
	r.Value = s.nullable()
	count := s.varint()
	start := s.at
	s.skipHeaders(count)
	if s.position() != end {
		s.fail(errRecordLength)
	}
	if count > 0 && s.err == nil {
		r.Headers = Headers{count: count, encoded: s.window[start:s.at]}
	}
	return r
}

// timestamp is that of a record with this delta.
func (b Batch) timestamp(delta int64) int64 {
	if b.has(logAppendTimeBit) {
		return b.MaxTimestamp()
	}
	return b.int64At(baseTimestampAt) + delta
}

// appendTo encodes r for a batch with this base offset and timestamp.
func (r *Record) appendTo(dst []byte, baseOffset, baseTimestamp int64) []byte {
	timestampDelta, offsetDelta := r.Timestamp-baseTimestamp, int32(r.Offset-baseOffset)
	length := 1 + kbin.VarlongLen(timestampDelta) + kbin.VarintLen(offsetDelta) +
		nullableLen(r.Key) + nullableLen(r.Value) + kbin.VarintLen(r.Headers.count) + len(r.Headers.encoded)
	dst = kbin.AppendVarint(dst, int32(length))
	dst = append(dst, 0) // attributes
	dst = kbin.AppendVarlong(dst, timestampDelta)
	dst = kbin.AppendVarint(dst, offsetDelta)
	dst = kbin.AppendVarintBytes(dst, r.Key)
	dst = kbin.AppendVarintBytes(dst, r.Value)
	dst = kbin.AppendVarint(dst, r.Headers.count)
	return append(dst, r.Headers.encoded...)
}

// nullableLen holds for nil too, as -1 and 0 each take one byte.
func nullableLen(field []byte) int { return kbin.VarintLen(int32(len(field))) + len(field) }
