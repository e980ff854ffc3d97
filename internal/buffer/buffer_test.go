package buffer_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/internal/buffer"
)

func TestGetLendsAnEmptyBufferOfTheStatedCapacity(t *testing.T) {
	for size, want := range map[int]int{0: 256, 256: 256, 257: 512, 4 << 20: 4 << 20, 4<<20 + 1: 4<<20 + 1} {
		assert.Equal(t, want, buffer.Capacity(size))
		for range 2 { // the second may be the first, reused
			b := buffer.Get(size)
			assert.Empty(t, b.B)
			assert.Equal(t, want, cap(b.B))
			b.B = append(b.B, "used"...)
			buffer.Put(b)
		}
	}
}

func TestGrowKeepsTheContents(t *testing.T) {
	b := buffer.Get(1)
	b.B = append(b.B, "kept"...)
	assert.Same(t, b, buffer.Grow(b, 256))
	b = buffer.Grow(b, 257)
	assert.Equal(t, "kept", string(b.B))
	assert.Equal(t, 512, cap(b.B))
}

func TestPoisoningLastsUntilEveryoneHasStopped(t *testing.T) {
	stopFirst, stopSecond := buffer.StartPoisoning(), buffer.StartPoisoning()
	stopFirst()
	b := buffer.Get(1)
	b.B = append(b.B, 1, 2)
	stale := b.B
	buffer.Put(b)
	assert.Equal(t, []byte{buffer.Poison, buffer.Poison}, stale)
	assert.NotSame(t, b, buffer.Get(1))

	stopSecond()
	untouched := []byte{1}
	buffer.Scrub(untouched)
	assert.Equal(t, []byte{1}, untouched)
}
