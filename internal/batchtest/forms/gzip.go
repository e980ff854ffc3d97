package forms

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
)

var gzipForms = table{
	{"plain", Nobody, many, plainGzip},
	{"stored blocks", Nobody, many, gzipMember{deflate: deflate(flate.NoCompression)}.compress},
	{"no matches", Nobody, few, gzipMember{deflate: deflate(flate.HuffmanOnly)}.compress},
	{"text flag", Nobody, few, gzipMember{flags: 1}.compress},
	{"extra field", Nobody, few, gzipMember{flags: 4, fields: "\x06\x00ab\x02\x00xy"}.compress},
	{"name", Nobody, few, gzipMember{flags: 8, fields: "caf\xe9\x00"}.compress},
	{"comment", Nobody, few, gzipMember{flags: 16, fields: "comment\x00"}.compress},
	{"name of 511 bytes", Nobody, few, gzipMember{flags: 8, fields: strings.Repeat("n", 511) + "\x00"}.compress},
	{"name of 512 bytes", "franz-go", few, gzipMember{flags: 8, fields: strings.Repeat("n", 512) + "\x00"}.compress},
	{"header checksum", Nobody, few, gzipMember{flags: 2}.compress},
	{"every field", Nobody, few, gzipMember{flags: 31, fields: "\x00\x00name\x00comment\x00"}.compress},
	{"wrong header checksum", Kafka, few, flipping(gzipMember{flags: 2}.compress, 10, 1)},
	{"reserved flag", "franz-go", few, gzipMember{flags: 32}.compress},
	{"two members", "kcat", few, halves(plainGzip)},
	{"empty member first", "kcat", few, between(string(plainGzip(nil)), plainGzip, "")},
	{"empty member last", Nobody, few, between("", plainGzip, string(plainGzip(nil)))},
	{"trailing zeros", "franz-go", few, between("", plainGzip, "\x00\x00\x00\x00")},
	{"trailing bytes", "franz-go", few, between("", plainGzip, "more than a header")},
	{"wrong checksum", Kafka, few, flipping(plainGzip, -8, 1)},
	{"wrong size", Kafka, few, flipping(plainGzip, -4, 1)},
	{"no trailer", Kafka, few, without(8, plainGzip)},
	{"bare deflate", Kafka, few, deflate(flate.BestSpeed)},
	{"zlib", Kafka, few, func(plain []byte) []byte {
		var out bytes.Buffer
		w := zlib.NewWriter(&out)
		_, _ = w.Write(plain)
		_ = w.Close()
		return out.Bytes()
	}},
}

var plainGzip = gzipMember{}.compress

// A gzipMember is laid out in RFC 1952.
type gzipMember struct {
	flags   byte
	fields  string // those that the flags announce, but for the header's checksum
	deflate compressor
}

func (m gzipMember) compress(plain []byte) []byte {
	out := slices.Concat([]byte{0x1f, 0x8b, 8, m.flags, 0, 0, 0, 0, 0, 0xff}, []byte(m.fields))
	if m.flags&2 != 0 {
		out = binary.LittleEndian.AppendUint16(out, uint16(crc32.ChecksumIEEE(out)))
	}
	if m.deflate == nil {
		m.deflate = deflate(flate.BestSpeed)
	}
	out = append(out, m.deflate(plain)...)
	out = binary.LittleEndian.AppendUint32(out, crc32.ChecksumIEEE(plain))
	return binary.LittleEndian.AppendUint32(out, uint32(len(plain)))
}

func deflate(level int) compressor {
	return func(plain []byte) []byte {
		var out bytes.Buffer
		w, _ := flate.NewWriter(&out, level) // the level is valid, and a Buffer takes everything
		_, _ = w.Write(plain)
		_ = w.Flush()
		_ = w.Close()
		return out.Bytes()
	}
}
