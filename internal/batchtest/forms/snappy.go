package forms

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
)

var snappyForms = table{
	{"raw", Nobody, few, rawSnappy},
	{"raw and long", Nobody, many, rawSnappy},
	{"raw with a four-byte offset", Nobody, few, func(plain []byte) []byte {
		literal := plain[:len(plain)-4]
		out := binary.AppendUvarint(nil, uint64(len(plain)))
		out = binary.LittleEndian.AppendUint32(append(out, 63<<2), uint32(len(literal)-1))
		return append(append(out, literal...), 3<<2|3, 4, 0, 0, 0)
	}},
	{"raw with a padded length", Nobody, few, paddedSnappy(5)},
	{"raw with a length of six bytes", Kafka, few, paddedSnappy(6)},
	{"raw twice", Kafka, few, halves(rawSnappy)},
	{"raw with trailing bytes", Kafka, few, between("", rawSnappy, "\x00\x00")},
	{"s2", Kafka, many, func(plain []byte) []byte { return s2.Encode(nil, plain) }}, //nolint:staticcheck // on purpose
	{"framing format", Kafka, few, func(plain []byte) []byte {
		var out bytes.Buffer
		w := snappy.NewBufferedWriter(&out)
		_, _ = w.Write(plain)
		_ = w.Close()
		return out.Bytes()
	}},
	{"xerial", Nobody, many, plainXerial},
	{"xerial with tiny blocks", Nobody, few, xerial(1, 1, 7)},
	{"xerial with one long block", Nobody, many, xerial(1, 1, 1<<20)},
	{"xerial version 0", "aiokafka", few, xerial(0, 0, 1<<15)},
	{"xerial version 2", "aiokafka", few, xerial(2, 1, 1<<15)},
	{"xerial that needs version 2", "aiokafka", few, xerial(1, 2, 1<<15)},
	{"xerial with little-endian versions", "aiokafka", few, xerial(1<<24, 1<<24, 1<<15)},
	{"xerial with an empty block first", Nobody, few, func(plain []byte) []byte {
		return slices.Insert(plainXerial(plain), 16, 0, 0, 0, 1, 0)
	}},
	{"xerial with an empty block last", Nobody, few, between("", plainXerial, "\x00\x00\x00\x01\x00")},
	{"xerial with a block of no bytes", Kafka, few, between("", plainXerial, "\x00\x00\x00\x00")},
	{"xerial twice", "kcat", few, halves(plainXerial)},
	{"xerial with trailing bytes", "kcat", few, between("", plainXerial, "\x00\x00")},
	{"xerial cut short", Kafka, few, without(1, plainXerial)},
}

func rawSnappy(plain []byte) []byte { return snappy.Encode(nil, plain) }

// paddedSnappy spends more bytes on the length than it needs.
func paddedSnappy(lengthBytes int) compressor {
	return func(plain []byte) []byte {
		out := rawSnappy(plain)
		_, n := binary.Uvarint(out)
		out[n-1] |= 0x80
		return slices.Insert(out, n, append(bytes.Repeat([]byte{0x80}, lengthBytes-n-1), 0)...)
	}
}

var plainXerial = xerial(1, 1, 1<<15)

// xerial is the stream format of Java's snappy library.
func xerial(version, oldestReader uint32, blockBytes int) compressor {
	return func(plain []byte) []byte {
		out := binary.BigEndian.AppendUint32([]byte("\x82SNAPPY\x00"), version)
		out = binary.BigEndian.AppendUint32(out, oldestReader)
		for chunk := range slices.Chunk(plain, blockBytes) {
			block := rawSnappy(chunk)
			out = append(binary.BigEndian.AppendUint32(out, uint32(len(block))), block...)
		}
		return out
	}
}
