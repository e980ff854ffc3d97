package records

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Build returns a batch as a producer would send it. It numbers the records from 0, whatever their Offset,
// and takes their timestamps as they are. There must be at least one.
//
// Use [Batch.SetProducer] to make it idempotent, and [Batch.Assign] to place it in a log.
func Build(codec Codec, all ...Record) (Batch, error) {
	if len(all) == 0 {
		return nil, refuse(kerr.InvalidRecord, "a batch needs at least one record")
	}
	if codec > Zstd {
		return nil, refuse(kerr.UnsupportedCompressionType, "unknown %v", codec)
	}
	header := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: magic, Attributes: int16(codec),
		LastOffsetDelta: int32(len(all) - 1), FirstTimestamp: all[0].Timestamp,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}
	w := newWriter(nil, header.AppendTo(make([]byte, 0, HeaderSize)))
	for i, r := range all {
		r.Offset = int64(i)
		w.add(&r)
	}
	return w.finish()
}

// A writer appends a batch to a buffer.
type writer struct {
	out   []byte // ends with the header and the records so far, uncompressed
	start int    // of the header
	level int    // of compression

	baseOffset, baseTimestamp int64
	maxTimestamp              int64
	count                     int32
}

// newWriter copies all of header but its length, checksum, count and largest timestamp.
func newWriter(dst []byte, header Batch) writer {
	return writer{
		out: append(dst, header[:HeaderSize]...), start: len(dst),
		baseOffset: header.BaseOffset(), baseTimestamp: header.int64At(baseTimestampAt), maxTimestamp: NoTimestamp,
	}
}

func (w *writer) add(r *Record) {
	w.out = r.appendTo(w.out, w.baseOffset, w.baseTimestamp)
	w.note(r.Timestamp)
}

// addRenumbered adds the records of b, with offsets that count up from 0.
func (w *writer) addRenumbered(b Batch) error {
	return b.each(nil, func(r Record, _ []byte) bool {
		r.Offset = int64(w.count)
		w.add(&r)
		return true
	})
}

// copy adds a record of the batch that the header came from.
func (w *writer) copy(encoded []byte, timestamp int64) {
	w.out = append(w.out, encoded...)
	w.note(timestamp)
}

func (w *writer) note(timestamp int64) {
	w.count++
	w.maxTimestamp = max(w.maxTimestamp, timestamp)
}

// overflow reports records that nothing could read back.
func (w *writer) overflow() error {
	b := Batch(w.out[w.start:])
	switch {
	case b.Codec() != None && len(b)-HeaderSize > MaxInflatedBytes:
		return errTooLarge()
	case len(b) > math.MaxInt32:
		return refuse(kerr.MessageTooLarge, "a batch cannot hold %d bytes", len(b))
	}
	return nil
}

// finish returns the buffer, with the batch complete.
func (w *writer) finish() ([]byte, error) {
	if err := w.overflow(); err != nil {
		return nil, err
	}
	b := Batch(w.out[w.start:])
	binary.BigEndian.PutUint32(b[countAt:], uint32(w.count))
	binary.BigEndian.PutUint64(b[maxTimestampAt:], uint64(w.maxTimestamp))
	if w.count == 0 {
		b[attributesAt+1] &^= codecMask
	}
	if codec := b.Codec(); codec != None {
		w.out = append(w.out[:w.start+HeaderSize], Compression{codec, w.level}.compress(b[HeaderSize:])...)
		b = w.out[w.start:]
	}
	binary.BigEndian.PutUint32(b[lengthAt:], uint32(len(b)-leaderEpochAt))
	b.updateChecksum()
	return w.out, nil
}

// finishCopy is finish for a batch that may be kept. A compressed one leaves its buffer, which had room for the
// records as they were before.
func (w *writer) finishCopy() (Batch, error) {
	b, err := w.finish()
	if cap(b) > 2*len(b) {
		b = bytes.Clone(b)
	}
	return b, err
}
