package records

import (
	"bytes"
	"errors"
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

// encoders are costly to build, and compaction may need one for every batch. Their options are valid.
var encoders = [...]sync.Pool{
	Gzip: {New: func() any { return gzip.NewWriter(nil) }},
	LZ4: {New: func() any {
		w := lz4.NewWriter(nil)
		_ = w.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
		return w
	}},
	Zstd: {New: func() any {
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
		return w
	}},
}

// compress appends plain to dst in c's format.
func (c Codec) compress(dst, plain []byte) ([]byte, error) {
	switch c {
	case None:
		return append(dst, plain...), nil
	case Snappy:
		return append(dst, snappy.Encode(nil, plain)...), nil
	}
	e, out := encoders[c].Get().(encoder), bytes.NewBuffer(dst)
	defer encoders[c].Put(e)
	e.Reset(out)
	_, err := e.Write(plain)
	err = errors.Join(err, e.Close())
	return out.Bytes(), err
}
