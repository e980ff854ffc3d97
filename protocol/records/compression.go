package records

import (
	"bytes"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Compression is a codec, and how hard it is to try.
type Compression struct {
	Codec Codec

	// Level is as in Kafka's compression.gzip.level, compression.lz4.level and compression.zstd.level. Zero is the
	// codec's default.
	Level int
}

type streamEncoder interface {
	io.WriteCloser
	Reset(io.Writer)
}

var lz4Levels = [...]lz4.CompressionLevel{
	lz4.Fast, lz4.Level1, lz4.Level2, lz4.Level3, lz4.Level4, lz4.Level5, lz4.Level6, lz4.Level7, lz4.Level8, lz4.Level9,
}

// Encoders are costly to build, and every batch may need one. There is a pool for each of a codec's levels.
var (
	gzipEncoders [gzip.BestCompression + 1]sync.Pool
	lz4Encoders  [len(lz4Levels)]sync.Pool
	zstdEncoders [zstd.SpeedBestCompression + 1]sync.Pool
)

// compress returns plain in a form that every client reads. The codec is not None.
func (c Compression) compress(plain []byte) []byte {
	switch c.Codec {
	case Gzip:
		return compressGzip(plain, c.Level)
	case Snappy:
		return snappy.Encode(nil, plain)
	case LZ4:
		return compressLZ4(plain, c.Level)
	}
	return compressZstd(plain, c.Level)
}

func compressGzip(plain []byte, level int) []byte {
	level = min(max(level, 0), gzip.BestCompression)
	return compressStream(&gzipEncoders[level], plain, func() streamEncoder {
		if level == 0 {
			return gzip.NewWriter(nil)
		}
		w, _ := gzip.NewWriterLevel(nil, level) // which is in range
		return w
	})
}

// compressLZ4 spreads Kafka's 17 levels over the encoder's 9. Kafka's default is not among them: it picks the fast
// algorithm.
func compressLZ4(plain []byte, level int) []byte {
	const kafkaDefault = 9
	index := min(max((level+1)/2, 0), len(lz4Levels)-1)
	if level == kafkaDefault {
		index = 0
	}
	return compressStream(&lz4Encoders[index], plain, func() streamEncoder {
		w := lz4.NewWriter(nil)
		_ = w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.CompressionLevelOption(lz4Levels[index])) // both are valid
		return w
	})
}

func compressZstd(plain []byte, level int) []byte {
	speed := zstd.SpeedDefault
	if level != 0 {
		speed = min(zstd.EncoderLevelFromZstd(level), zstd.SpeedBestCompression) // beyond which one takes 100 MB
	}
	e, pooled := zstdEncoders[speed].Get().(*zstd.Encoder)
	if !pooled { // the options are valid
		e, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(speed), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	}
	defer zstdEncoders[speed].Put(e)
	return e.EncodeAll(plain, nil) // which states the size: kafka-python reads only 1 MiB without it
}

func compressStream(encoders *sync.Pool, plain []byte, build func() streamEncoder) []byte {
	e, pooled := encoders.Get().(streamEncoder)
	if !pooled {
		e = build()
	}
	defer encoders.Put(e)
	var out bytes.Buffer
	e.Reset(&out)
	_, _ = e.Write(plain) // a Buffer takes everything
	_ = e.Close()
	return out.Bytes()
}
