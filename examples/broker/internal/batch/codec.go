package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"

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

// compress appends plain to dst in c's format. Only the rare batch that must
// be rebuilt comes here, so encoders are not pooled.
func (c Codec) compress(dst, plain []byte) ([]byte, error) {
	out := bytes.NewBuffer(dst)
	var encoder io.WriteCloser
	switch c {
	case None:
		return append(dst, plain...), nil
	case Snappy:
		return append(dst, snappy.Encode(nil, plain)...), nil
	case Gzip:
		encoder = gzip.NewWriter(out)
	case LZ4:
		encoder = lz4.NewWriter(out)
	default:
		var err error
		encoder, err = zstd.NewWriter(out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
		if err != nil {
			return nil, err
		}
	}
	_, err := encoder.Write(plain)
	err = errors.Join(err, encoder.Close())
	return out.Bytes(), err
}
