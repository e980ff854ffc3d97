package commitlog

import (
	"testing"
	"time"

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

func TestProducersExpireForGoodHoweverOftenTheLogIsReopened(t *testing.T) {
	config, now := rollingAt(1<<20), time.Now()
	l := newLog(t, config)
	reopen := func() {
		require.NoError(t, l.Close())
		l = mustOpen(t, l.dir, config, true)
	}
	defer func() { require.NoError(t, l.Close()) }()
	for id := range int64(100) {
		mustAppend(t, l, batchtest.Sequenced(t, id, 0, 0, ""))
	}
	reopen()
	l.ExpireProducers(now, time.Hour)
	reopen()
	require.Len(t, l.history.Producers, 100)
	l.ExpireProducers(now.Add(time.Hour), time.Hour)
	reopen()
	require.Empty(t, l.history.Producers)
	mustAppend(t, l, batchtest.Sequenced(t, 99, 0, 1, "it resumes"))
}
