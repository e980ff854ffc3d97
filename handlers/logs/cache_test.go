package logs

import (
	"runtime"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
)

func TestTheCacheLetsGoOfWhatItEvictsFromALogThatStaysInIt(t *testing.T) {
	c, quiet, busy := &cache{room: 3 << 19}, new(log), new(log)
	c.add([]*log{quiet, quiet}, []Chunk{
		{End: 1, Data: make([]byte, 1<<20)},
		{Offset: 1, End: 2, Data: []byte("small")},
	})
	evicted := weak.Make(&quiet.tail[0].Data[0])
	c.add([]*log{busy}, []Chunk{{End: 1, Data: make([]byte, 1<<20)}})

	runtime.GC()
	inMemory := evicted.Value() != nil
	assert.False(t, inMemory, "the evicted chunk is still in memory")
	assert.Len(t, c.read(quiet, 1, 1), 1)
}
