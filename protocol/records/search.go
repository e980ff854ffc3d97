package records

// Timestamps visits the offset and timestamp of each record, until visit returns false. For a search by time it
// is cheaper than [Batch.Records]: it keeps no record, and does not check the CRC. It charges budget for what it
// decompresses.
func (b Batch) Timestamps(budget *Budget, visit func(offset, timestamp int64) bool) error {
	if len(b) < HeaderSize {
		return b.checkFraming()
	}
	if b.Count() == 0 {
		return nil
	}
	s := b.scan()
	defer s.close(budget)
	for range b.Count() {
		r := s.outline()
		if s.err != nil {
			return b.unreadable(s.err)
		}
		if !visit(b.BaseOffset()+int64(r.offsetDelta), b.timestamp(r.timestampDelta)) {
			break
		}
	}
	return nil
}
