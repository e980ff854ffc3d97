// Package buffer lends byte buffers from one bytebufferpool per size class. A single pool would
// drop every buffer above its usual size.
package buffer

import (
	"math/bits"
	"sync/atomic"

	"github.com/valyala/bytebufferpool"
)

// Buffer holds its bytes in the field B.
type Buffer = bytebufferpool.ByteBuffer

const (
	minClass = 8  // 256 B
	maxClass = 22 // 4 MiB; larger buffers have their exact size and are left to the collector

	// Poison is the byte that fills freed memory while poisoning is on.
	Poison = 0xDB
)

var (
	pools     [maxClass + 1]bytebufferpool.Pool
	poisoners atomic.Int32
)

func classOf(size int) int { return bits.Len(uint(max(size, 1<<minClass) - 1)) }

// Capacity returns the capacity of the buffer that Get(size) returns.
func Capacity(size int) int {
	if class := classOf(size); class <= maxClass {
		return 1 << class
	}
	return size
}

// Get returns an empty buffer with room for at least size bytes.
func Get(size int) *Buffer {
	class := classOf(size)
	if class > maxClass {
		return &Buffer{B: make([]byte, 0, size)}
	}
	b := pools[class].Get()
	if cap(b.B) != 1<<class {
		b.B = make([]byte, 0, 1<<class)
	}
	return b
}

// Put gives a buffer back. Nothing may refer to its bytes afterwards.
func Put(b *Buffer) {
	if Poisoning() {
		Scrub(b.B) // and never lend it again, so that the poison stays visible
		return
	}
	if class := classOf(cap(b.B)); class <= maxClass && cap(b.B) == 1<<class {
		b.B = b.B[:cap(b.B)] // the pool learns its usual size from the length
		pools[class].Put(b)
	}
}

// Grow returns a buffer with b's contents and room for size bytes in all, giving b back if it is too small.
func Grow(b *Buffer, size int) *Buffer {
	if size <= cap(b.B) {
		return b
	}
	grown := Get(size)
	grown.B = append(grown.B, b.B...)
	Put(b)
	return grown
}

// Scrub overwrites bytes that their borrower has given back, if poisoning is on.
func Scrub(freed []byte) {
	if Poisoning() {
		for i := range freed {
			freed[i] = Poison
		}
	}
}

// Poisoning reports whether what is freed must be overwritten, and not reused.
func Poisoning() bool { return poisoners.Load() > 0 }

// StartPoisoning makes the whole process overwrite what it frees, until stop is called.
func StartPoisoning() (stop func()) {
	poisoners.Add(1)
	return func() { poisoners.Add(-1) }
}
