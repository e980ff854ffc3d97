package records_test

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/protocol/records"
)

func FuzzSkim(f *testing.F) {
	whole := batchtest.Plain(f, 0, "a", "b")
	f.Add([]byte(whole))
	f.Add([]byte(whole[:len(whole)-1]))
	f.Add(append(bytes.Clone(whole[:len(whole)-1]), 1, 2))
	f.Add(make([]byte, records.HeaderSize))
	f.Fuzz(func(t *testing.T, file []byte) {
		var parses bool
		for first := range records.Batches(file) {
			parses = first.Intact()
			break
		}
		intact, err := records.Skim(bufio.NewReader(bytes.NewReader(file)), int64(len(file)), new([records.HeaderSize]byte))
		require.NoError(t, err)
		assert.Equal(t, parses, intact)
	})
}
