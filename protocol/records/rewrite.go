package records

// Rewrite appends to dst a copy of b in which edit has changed each record. The copy keeps b's producer,
// sequences, flags, codec and offsets, so it can stand in for b in a Produce request or a Fetch reply.
// A control batch, or one with no records, is copied as it is. dst must not overlap b.
//
// edit may set a record's Key, Value and Headers, and its Timestamp unless that is the log's append time.
// The bytes that it is given may be b's own, so it should replace them, not write to them.
// If it returns errors the batch is refused, as for [Rules.Check]. With any error, dst is returned as it was.
//
// Budget, which may be nil, is used as [Rules.Budget] is.
func (b Batch) Rewrite(dst []byte, budget *Budget, edit func(*Record) error) ([]byte, error) {
	if len(b) < HeaderSize {
		return dst, b.checkFraming()
	}
	if err := budget.admit(b); err != nil {
		return dst, err
	}
	w := newWriter(dst, b)
	var refused faults
	var edited Record // it escapes, so there is one for the batch
	var index int32
	err := b.each(budget, func(r Record, _ []byte) bool {
		edited = r
		index++
		if err := edit(&edited); err != nil {
			return refused.add(index-1, err)
		}
		edited.Offset = r.Offset
		if b.has(logAppendTimeBit) {
			edited.Timestamp = r.Timestamp
		}
		w.add(&edited)
		return w.overflow() == nil
	})
	switch {
	case err != nil:
		return dst, err
	case refused.err() != nil:
		return dst, refused.err()
	case index == 0:
		return append(dst, b...), nil
	}
	out, err := w.finish()
	if err != nil {
		return dst, err
	}
	return out, nil
}

// Filter returns a stored batch with only the records to keep, as compaction does. That is b itself if it keeps
// them all, or if b is a control batch. The records keep their offsets, and the header its range of offsets and
// sequences, even if no record is left.
//
// The gaps make the result unfit for a Produce request.
func (b Batch) Filter(keep func(Record) bool) (Batch, error) {
	if len(b) < HeaderSize {
		return nil, b.checkFraming()
	}
	w, dropped := newWriter(nil, b), false
	err := b.each(nil, func(r Record, encoded []byte) bool {
		if keep(r) {
			w.copy(encoded, r.Timestamp)
		} else {
			dropped = true
		}
		return true
	})
	switch {
	case err != nil:
		return nil, err
	case !dropped:
		return b, nil
	}
	return w.finish()
}
