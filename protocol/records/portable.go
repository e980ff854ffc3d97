package records

import (
	"encoding/binary"
	"errors"
	"io"
)

// Our decoders read forms that some consumers cannot, and such a batch would stop them for good. Produce refuses
// those forms.

var (
	errAttributes    = errors.New("the Python clients cannot read a record whose attributes have the high bit set")
	errNullLength    = errors.New("several clients take only -1 as the length of null")
	errGzipMembers   = errors.New("librdkafka reads only the first gzip member")
	errXerialVersion = errors.New("aiokafka reads only version 1 of the Xerial format")
	errLZ4Frame      = errors.New("clients read only a single, whole lz4 frame of the standard kind")
	errLZ4Options    = errors.New("lz4 blocks must be independent, with no dictionary or reserved bit, for Kafka to read them")
	errLZ4Block      = errors.New("an lz4 block is empty, or has a match too near its end")
)

// restrict follows start.
func (f *inflater) restrict() error {
	switch {
	case f.codec == Gzip:
		f.gzip.Multistream(false)
	case f.codec == Snappy && f.xerial && f.xerialVersions != 1<<32|1:
		return errXerialVersion
	case f.codec == LZ4:
		return checkLZ4Frame(f.rest)
	}
	return nil
}

// checkEnd is for a restricted inflater that has reached io.EOF.
func (f *inflater) checkEnd() error {
	if f.codec != Gzip || f.source.Len() == 0 {
		return nil
	}
	if err := f.gzip.Reset(&f.source); err != nil {
		return err
	}
	switch n, err := f.gzip.Read(f.chunk[:1]); {
	case n > 0:
		return errGzipMembers
	case !errors.Is(err, io.EOF):
		return err
	}
	return nil
}

// The parts of the LZ4 frame format.
const (
	lz4Magic       = 0x184d2204
	lz4HeaderBytes = 7 // the magic, the flags, the block descriptor and a checksum

	lz4ContentChecksum = 1 << 2
	lz4ContentSize     = 1 << 3
	lz4BlockChecksums  = 1 << 4
	lz4Options         = lz4ContentChecksum | lz4ContentSize | lz4BlockChecksums
	lz4RequiredFlags   = 1<<6 | 1<<5 // version 1, and independent blocks

	lz4SizeBits     = 0b0111_0000 // of the block descriptor
	lz4Uncompressed = 1 << 31     // in a block's length
)

// checkLZ4Frame leaves checksums and sizes to the decoder.
func checkLZ4Frame(frame []byte) error {
	if len(frame) < lz4HeaderBytes || binary.LittleEndian.Uint32(frame) != lz4Magic {
		return errLZ4Frame
	}
	flags, descriptor := frame[4], frame[5]
	if flags&^lz4Options != lz4RequiredFlags || descriptor&^lz4SizeBits != 0 {
		return errLZ4Options
	}
	optional := func(flag byte, bytes int64) int64 {
		if flags&flag == 0 {
			return 0
		}
		return bytes
	}
	blockCapacity, end := 1<<(8+2*(descriptor>>4)), int64(len(frame))
	at := lz4HeaderBytes + optional(lz4ContentSize, 8)
	for at+4 <= end {
		word := binary.LittleEndian.Uint32(frame[at:])
		length := int64(word &^ lz4Uncompressed)
		at += 4
		switch {
		case word == 0 && at+optional(lz4ContentChecksum, 4) == end:
			return nil
		case word == 0 || at+length > end:
			return errLZ4Frame
		case length == 0, word&lz4Uncompressed == 0 && !endsWell(frame[at:at+length], blockCapacity):
			return errLZ4Block
		}
		at += length + optional(lz4BlockChecksums, 4)
	}
	return errLZ4Frame
}

// endsWell applies the rules for the end of an LZ4 block that the reference decoder enforces and ours does not:
// five literals follow the last match, which starts at least twelve bytes before a full block would end.
func endsWell(block []byte, capacity int) bool {
	inflated, lastMatch := 0, -1
	for at := 0; at < len(block); {
		literals, match := int(block[at]>>4), int(block[at]&15)
		at++
		if literals == 15 {
			literals, at = longLength(block, at)
		}
		at += literals
		if at >= len(block) {
			return lastMatch < 0 && literals > 0 || literals >= 5 && lastMatch <= capacity-12
		}
		at += 2 // the match's distance
		if match == 15 {
			match, at = longLength(block, at)
		}
		lastMatch = inflated + literals
		inflated = lastMatch + match + 4
	}
	return false
}

// longLength reads the bytes that extend a length of 15.
func longLength(block []byte, at int) (length, next int) {
	length = 15
	for more := true; more && at < len(block); at++ {
		length += int(block[at])
		more = block[at] == 255
	}
	return length, at
}
