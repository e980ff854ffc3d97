package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/sluice/sluice/internal/buffer"
)

// PrefixBytes is the size of the length that starts every frame.
const PrefixBytes = 4

// MinScratchBytes is the smallest scratch space that [Framer.Read] accepts.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
const MinScratchBytes = 4 << 10

// The rest of a frame larger than this is read straight into the frame's own buffer.
const directReadBytes = MinScratchBytes / 2

// lookAhead is asked for beyond a frame's end. A read that falls short of it shows that the socket
// is empty, which would otherwise take one more.
const lookAhead = 1

// A buffer that has outgrown copyAtOnceBytes moves to its successor by moveBytes at each read. A copy
// into fresh pages can take 4 ms a megabyte, during which a processor serves nobody else.
const copyAtOnceBytes, moveBytes = 1 << 20, 8 << 10

// ErrBadFrame marks a length prefix that cannot be accepted. The stream is unreadable after it.
var ErrBadFrame = errors.New("bad frame")

// Framer cuts a byte stream into frames. It holds memory only while a frame is incomplete, and in
// proportion to the bytes that have arrived, whatever the prefix declares. The zero value is ready.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Framer struct {
	partial  *buffer.Buffer // the incomplete frame, prefix included
	larger   *buffer.Buffer // where it is moving, if it is
	size     uint32         // its full size with the prefix, once the prefix has arrived
	previous uint32         // the full size of the frame before it
}

// Read reads from src at most once and returns the frames that this completed, end to end with their
// prefixes, or nil. The caller owns the buffer. Frames that precede an error are returned with it.
//
// A frame may be maxBytes long without its prefix. An incomplete one gets room for growth times
// the bytes that have arrived; growth must be at least 2.
func (f *Framer) Read(src io.Reader, scratch []byte, maxBytes, growth int) (*buffer.Buffer, error) {
	if f.size > directReadBytes {
		return f.readRest(src, growth)
	}
	// One large frame foretells another, which is spared the copy out of scratch.
	var own *buffer.Buffer
	if expected := int(f.previous); expected > len(scratch)/2 && expected <= len(scratch)*growth/8 {
		own = buffer.Get(expected + lookAhead)
		scratch, growth = own.B[:expected+lookAhead], 2
	}
	kept := 0
	if f.partial != nil {
		kept = copy(scratch, f.partial.B)
	}
	n, err := src.Read(scratch[kept:])
	if n <= 0 {
		release(own)
		return nil, err
	}
	f.Reset()
	data := scratch[:kept+n]
	whole, frameErr := f.scan(data, maxBytes)
	if frameErr != nil {
		data, err = data[:whole], frameErr
	}
	if rest := data[whole:]; len(rest) > 0 {
		if own != nil && whole == 0 && cap(own.B) <= buffer.Capacity(growth*len(rest)) {
			own.B, f.partial = rest, own
			return nil, err
		}
		f.partial = copyOf(rest, min(int(f.size), growth*len(rest)))
	}
	if own != nil && cap(own.B) == buffer.Capacity(whole) {
		own.B = data[:whole]
		return own, err
	}
	defer release(own)
	if whole == 0 {
		return nil, err
	}
	return copyOf(data[:whole], whole), err
}

// scan returns how much of data is whole frames, and notes the size of the one that follows them.
func (f *Framer) scan(data []byte, maxBytes int) (whole int, err error) {
	for rest := data; len(rest) >= PrefixBytes; rest = data[whole:] {
		length := int(int32(binary.BigEndian.Uint32(rest)))
		if length < 0 || length > maxBytes {
			return whole, explainBadLength(rest, length, maxBytes)
		}
		size := PrefixBytes + length
		if size > len(rest) {
			f.size = uint32(size)
			break
		}
		whole, f.previous = whole+size, uint32(size)
	}
	return whole, nil
}

func (f *Framer) readRest(src io.Reader, growth int) (*buffer.Buffer, error) {
	if !f.makeRoom(growth) {
		return nil, nil
	}
	b, size := f.partial, int(f.size)
	n, err := src.Read(b.B[len(b.B):min(cap(b.B), size+lookAhead)])
	b.B = b.B[:len(b.B)+max(n, 0)]
	if len(b.B) < size {
		return nil, err
	}
	*f = Framer{previous: f.size}
	if len(b.B) > size {
		f.partial, b.B = copyOf(b.B[size:], 0), b.B[:size]
	}
	return b, err
}

// makeRoom reports whether the incomplete frame has room for more. If not, it is a step nearer.
func (f *Framer) makeRoom(growth int) bool {
	arrived := f.partial.B
	if len(arrived) < cap(arrived) || len(arrived) <= copyAtOnceBytes {
		f.partial = buffer.Grow(f.partial, f.nextCapacity(growth))
		return true
	}
	if f.larger == nil {
		f.larger = buffer.Get(f.nextCapacity(growth))
	}
	left := arrived[len(f.larger.B):]
	f.larger.B = append(f.larger.B, left[:min(len(left), moveBytes)]...)
	if len(left) > moveBytes {
		return false
	}
	buffer.Put(f.partial)
	f.partial, f.larger = f.larger, nil
	return true
}

func copyOf(data []byte, room int) *buffer.Buffer {
	b := buffer.Get(max(len(data), room))
	b.B = append(b.B, data...)
	return b
}

func release(b *buffer.Buffer) {
	if b != nil {
		buffer.Put(b)
	}
}

func (f *Framer) nextCapacity(growth int) int {
	if held := f.Held(); len(f.partial.B) < held {
		return held
	}
	return buffer.Capacity(min(int(f.size), growth*len(f.partial.B)))
}

// Cost returns about how many more bytes the next Read may come to hold.
func (f *Framer) Cost(scratchBytes, growth int) int {
	if f.size > directReadBytes {
		return f.nextCapacity(growth) - f.Held()
	}
	return scratchBytes * growth
}

// Held returns the memory that the incomplete frame occupies, without a buffer that it is leaving.
func (f *Framer) Held() int {
	if f.larger != nil {
		return cap(f.larger.B)
	}
	if f.partial == nil {
		return 0
	}
	return cap(f.partial.B)
}

// Partial returns what has arrived of the incomplete frame and the length that it declares, both
// without the prefix. They are nil and 0 until the prefix is whole.
func (f *Framer) Partial() (arrived []byte, declared int) {
	if f.size == 0 {
		return nil, 0
	}
	return f.partial.B[PrefixBytes:], int(f.size) - PrefixBytes
}

// Reset drops the incomplete frame.
func (f *Framer) Reset() {
	release(f.partial)
	release(f.larger)
	*f = Framer{}
}

// FirstFrame returns the first of the whole frames that [Framer.Read] returned, without its prefix.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
func FirstFrame(frames []byte) []byte {
	end := PrefixBytes + int(binary.BigEndian.Uint32(frames))
	return frames[PrefixBytes:end:end]
}

// explainBadLength recognises the other protocols that people point at a Kafka port by mistake.
func explainBadLength(data []byte, length, maxBytes int) error {
	if data[0] == 0x16 && data[1] == 0x03 {
		return fmt.Errorf("%w: this looks like a TLS handshake, but the listener expects none here", ErrBadFrame)
	}
	switch string(data[:PrefixBytes]) {
	case "GET ", "POST", "PUT ", "HEAD", "DELE", "OPTI", "PATC", "CONN", "TRAC", "PRI ":
		return fmt.Errorf("%w: this looks like HTTP, but the listener speaks the Kafka protocol", ErrBadFrame)
	case "PROX", "\r\n\r\n":
		return fmt.Errorf("%w: this looks like a PROXY protocol header, but the listener does not trust this address to send one", ErrBadFrame)
	}
	if length < 0 {
		return fmt.Errorf("%w: negative length %d", ErrBadFrame, length)
	}
	return fmt.Errorf("%w: length %d is above the limit of %d bytes", ErrBadFrame, length, maxBytes)
}
