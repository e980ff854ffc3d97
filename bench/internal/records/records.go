// Package records makes and reads record batches in message format 2.
package records

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Positions within a batch.
const (
	lengthAt          = 8
	afterLength       = 12
	crcAt             = 17
	afterCRC          = 21
	lastOffsetDeltaAt = 23
	headerBytes       = 61
)

// ErrCorrupt marks a batch whose length or CRC is wrong.
var ErrCorrupt = errors.New("a corrupt batch")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// New returns an uncompressed batch with no producer id. It numbers the records, whose
// timestamps count from now.
func New(records ...kmsg.Record) kmsg.RecordBatch {
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)),
	}
	for i, r := range records {
		r.OffsetDelta, r.Length = int32(i), 0
		body := r.AppendTo(nil)[1:] // without the length
		batch.Records = append(kbin.AppendVarint(batch.Records, int32(len(body))), body...)
		batch.MaxTimestamp = max(batch.MaxTimestamp, now+r.TimestampDelta64)
	}
	return batch
}

// Compress compresses the batch's records, and marks it so.
func Compress(batch *kmsg.RecordBatch, codec kgo.CompressionCodec) error {
	compressor, err := kgo.DefaultCompressor(codec)
	if err != nil {
		return err
	}
	compressed, used := compressor.Compress(new(bytes.Buffer), batch.Records)
	batch.Records, batch.Attributes = compressed, int16(used)
	return nil
}

// Encode fills in the batch's length and CRC.
func Encode(batch kmsg.RecordBatch) Batch {
	encoded := Batch(batch.AppendTo(nil))
	binary.BigEndian.PutUint32(encoded[lengthAt:], uint32(len(encoded)-afterLength))
	encoded.Seal()
	return encoded
}

// Batch is one encoded batch.
type Batch []byte

// Seal sets the CRC, after a change to the contents.
func (b Batch) Seal() { binary.BigEndian.PutUint32(b[crcAt:], b.checksum()) }

func (b Batch) checksum() uint32 { return crc32.Checksum(b[afterCRC:], castagnoli) }

// FirstOffset is the offset of the first record.
func (b Batch) FirstOffset() int64 { return int64(binary.BigEndian.Uint64(b)) }

// NextOffset is the offset after the last record.
func (b Batch) NextOffset() int64 {
	return b.FirstOffset() + int64(binary.BigEndian.Uint32(b[lastOffsetDeltaAt:])) + 1
}

// Cut checks the first batch in data and splits it off. The batch is nil if only part of one is
// there, which is how a Fetch reply may end.
func Cut(data []byte) (batch Batch, rest []byte, err error) {
	if len(data) < afterLength {
		return nil, nil, nil
	}
	end := afterLength + int64(int32(binary.BigEndian.Uint32(data[lengthAt:])))
	if end < headerBytes {
		return nil, nil, ErrCorrupt
	}
	if end > int64(len(data)) {
		return nil, nil, nil
	}
	if batch = data[:end]; batch.checksum() != binary.BigEndian.Uint32(batch[crcAt:]) {
		return nil, nil, ErrCorrupt
	}
	return batch, data[end:], nil
}
