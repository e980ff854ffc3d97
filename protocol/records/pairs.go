package records

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Pair is a record that the broker writes for itself. A nil Value deletes the key.
type Pair struct{ Key, Value []byte }

// FromPairs returns an uncompressed batch. There must be at least one pair.
func FromPairs(timestamp int64, pairs []Pair) Batch {
	header := kmsg.RecordBatch{
		Magic: magic, LastOffsetDelta: int32(len(pairs) - 1), NumRecords: int32(len(pairs)),
		FirstTimestamp: timestamp, MaxTimestamp: timestamp, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}
	b := Batch(header.AppendTo(nil))
	var scratch []byte
	for i, pair := range pairs {
		record := kmsg.Record{OffsetDelta: int32(i), Key: pair.Key, Value: pair.Value}
		scratch = record.AppendTo(scratch[:0])
		b = kbin.AppendVarintBytes(b, scratch[1:]) // in place of the length, which was left zero
	}
	binary.BigEndian.PutUint32(b[lengthAt:], uint32(len(b)-leaderEpochAt))
	b.updateChecksum()
	return b
}

// Pairs reads back what FromPairs wrote, or what compaction has left of it. They point into b.
func (b Batch) Pairs() ([]Pair, error) {
	if !b.Intact() || b.Codec() != None {
		return nil, errors.New("the batch is damaged or compressed")
	}
	var pairs []Pair
	for rest := b[HeaderSize:]; len(rest) > 0; {
		var record kmsg.Record
		if err := record.ReadFrom(rest); err != nil {
			return nil, fmt.Errorf("record %d: %w", len(pairs), err)
		}
		size := kbin.VarintLen(record.Length) + int(record.Length)
		if record.Length <= 0 || size > len(rest) {
			return nil, fmt.Errorf("record %d claims %d bytes", len(pairs), record.Length)
		}
		pairs, rest = append(pairs, Pair{record.Key, record.Value}), rest[size:]
	}
	return pairs, nil
}
