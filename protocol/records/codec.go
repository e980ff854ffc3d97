package records

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is a compression format, numbered as in a batch's attributes.
type Codec uint8

// The codecs that Kafka defines.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// String returns the name that Kafka's compression.type setting uses.
func (c Codec) String() string {
	if c > Zstd {
		return fmt.Sprintf("codec %d", uint8(c))
	}
	return [...]string{"none", "gzip", "snappy", "lz4", "zstd"}[c]
}

type encoder interface {
	io.WriteCloser
	Reset(io.Writer)
}

// Encoders are costly to build, and compaction may need one for every batch. Their options are valid.
var (
	gzipEncoders = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	lz4Encoders  = sync.Pool{New: func() any {
		w := lz4.NewWriter(nil)
		_ = w.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
		return w
	}}
	zstdEncoders = sync.Pool{New: func() any {
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
		return w
	}}
)

// compress returns plain in a form of c that every client reads. c is not None.
func (c Codec) compress(plain []byte) []byte {
	switch c {
	case Gzip:
		return compressStream(&gzipEncoders, plain)
	case Snappy:
		return snappy.Encode(nil, plain)
	case LZ4:
		return compressStream(&lz4Encoders, plain)
	}
	e := zstdEncoders.Get().(*zstd.Encoder)
	defer zstdEncoders.Put(e)
	return e.EncodeAll(plain, nil) // which states the size: kafka-python reads only 1 MiB without it
}

func compressStream(encoders *sync.Pool, plain []byte) []byte {
	e := encoders.Get().(encoder)
	defer encoders.Put(e)
	var out bytes.Buffer
	e.Reset(&out)
	_, _ = e.Write(plain) // a Buffer takes everything
	_ = e.Close()
	return out.Bytes()
}
