package records

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// An Entry is what compaction needs to know of a record. Key is valid until the visit returns.
type Entry struct {
	Offset, Timestamp int64
	Key               []byte // nil if the record has none
	Tombstone         bool   // the value is null
}

// Each visits the records of a stored batch in order.
func (b Batch) Each(visit func(Entry)) error {
	return b.each(func(e Entry, _ []byte) { visit(e) })
}

func (b Batch) each(visit func(e Entry, encoded []byte)) error {
	rest, err := b.inflate(new(Budget))
	for i := int32(0); i < b.Count() && err == nil; i++ {
		all := kbin.Reader{Src: rest}
		r := kbin.Reader{Src: all.VarintBytes()}
		r.Int8() // attributes
		e := Entry{Timestamp: b.int64At(baseTimestampAt) + r.Varlong(), Offset: b.BaseOffset() + int64(r.Varint())}
		e.Key, e.Tombstone = r.VarintBytes(), r.Varint() < 0
		if b.has(logAppendTimeBit) {
			e.Timestamp = b.MaxTimestamp()
		}
		if err = r.Complete(); err == nil {
			visit(e, rest[:len(rest)-len(all.Src)])
			rest = all.Src
		}
	}
	if err != nil {
		return fmt.Errorf("batch at offset %d: %w", b.BaseOffset(), err)
	}
	return nil
}

// Filter returns a stored batch with only the records to keep, which is b itself if that is all of
// them. The header keeps its offsets and sequences, even if no record is left.
func (b Batch) Filter(keep func(Entry) bool) (Batch, error) {
	var records []byte
	count, maxTimestamp := int32(0), int64(NoTimestamp)
	err := b.each(func(e Entry, encoded []byte) {
		if keep(e) {
			records, count, maxTimestamp = append(records, encoded...), count+1, max(maxTimestamp, e.Timestamp)
		}
	})
	if err != nil || count == b.Count() {
		return b, err
	}
	header := slices.Clone(b[:HeaderSize])
	binary.BigEndian.PutUint32(header[countAt:], uint32(count))
	binary.BigEndian.PutUint64(header[maxTimestampAt:], uint64(maxTimestamp))
	if count == 0 {
		header[attributesAt+1] &^= codecMask
	}
	return header.withRecords(records)
}

// withRecords completes a header.
func (b Batch) withRecords(plain []byte) (Batch, error) {
	whole, err := b.Codec().compress(b, plain)
	if err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(whole[lengthAt:], uint32(len(whole)-leaderEpochAt))
	Batch(whole).updateChecksum()
	return whole, nil
}
