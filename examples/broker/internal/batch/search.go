package batch

import (
	"cmp"
	"errors"
	"fmt"
)

var errMaxTimestamp = errors.New("no record has the batch's largest timestamp")

// FirstAtOrAfter returns the offset and timestamp of the first record whose
// timestamp is at least target, which must not exceed b.MaxTimestamp().
func (b Batch) FirstAtOrAfter(target int64, budget *Budget) (offset, timestamp int64, err error) {
	if b.has(logAppendTimeBit) {
		return b.BaseOffset(), b.MaxTimestamp(), nil
	}
	s := b.scan()
	defer s.close(budget)
	for range b.Count() {
		r := s.record()
		if s.err != nil {
			break
		}
		if timestamp = b.int64At(baseTimestampAt) + r.timestampDelta; timestamp >= target {
			return b.BaseOffset() + int64(r.offsetDelta), timestamp, nil
		}
	}
	return 0, 0, fmt.Errorf("batch at offset %d: %w", b.BaseOffset(), cmp.Or(s.err, errMaxTimestamp))
}
