package records

import "fmt"

// Timestamps visits the offset and timestamp of each record, until visit returns false.
func (b Batch) Timestamps(budget *Budget, visit func(offset, timestamp int64) bool) error {
	s := b.scan()
	defer s.close(budget)
	for range b.Count() {
		r := s.record()
		if s.err != nil {
			return fmt.Errorf("batch at offset %d: %w", b.BaseOffset(), s.err)
		}
		timestamp := b.int64At(baseTimestampAt) + r.timestampDelta
		if b.has(logAppendTimeBit) {
			timestamp = b.MaxTimestamp()
		}
		if !visit(b.BaseOffset()+int64(r.offsetDelta), timestamp) {
			break
		}
	}
	return nil
}
