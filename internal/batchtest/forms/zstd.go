package forms

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// Bits of a frame's descriptor.
const (
	zstdChecksum      = 1 << 2
	zstdReserved      = 1 << 3
	zstdUnused        = 1 << 4
	zstdSingleSegment = 1 << 5
	zstdSize4         = 2 << 6
	zstdSize8         = 3 << 6
)

var zstdForms = table{
	{"plain", Nobody, many, plainZstd},
	{"over 1 MiB", Nobody, huge, plainZstd},
	{"content size", Nobody, huge, sizedZstd},
	{"content size in eight bytes", Nobody, few, zstdFrame{flags: zstdSize8}.compress},
	{"wrong content size", Kafka, few, flipping(sizedZstd, 6, 1)},
	{"single segment", Nobody, many, zstdFrame{flags: zstdSingleSegment | zstdSize4}.compress},
	{"window of 1 KiB", Nobody, few, zstdFrame{windowLog: 10, blocks: rawBlocks(1 << 10)}.compress},
	{"window of 32 MiB", Nobody, few, zstdFrame{windowLog: 25}.compress},
	{"window of 64 MiB", Nobody, few, zstdFrame{windowLog: 26}.compress},
	{"window of 128 MiB", Nobody, few, zstdFrame{windowLog: 27}.compress},
	{"window of 144 MiB", Kafka, few, zstdFrame{windowLog: 27, eighths: 1}.compress},
	{"window of 256 MiB", Kafka, few, zstdFrame{windowLog: 28}.compress},
	{"window of 128 MiB and a size", Nobody, many, zstdFrame{flags: zstdSize4, windowLog: 27}.compress},
	{"window of 256 MiB and a size", Kafka, many, zstdFrame{flags: zstdSize4, windowLog: 28}.compress},
	// Readers let this through only while the records fit in their own buffers.
	{"window of 256 MiB and a small size", Sluice, few, zstdFrame{flags: zstdSize4, windowLog: 28}.compress},
	{"window of 2 GiB", Kafka, few, zstdFrame{windowLog: 31}.compress},
	{"blocks beyond the window", Kafka, few, zstdFrame{windowLog: 10, blocks: rawBlocks(2 << 10)}.compress},
	{"blocks beyond 128 KiB", Kafka, many, zstdFrame{blocks: rawBlocks(129 << 10)}.compress},
	{"raw blocks", Nobody, many, zstdFrame{blocks: rawBlocks(128 << 10)}.compress},
	{"run-length and empty blocks", Nobody, few, zstdFrame{blocks: func(plain []byte) []byte {
		head := plain[:len(plain)-len(ending)]
		return slices.Concat(zstdBlock(0, 0, nil), zstdBlock(0, len(head), head),
			zstdBlock(2, len(ending), []byte(ending[:1])), zstdBlock(1, 0, nil))
	}}.compress},
	{"checksum", Nobody, many, zstdFrame{flags: zstdChecksum}.compress},
	{"wrong checksum", Kafka, few, flipping(zstdFrame{flags: zstdChecksum}.compress, -1, 1)},
	{"no checksum after all", Kafka, few, without(4, zstdFrame{flags: zstdChecksum}.compress)},
	{"unused bit", Nobody, few, zstdFrame{flags: zstdUnused}.compress},
	{"reserved bit", Kafka, few, zstdFrame{flags: zstdReserved}.compress},
	{"dictionary id 0", Nobody, few, zstdFrame{flags: 1, dictionary: "\x00"}.compress},
	{"dictionary id 7", Kafka, few, zstdFrame{flags: 1, dictionary: "\x07"}.compress},
	{"two frames", Nobody, few, halves(plainZstd)},
	{"two long frames with sizes", Nobody, huge, halves(sizedZstd)},
	{"a large window in a second frame", Kafka, few, func(plain []byte) []byte {
		return append(plainZstd(plain[:100]), zstdFrame{windowLog: 28}.compress(plain[100:])...)
	}},
	{"two frames with sizes", Nobody, few, halves(sizedZstd)},
	{"empty frame first", Nobody, few, between(emptyZstd, plainZstd, "")},
	{"empty frame last", Nobody, few, between("", plainZstd, emptyZstd)},
	{"empty frame after a size", Nobody, few, between("", sizedZstd, emptyZstd)},
	{"skippable frame first", Nobody, few, between(skippable, plainZstd, "")},
	{"skippable frame last", Nobody, few, between("", plainZstd, skippable)},
	{"skippable frame after a size", Nobody, few, between("", sizedZstd, skippable)},
	{"trailing byte", Kafka, few, between("", plainZstd, "\x00")},
	{"trailing bytes", Kafka, few, between("", plainZstd, "trailing")},
	{"no last block", Kafka, few, zstdFrame{blocks: func(plain []byte) []byte {
		return zstdBlock(0, len(plain), plain)
	}}.compress},
}

const emptyZstd = "\x28\xb5\x2f\xfd\x20\x00\x01\x00\x00"

var (
	plainZstd = zstdFrame{}.compress
	sizedZstd = zstdFrame{flags: zstdSize4}.compress
)

// A zstdFrame is laid out in RFC 8878. Unless it says otherwise it is as Java writes it, with no content size.
type zstdFrame struct {
	flags              byte
	windowLog, eighths byte
	dictionary         string
	blocks             compressor
}

func (f zstdFrame) compress(plain []byte) []byte {
	out := []byte{0x28, 0xb5, 0x2f, 0xfd, f.flags}
	if f.flags&zstdSingleSegment == 0 {
		out = append(out, (cmp.Or(f.windowLog, 21)-10)<<3|f.eighths)
	}
	out = append(out, f.dictionary...)
	switch f.flags & zstdSize8 {
	case zstdSize4:
		out = binary.LittleEndian.AppendUint32(out, uint32(len(plain)))
	case zstdSize8:
		out = binary.LittleEndian.AppendUint64(out, uint64(len(plain)))
	}
	encoder, _ := zstd.NewWriter(nil, zstd.WithWindowSize(1<<20), zstd.WithEncoderConcurrency(1))
	rest, _ := new(zstd.Header).DecodeAndStrip(encoder.EncodeAll(plain, nil))
	blocks, checksum := rest[:len(rest)-4], rest[len(rest)-4:]
	if f.blocks != nil {
		blocks = f.blocks(plain)
	}
	out = append(out, blocks...)
	if f.flags&zstdChecksum != 0 {
		out = append(out, checksum...)
	}
	return out
}

// zstdBlock takes the low bits of the header: 1 marks the last block, and 2 a run of one byte.
func zstdBlock(kind byte, size int, body []byte) []byte {
	return append([]byte{byte(size<<3) | kind, byte(size >> 5), byte(size >> 13)}, body...)
}

func rawBlocks(blockBytes int) compressor {
	return func(plain []byte) (out []byte) {
		for ; len(plain) > blockBytes; plain = plain[blockBytes:] {
			out = append(out, zstdBlock(0, blockBytes, plain[:blockBytes])...)
		}
		return append(out, zstdBlock(1, len(plain), plain)...)
	}
}
