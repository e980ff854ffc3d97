package records

// encoderCost is charged for each batch that a topic has compressed again, however small: it is roughly what an
// encoder must clear between batches.
const encoderCost = 64 << 10

// changesCodec goes by the codec alone, as Kafka does, since a batch does not say at which level it was made.
func (r *Rules) changesCodec(b Batch) bool {
	return r.Compression != nil && r.Compression.Codec != b.Codec()
}

// recompressed returns a copy of b in the rules' codec, with its offsets counting up from 0.
func (r *Rules) recompressed(b Batch) (Batch, error) {
	if r.Budget.Exhausted() {
		return nil, errOverBudget()
	}
	w := newWriter(nil, b)
	w.out[attributesAt+1] = w.out[attributesAt+1]&^codecMask | byte(r.Compression.Codec)
	w.level = r.Compression.Level
	if err := w.addRenumbered(b); err != nil {
		return nil, err
	}
	r.Budget.Spend(int64(len(w.out)) + encoderCost)
	return w.finishCopy()
}
