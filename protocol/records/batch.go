package records

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

// Where each header field starts.
const (
	baseOffsetAt      = 0
	lengthAt          = 8
	leaderEpochAt     = 12
	magicAt           = 16
	crcAt             = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	baseTimestampAt   = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	countAt           = 57
)

// HeaderSize is the size of a batch without its records.
const HeaderSize = 61

// Bits of the attributes field.
const (
	codecMask        = 0b111
	logAppendTimeBit = 1 << 3
	transactionalBit = 1 << 4
	controlBit       = 1 << 5
	deleteHorizonBit = 1 << 6
)

const magic = 2

// NoTimestamp marks a record that has no timestamp.
const NoTimestamp = -1

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Batch is a record batch as it appears on the wire and on disk. The methods
// that read one header field need only the first HeaderSize bytes, and panic with fewer.
type Batch []byte

// BaseOffset is the first of the batch's offsets. Compaction may have removed its record.
func (b Batch) BaseOffset() int64 { return b.int64At(baseOffsetAt) }

// LastOffset is the last of the batch's offsets. Compaction may have removed its record.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.int32At(lastOffsetDeltaAt)) }

// Size is the length that the header claims for the whole batch.
func (b Batch) Size() int64 { return leaderEpochAt + int64(b.int32At(lengthAt)) }

// Count is the number of records.
func (b Batch) Count() int32 { return b.int32At(countAt) }

// LeaderEpoch is the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32At(leaderEpochAt) }

// MaxTimestamp is the largest timestamp of any record, in Unix milliseconds.
func (b Batch) MaxTimestamp() int64 { return b.int64At(maxTimestampAt) }

// ProducerID is negative unless the producer is idempotent.
func (b Batch) ProducerID() int64 { return b.int64At(producerIDAt) }

// ProducerEpoch rises when an idempotent producer starts its sequences again.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[producerEpochAt:])) }

// Sequences numbers the first and last record among their producer's. They wrap from 2^31-1 to 0.
func (b Batch) Sequences() (first, last int32) {
	first = b.int32At(baseSequenceAt)
	return first, (first + b.int32At(lastOffsetDeltaAt)) & math.MaxInt32
}

// Codec says how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b[attributesAt+1] & codecMask) }

// Transactional reports whether the batch is part of a transaction.
func (b Batch) Transactional() bool { return b.has(transactionalBit) }

// Control reports whether the batch holds a marker, such as the end of a transaction, in place of records.
func (b Batch) Control() bool { return b.has(controlBit) }

// SetProducer makes the whole batch b an idempotent producer's, with sequence as its first record's.
func (b Batch) SetProducer(id int64, epoch int16, sequence int32) {
	binary.BigEndian.PutUint64(b[producerIDAt:], uint64(id))
	binary.BigEndian.PutUint16(b[producerEpochAt:], uint16(epoch))
	binary.BigEndian.PutUint32(b[baseSequenceAt:], uint32(sequence))
	b.updateChecksum()
}

// Assign gives the batch its place in a log. The checksum covers neither field.
func (b Batch) Assign(baseOffset int64, leaderEpoch int32) {
	binary.BigEndian.PutUint64(b[baseOffsetAt:], uint64(baseOffset))
	binary.BigEndian.PutUint32(b[leaderEpochAt:], uint32(leaderEpoch))
}

// Intact reports whether [Parse] accepts b.
func (b Batch) Intact() bool { return b.checkFraming() == nil && b.checkCRC() == nil }

func (b Batch) checksum() uint32 { return crc32.Checksum(b[attributesAt:], castagnoli) }

func (b Batch) updateChecksum() { binary.BigEndian.PutUint32(b[crcAt:], b.checksum()) }

// has reports an attribute. All of them are in the field's low byte.
func (b Batch) has(bit byte) bool { return b[attributesAt+1]&bit != 0 }

func (b Batch) int32At(at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }

func (b Batch) int64At(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }
