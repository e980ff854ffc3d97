package forms

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/pierrec/lz4/v4"
)

// Bits of a frame's FLG byte.
const (
	lz4Dictionary      = 1 << 0
	lz4Reserved        = 1 << 1
	lz4ContentChecksum = 1 << 2
	lz4ContentSize     = 1 << 3
	lz4BlockChecksums  = 1 << 4
	lz4Independent     = 1 << 5
	lz4Version         = 1 << 6
)

var lz4Forms = table{
	{"plain", Nobody, many, plainLZ4},
	{"blocks of 256 KiB", Nobody, many, lz4Frame{descriptor: 5 << 4, blockBytes: 256 << 10}.compress},
	{"blocks of 1 MiB", Nobody, many, lz4Frame{descriptor: 6 << 4, blockBytes: 1 << 20}.compress},
	{"blocks of 4 MiB", Nobody, huge, lz4Frame{descriptor: 7 << 4, blockBytes: 4 << 20}.compress},
	{"blocks of an undefined size", Kafka, few, lz4Frame{descriptor: 3 << 4}.compress},
	{"blocks beyond their size", Kafka, many, lz4Frame{blockBytes: 65 << 10}.compress},
	{"tiny blocks", Nobody, few, lz4Frame{blockBytes: 7}.compress},
	{"uncompressed blocks", Nobody, many, lz4Frame{block: storedLZ4}.compress},
	{"an empty uncompressed block", Kafka, few, func(plain []byte) []byte {
		return slices.Insert(plainLZ4(plain), 7, 0, 0, 0, 0x80)
	}},
	{"an empty compressed block", Kafka, few, func(plain []byte) []byte {
		return slices.Insert(plainLZ4(plain), 7, 1, 0, 0, 0, 0)
	}},
	{"a block that ends with a match", Kafka, few, lz4Frame{block: matchThen(0, 1)}.compress},
	{"a block that ends with one literal", Kafka, few, lz4Frame{block: matchThen(1, 1)}.compress},
	{"a block that ends with four literals", Kafka, few, lz4Frame{block: matchThen(4, 1)}.compress},
	{"a block that ends with five literals", Nobody, few, lz4Frame{block: matchThen(5, 1)}.compress},
	{"a full block with a late match", Kafka, many, lateMatch(11)},
	{"a full block with a match in time", Nobody, many, lateMatch(12)},
	{"linked blocks", Kafka, many, lz4Frame{toggled: lz4Independent}.compress},
	{"one linked block", Kafka, few, lz4Frame{toggled: lz4Independent}.compress},
	{"a match across linked blocks", Kafka, few, matchAcrossBlocks(lz4Independent)},
	{"a match across independent blocks", Kafka, few, matchAcrossBlocks(0)},
	{"content size", Nobody, many, lz4Frame{toggled: lz4ContentSize}.compress},
	{"wrong content size", "kcat", few, lz4Frame{toggled: lz4ContentSize, size: new(uint64(100))}.compress},
	{"content size of 0", Nobody, few, lz4Frame{toggled: lz4ContentSize, size: new(uint64(0))}.compress},
	{"content checksum", Nobody, many, lz4Frame{toggled: lz4ContentChecksum}.compress},
	{"wrong content checksum", "kcat", few, flipping(lz4Frame{toggled: lz4ContentChecksum}.compress, -1, 1)},
	{"no content checksum after all", Kafka, few, without(4, lz4Frame{toggled: lz4ContentChecksum}.compress)},
	{"block checksums", Nobody, many, lz4Frame{toggled: lz4BlockChecksums}.compress},
	{"checksums of uncompressed blocks", Nobody, few, lz4Frame{toggled: lz4BlockChecksums, block: storedLZ4}.compress},
	{"wrong block checksum", Kafka, few, flipping(lz4Frame{toggled: lz4BlockChecksums}.compress, -5, 1)},
	{"wrong header checksum", Kafka, few, flipping(plainLZ4, 6, 1)},
	{"dictionary id", Kafka, few, lz4Frame{toggled: lz4Dictionary}.compress},
	{"dictionary flag with no id", Kafka, few, lz4Frame{toggled: lz4Dictionary, omitID: true}.compress},
	{"reserved flag", Kafka, few, lz4Frame{toggled: lz4Reserved}.compress},
	{"reserved descriptor bit", Kafka, few, lz4Frame{descriptor: 4<<4 | 1}.compress},
	{"version 0", Kafka, few, lz4Frame{toggled: lz4Version}.compress},
	{"two frames", Kafka, few, halves(plainLZ4)},
	{"empty frame first", Kafka, few, between(string(plainLZ4(nil)), plainLZ4, "")},
	{"empty frame last", "kcat", few, between("", plainLZ4, string(plainLZ4(nil)))},
	{"skippable frame first", Kafka, few, between(skippable, plainLZ4, "")},
	{"skippable frame last", "kcat", few, between("", plainLZ4, skippable)},
	{"trailing bytes", "kcat", few, between("", plainLZ4, "trailing")},
	{"no end mark", Kafka, few, without(4, plainLZ4)},
	{"legacy frame", Kafka, few, between("\x02\x21\x4c\x18", compressedLZ4, "")},
}

var plainLZ4 = lz4Frame{}.compress

// An lz4Frame has independent blocks of 64 KiB and no options, unless it says otherwise.
type lz4Frame struct {
	toggled, descriptor byte
	size                *uint64
	omitID              bool
	blockBytes          int
	block               compressor // which includes the block's length
}

func (f lz4Frame) compress(plain []byte) []byte {
	flags := (lz4Version | lz4Independent) ^ f.toggled
	out := []byte{0x04, 0x22, 0x4d, 0x18, flags, cmp.Or(f.descriptor, 4<<4)}
	if flags&lz4ContentSize != 0 {
		out = binary.LittleEndian.AppendUint64(out, *cmp.Or(f.size, new(uint64(len(plain)))))
	}
	if flags&lz4Dictionary != 0 && !f.omitID {
		out = append(out, 7, 0, 0, 0)
	}
	out = append(out, xxh32(out[4:])[1])
	if f.block == nil {
		f.block = compressedLZ4
	}
	for chunk := range slices.Chunk(plain, cmp.Or(f.blockBytes, 64<<10)) {
		block := f.block(chunk)
		out = append(out, block...)
		if flags&lz4BlockChecksums != 0 {
			out = append(out, xxh32(block[4:])...)
		}
	}
	out = append(out, 0, 0, 0, 0)
	if flags&lz4ContentChecksum != 0 {
		out = append(out, xxh32(plain)...)
	}
	return out
}

func lz4Block(flag uint32, body []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, flag|uint32(len(body))), body...)
}

func storedLZ4(plain []byte) []byte { return lz4Block(1<<31, plain) }

func compressedLZ4(plain []byte) []byte {
	body := make([]byte, lz4.CompressBlockBound(len(plain)))
	n, _ := lz4.CompressBlock(plain, body, nil) // it cannot fail with that much room
	return lz4Block(0, body[:n])
}

// lz4Sequence has no match if its length is 0.
func lz4Sequence(literals []byte, distance byte, match int) []byte {
	extension := func(length int) []byte {
		if length < 15 {
			return nil
		}
		return append(bytes.Repeat([]byte{255}, (length-15)/255), byte((length-15)%255))
	}
	token := byte(min(len(literals), 15)<<4 | min(max(match-4, 0), 15))
	out := slices.Concat([]byte{token}, extension(len(literals)), literals)
	if match == 0 {
		return out
	}
	return slices.Concat(out, []byte{distance, 0}, extension(match-4))
}

// The first value covers inValue and the 500 bytes after it, and repeats every period bytes.
const inValue, period = 100, 10

// matchThen ends a block with a match of four bytes and some literals, of which the format asks for five.
// What it matches must repeat every distance bytes.
func matchThen(literals int, distance byte) compressor {
	return func(plain []byte) []byte {
		tail := len(plain) - literals
		body := append(lz4Sequence(plain[:inValue], period, 500), lz4Sequence(plain[inValue+500:tail-4], distance, 4)...)
		if literals > 0 {
			body = append(body, lz4Sequence(plain[tail:], 0, 0)...)
		}
		return lz4Block(0, body)
	}
}

// lateMatch has the first block's last match start this far before its end, which is within a value.
func lateMatch(distance int) compressor {
	return lz4Frame{blockBytes: 1 << 20, block: func(plain []byte) []byte {
		out := matchThen(distance-4, period)(plain[:64<<10])
		for chunk := range slices.Chunk(plain[64<<10:], 64<<10) {
			out = append(out, compressedLZ4(chunk)...)
		}
		return out
	}}.compress
}

// matchAcrossBlocks starts a second block with a copy of ten bytes from the first.
func matchAcrossBlocks(toggled byte) compressor {
	return lz4Frame{toggled: toggled, block: func(plain []byte) []byte {
		second := append(lz4Sequence(nil, period, 10), lz4Sequence(plain[inValue+10:], 0, 0)...)
		return append(storedLZ4(plain[:inValue]), lz4Block(0, second)...)
	}}.compress
}

// xxh32 borrows the checksum that ends a frame, as the library does not export the hash.
func xxh32(data []byte) []byte {
	var out bytes.Buffer
	w := lz4.NewWriter(&out)
	_ = w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(true))
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()[out.Len()-4:]
}
