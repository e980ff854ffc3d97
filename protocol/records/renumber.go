package records

import (
	"encoding/binary"
	"slices"
)

// rebuildCost is charged for each rebuilt batch, however small: it is roughly
// the memory that an encoder needs.
const rebuildCost = 4 << 20

// renumbered returns a copy of b whose offset deltas count up from 0. Some old
// clients leave them all at 0, and Kafka repairs such a batch. The records must
// already have been checked.
func (b Batch) renumbered(budget *Budget) (Batch, error) {
	old, err := b.inflate(budget)
	if err != nil {
		return nil, err
	}
	records := make([]byte, 0, len(old))
	var delta []byte
	for i := range int64(b.Count()) {
		length, n := binary.Varint(old)
		body := old[n:][:length]
		old = old[n:][length:]

		_, timestampBytes := binary.Varint(body[1:])
		before := body[:1+timestampBytes]
		_, deltaBytes := binary.Varint(body[len(before):])
		after := body[len(before)+deltaBytes:]

		delta = binary.AppendVarint(delta[:0], i)
		records = binary.AppendVarint(records, int64(len(before)+len(delta)+len(after)))
		records = append(append(append(records, before...), delta...), after...)
	}
	if b.Codec() != None {
		if len(records) > MaxInflatedBytes {
			return nil, errInflatesTooFar
		}
		budget.Spend(rebuildCost)
	}
	return slices.Clone(b[:HeaderSize]).withRecords(records)
}

// inflate returns all of b's records, decompressed.
func (b Batch) inflate(budget *Budget) ([]byte, error) {
	s := b.scan()
	defer s.close(budget)
	records := s.window // all of a plain batch, and nil for a compressed one
	for s.refill() {
		records = append(records, s.window...)
	}
	return records, s.err
}
