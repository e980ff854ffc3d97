package logs

import (
	"runtime"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/internal/batchtest"
)

func TestASmallReadOfTheStoreDoesNotKeepItsWholeChunk(t *testing.T) {
	store := new(Memory)
	e, err := Open(t.Context(), store, Options{})
	require.NoError(t, err)
	defer e.Close(t.Context())
	p, chunk := e.newPartition([16]byte{}, 0), Chunk{End: 1000}
	for offset := range chunk.End {
		b := batchtest.Plain(t, 1, "value")
		b.Assign(offset, 0)
		chunk.Data = append(chunk.Data, b...)
	}
	chunk.Log = p.name
	whole := weak.Make(&chunk.Data[0])
	require.NoError(t, store.Append(t.Context(), e.writer.epoch, []Chunk{chunk}))

	first, err := p.load(t.Context(), recordapi.Query{MaxBytes: 1, Below: 1000, AtLeastOne: true})
	require.NoError(t, err)
	require.NoError(t, store.Delete(t.Context(), e.writer.epoch, p.name))
	runtime.GC()
	inMemory := whole.Value() != nil
	assert.False(t, inMemory, "the chunk is still in memory")
	assert.Equal(t, []string{"value"}, batchtest.Values(t, first))
}
