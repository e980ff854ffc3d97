package records

import (
	"encoding/binary"
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Parse checks that raw is exactly one batch and matches its CRC. It copies nothing, and does not look at the
// records. It is for batches that have been stored; a producer's need [Validate].
func Parse(raw []byte) (Batch, error) {
	b := Batch(raw)
	if err := b.checkFraming(); err != nil {
		return nil, err
	}
	if err := b.checkCRC(); err != nil {
		return nil, err
	}
	return b, nil
}

// Batches yields the batches in a run of them, such as a partition's part of a Fetch reply. It stops at one that is
// cut short, as the last in a reply may be, or that claims an impossible size. It checks no CRC.
func Batches(run []byte) iter.Seq[Batch] {
	return func(yield func(Batch) bool) {
		for rest := Batch(run); len(rest) >= HeaderSize; {
			size := rest.Size()
			if size < HeaderSize || size > int64(len(rest)) || !yield(rest[:size:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

func (b Batch) checkFraming() error {
	switch {
	case len(b) <= magicAt:
		return refuse(kerr.InvalidRecord, "%d bytes hold no record batch", len(b))
	case b[magicAt] < magic:
		return refuse(kerr.InvalidRecord, "message format %d is not supported; use record batches", b[magicAt])
	case b[magicAt] > magic:
		return refuse(kerr.CorruptMessage, "unknown magic byte %d", b[magicAt])
	case b.Size() < HeaderSize:
		return refuse(kerr.CorruptMessage, "the batch claims %d bytes, less than its header", b.Size())
	case b.Size() != int64(len(b)):
		return refuse(kerr.InvalidRecord,
			"there must be exactly one batch: the first claims %d bytes of %d", b.Size(), len(b))
	}
	return nil
}

func (b Batch) checkCRC() error {
	if binary.BigEndian.Uint32(b[crcAt:]) != b.checksum() {
		return refuse(kerr.CorruptMessage, "the batch does not match its CRC")
	}
	return nil
}
