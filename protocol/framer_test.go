package protocol_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"io"
	"log"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/buffer"
	"github.com/sluice/sluice/protocol"
)

// TestMain makes the property tests repeatable; -rapid.seed=0 explores instead.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		log.Fatal(err)
	}
	defer buffer.StartPoisoning()()
	m.Run()
}

// splitReader delivers a stream in reads of the given sizes, over and over.
type splitReader struct {
	io.Reader
	sizes []int
	reads int
}

func (r *splitReader) Read(p []byte) (int, error) {
	r.reads++
	return r.Reader.Read(p[:min(len(p), r.sizes[r.reads%len(r.sizes)])])
}

// readFrames runs a framer to its first error, and checks its memory after every read.
func readFrames(t require.TestingT, src io.Reader, scratchBytes, maxBytes, growth int) (frames [][]byte, err error) {
	var f protocol.Framer
	defer f.Reset()
	scratch := make([]byte, scratchBytes)
	for err == nil {
		var whole *buffer.Buffer
		whole, err = f.Read(src, scratch, maxBytes, growth)
		arrived, _ := f.Partial()
		if allowed := buffer.Capacity(growth * (protocol.PrefixBytes + len(arrived))); f.Held() > allowed {
			require.Fail(t, "too much is held", "%d bytes for the %d that have arrived", f.Held(), len(arrived))
		}
		if whole == nil {
			continue
		}
		for rest := whole.B; len(rest) > 0; {
			frame := protocol.FirstFrame(rest)
			frames, rest = append(frames, slices.Clone(frame)), rest[protocol.PrefixBytes+len(frame):]
		}
		buffer.Put(whole)
	}
	return frames, err
}

func TestAnySplitOfAStreamGivesTheSameFrames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.OneOf(rapid.IntRange(0, 20), rapid.IntRange(2040, 2052), rapid.IntRange(4088, 4100), rapid.IntRange(65_528, 65_536), rapid.IntRange(0, 100_000))
		var want [][]byte
		var stream []byte
		for i, n := range rapid.SliceOfN(size, 1, 12).Draw(t, "frame sizes") {
			frame := make([]byte, n)
			for j := range frame {
				frame[j] = byte(i + j%251)
			}
			want, stream = append(want, frame), kbin.AppendBytes(stream, frame)
		}
		src := &splitReader{Reader: bytes.NewReader(stream), sizes: rapid.SliceOfN(rapid.IntRange(1, 70_000), 1, 8).Draw(t, "read sizes")}
		scratch := rapid.SampledFrom([]int{protocol.MinScratchBytes, 64 << 10}).Draw(t, "scratch")
		got, err := readFrames(t, src, scratch, 100_000, rapid.IntRange(2, 16).Draw(t, "growth"))
		require.ErrorIs(t, err, io.EOF)
		require.True(t, slices.EqualFunc(want, got, bytes.Equal))
	})
}

// wholeFrames delivers one frame at a time, as a client that waits for each reply does.
type wholeFrames struct {
	frame, rest []byte
	full        int
	into        *byte
}

func (r *wholeFrames) Read(p []byte) (int, error) {
	if len(r.rest) == 0 {
		r.rest = r.frame
	}
	n := copy(p, r.rest)
	if r.rest, r.into = r.rest[n:], &p[0]; n == len(p) {
		r.full++
	}
	return n, nil
}

func TestALargeFrameLikeTheLastTakesOneShortReadAndNoCopy(t *testing.T) {
	var f protocol.Framer
	src, scratch := &wholeFrames{frame: kbin.AppendBytes(nil, bytes.Repeat([]byte("x"), 70_000))}, make([]byte, 64<<10)
	var frames *buffer.Buffer
	for range 3 { // two for the first frame
		var err error
		frames, err = f.Read(src, scratch, 1<<20, 16)
		require.NoError(t, err)
	}
	require.Equal(t, src.frame, frames.B)
	assert.Same(t, src.into, &frames.B[0])
	assert.Equal(t, 1, src.full, "only the read that filled scratch leaves the socket looking readable")
}

func TestALargeFrameChangesBuffersAPieceAtATime(t *testing.T) {
	const outgrown = 2 << 20
	frame := kbin.AppendBytes(nil, bytes.Repeat([]byte("0123456"), 3<<20/7))
	var f protocol.Framer
	src, scratch := bytes.NewReader(frame), make([]byte, protocol.MinScratchBytes)
	var frames *buffer.Buffer
	steps := 0
	for frames == nil {
		unread, promised := src.Len(), f.Held()+f.Cost(len(scratch), 2)
		var err error
		frames, err = f.Read(src, scratch, len(frame), 2)
		require.NoError(t, err)
		require.LessOrEqual(t, f.Held(), promised)
		if frames == nil && src.Len() == unread {
			steps++
			arrived, _ := f.Partial()
			require.Len(t, arrived, outgrown-protocol.PrefixBytes)
			require.Equal(t, 2*outgrown, f.Held(), "the new buffer counts from the start")
		}
	}
	assert.GreaterOrEqual(t, steps, outgrown/(32<<10), "a processor serves nobody else during a step")
	assert.True(t, bytes.Equal(frame, frames.B))
	assert.Zero(t, f.Held())
}

func TestPrefixReservesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		length := rapid.IntRange(1, 1<<30).Draw(t, "length")
		var f protocol.Framer
		src, scratch := bytes.NewReader(kbin.AppendInt32(nil, int32(length))), make([]byte, protocol.MinScratchBytes)
		for range 3 {
			frames, _ := f.Read(src, scratch, 1<<30, 16)
			require.Nil(t, frames)
		}
		_, declared := f.Partial()
		require.Equal(t, length, declared)
		require.LessOrEqual(t, f.Held(), buffer.Capacity(1))
		f.Reset()
		require.Zero(t, f.Held())
	})
}

func TestFramesBeforeABadLengthAreReturnedWithItsExplanation(t *testing.T) {
	for prefix, want := range map[string]string{
		"\xff\xff\xff\xff": "negative length -1",
		"\x00\x00\x00\x05": "length 5 is above the limit of 4",
		"\x16\x03\x01\x02": "TLS",
		"POST":             "HTTP",
		"PROX":             "PROXY",
	} {
		stream := append(kbin.AppendBytes(nil, []byte("fits")), prefix...)
		for _, src := range []io.Reader{bytes.NewReader(stream), iotest.OneByteReader(bytes.NewReader(stream))} {
			frames, err := readFrames(t, src, protocol.MinScratchBytes, 4, 2)
			require.ErrorIs(t, err, protocol.ErrBadFrame)
			require.ErrorContains(t, err, want)
			assert.Equal(t, [][]byte{[]byte("fits")}, frames)
		}
	}
}

func FuzzFramer(f *testing.F) {
	const maxBytes = 10_000
	f.Add([]byte("\x00\x00\x00\x02hi\x00\x00\x00\x00\x00\x00"), uint16(0), uint16(2))
	f.Add(kbin.AppendBytes(kbin.AppendBytes(nil, make([]byte, 5000)), []byte("x")), uint16(2047), uint16(3))
	f.Add([]byte("\x00\x00\x00\x01aGET /"), uint16(5), uint16(100))
	f.Fuzz(func(t *testing.T, stream []byte, first, second uint16) {
		var want [][]byte
		wantErr := io.EOF
		for rest := stream; len(rest) >= 4; {
			length := binary.BigEndian.Uint32(rest)
			if length > maxBytes {
				wantErr = protocol.ErrBadFrame
			}
			if length > maxBytes || int(length) > len(rest)-4 {
				break
			}
			want, rest = append(want, rest[4:4+length]), rest[4+length:]
		}
		src := &splitReader{Reader: bytes.NewReader(stream), sizes: []int{int(first) + 1, int(second) + 1}}
		got, err := readFrames(t, src, protocol.MinScratchBytes, maxBytes, 2+14*int(first%2))
		require.ErrorIs(t, err, wantErr)
		require.Equal(t, want, got)
	})
}
