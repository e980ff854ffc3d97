package records

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// MaxInflatedBytes is the most that the records of one batch may decompress to.
const MaxInflatedBytes = 32 << 20

const (
	chunkBytes = 64 << 10

	// maxZstdWindow is the most that the reference decoder takes, and what Java's highest level asks for.
	maxZstdWindow = 128 << 20

	// Java wraps snappy blocks in the Xerial stream format: this magic, two
	// version numbers, then blocks that each follow their length.
	xerialMagic       = "\x82SNAPPY\x00"
	xerialHeaderBytes = 16

	// No snappy element yields more than 64 bytes from 3.
	maxSnappyRatio = 22
)

var (
	errInflatesTooFar = errors.New("the records decompress beyond the limit")
	errSnappyFraming  = errors.New("a snappy block has an impossible length")
)

// An inflater decompresses one batch at a time, a chunk at a time.
// It keeps its decoders between batches because they are costly to build.
type inflater struct {
	inflated int64 // from the current batch so far
	chunk    []byte
	deferred error // it came with the last chunk

	codec  Codec
	stream io.Reader // for gzip and lz4
	source bytes.Reader
	gzip   gzip.Reader
	lz4    *lz4.Reader
	zstd   *zstd.Decoder

	rest           []byte // the compressed bytes, less the snappy blocks that have been read
	xerial         bool
	xerialVersions uint64
}

var inflaters = sync.Pool{New: func() any { return &inflater{chunk: make([]byte, chunkBytes)} }}

func (f *inflater) start(codec Codec, compressed []byte) (err error) {
	f.inflated, f.deferred, f.codec, f.rest = 0, nil, codec, compressed
	f.source.Reset(compressed)
	switch codec {
	case Gzip:
		f.stream = &f.gzip
		return f.gzip.Reset(&f.source)
	case Snappy:
		f.xerial = len(compressed) >= xerialHeaderBytes && bytes.HasPrefix(compressed, []byte(xerialMagic))
		if f.xerial {
			f.xerialVersions = binary.BigEndian.Uint64(compressed[len(xerialMagic):])
			f.rest = compressed[xerialHeaderBytes:]
		}
		return nil
	case LZ4:
		if f.lz4 == nil {
			f.lz4 = lz4.NewReader(nil)
		}
		f.stream = f.lz4
		f.lz4.Reset(&f.source)
		return nil
	case Zstd:
		if f.zstd == nil {
			// With a concurrency of 1 it starts no goroutine and needs no Close.
			f.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1),
				zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecodeAllCapLimit(true))
		}
		return err
	default:
		return errors.New("no such codec")
	}
}

// next returns at least one more byte, valid until the next call, or an error.
// At the end the error is io.EOF.
func (f *inflater) next() (chunk []byte, err error) {
	for len(chunk) == 0 && err == nil {
		if f.deferred != nil {
			return nil, f.deferred
		}
		switch f.codec {
		case Snappy:
			chunk, err = f.nextSnappyBlock()
		case Zstd:
			chunk, err = f.allOfZstd()
		default:
			chunk, err = f.nextFromStream()
		}
	}
	f.inflated += int64(len(chunk))
	if f.inflated > MaxInflatedBytes {
		return nil, errInflatesTooFar
	}
	return chunk, err
}

func (f *inflater) nextFromStream() ([]byte, error) {
	n, err := f.stream.Read(f.chunk[:chunkBytes])
	if n > 0 {
		f.deferred, err = err, nil
	}
	return f.chunk[:n], err
}

// allOfZstd grows the chunk until the records fit. To stream them would cost the window that a frame declares,
// however little it holds.
func (f *inflater) allOfZstd() ([]byte, error) {
	for room := min(cap(f.chunk), MaxInflatedBytes); ; {
		plain, err := f.zstd.DecodeAll(f.rest, f.chunk[:0:room])
		if !errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			f.deferred = cmp.Or(err, io.EOF)
			return plain, nil
		}
		if room == MaxInflatedBytes {
			f.inflated = MaxInflatedBytes
			return nil, errInflatesTooFar
		}
		room = min(4*room, MaxInflatedBytes)
		f.chunk = make([]byte, room)
	}
}

func (f *inflater) nextSnappyBlock() ([]byte, error) {
	block := f.rest
	if len(block) == 0 {
		return nil, io.EOF
	}
	f.rest = nil
	if f.xerial {
		if len(block) < 4 || int64(binary.BigEndian.Uint32(block)) > int64(len(block)-4) {
			return nil, errSnappyFraming
		}
		end := 4 + int(binary.BigEndian.Uint32(block))
		block, f.rest = block[4:end], block[end:]
	}
	size, err := snappy.DecodedLen(block)
	switch {
	case err != nil:
		return nil, err
	case size/maxSnappyRatio > len(block):
		return nil, errSnappyFraming
	case size > MaxInflatedBytes:
		return nil, errInflatesTooFar
	}
	f.chunk = slices.Grow(f.chunk[:0], size)
	// The lax decoder also takes S2's extensions, which consumers cannot read.
	return snappy.DecodeStrict(f.chunk[:size], block)
}

// release returns f to the pool, holding no reference to the caller's bytes.
func (f *inflater) release() {
	f.source.Reset(nil)
	f.rest = nil
	inflaters.Put(f)
}
