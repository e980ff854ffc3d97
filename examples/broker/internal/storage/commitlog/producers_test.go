package commitlog

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/internal/batchtest"
)

// If the second batch got in, the first would be refused for good, and some clients report it delivered.
func TestASecondBatchCannotOvertakeTheFirst(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	for id := range int64(2) {
		_, err := l.Append(batchtest.Sequenced(t, id, 0, 1, "second"), 0)
		require.ErrorIs(t, err, kerr.OutOfOrderSequenceNumber)
		mustAppend(t, l, batchtest.Sequenced(t, id, 0, 0, "first"))
		mustAppend(t, l, batchtest.Sequenced(t, id, 0, 1, "second"))
		require.NoError(t, l.DeleteBefore(l.Bounds().End), "deleting records forgets no producer")
	}
}

func TestALogThatMissedItsFirstRecordsTakesAnySequence(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	require.NoError(t, l.RestartAt(100))
	mustAppend(t, l, batchtest.Sequenced(t, 1, 0, 40, ""))
	mustAppend(t, l, batchtest.Sequenced(t, 2, 0, 7, ""))
}
