package commitlog

import (
	"math"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/internal/batchtest"
)

func TestProducerSequences(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	for i, step := range []struct {
		id       int64
		epoch    int16
		sequence int32
		records  int
		offset   int64
		refusal  error
	}{
		{id: 1, sequence: 40, records: 2, offset: 0}, // a stranger may start anywhere
		{id: 1, sequence: 42, records: 1, offset: 2},
		{id: 1, sequence: 40, records: 2, offset: 0},
		{id: 1, sequence: 40, records: 1, refusal: kerr.OutOfOrderSequenceNumber},
		{id: 1, sequence: 44, records: 1, refusal: kerr.OutOfOrderSequenceNumber},
		{id: 1, epoch: 1, sequence: 43, records: 1, refusal: kerr.OutOfOrderSequenceNumber},
		{id: 1, epoch: 1, sequence: 0, records: 1, offset: 3},
		{id: 1, sequence: 42, records: 1, refusal: kerr.InvalidProducerEpoch},
		{id: 2, sequence: math.MaxInt32, records: 2, offset: 4},
		{id: 2, sequence: 1, records: 1, offset: 6},
		{id: 2, sequence: 2, records: 1, offset: 7},
		{id: 2, sequence: 3, records: 1, offset: 8},
		{id: 2, sequence: 4, records: 1, offset: 9},
		{id: 2, sequence: math.MaxInt32, records: 2, offset: 4},
		{id: 2, sequence: 5, records: 1, offset: 10},
		{id: 2, sequence: math.MaxInt32, records: 2, refusal: kerr.OutOfOrderSequenceNumber}, // only five are kept
	} {
		offset, err := l.Append(batchtest.Sequenced(t, step.id, step.epoch, step.sequence, make([]string, step.records)...), 0)
		require.ErrorIs(t, err, step.refusal, "step %d", i)
		require.Equal(t, step.offset, offset, "step %d", i)
	}
	assert.EqualValues(t, 11, l.Bounds().End)
}

func TestTheLongestSilentProducersAreForgotten(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	for id := range int64(maxProducers) {
		mustAppend(t, l, batchtest.Sequenced(t, id, 0, 0, ""))
	}
	mustAppend(t, l, batchtest.Sequenced(t, 0, 0, 1, ""))
	mustAppend(t, l, batchtest.Sequenced(t, maxProducers, 0, 0, ""))
	assert.Len(t, l.history.Producers, maxProducers+1-maxProducers/4)
	assert.Contains(t, l.history.Producers, int64(0))
	assert.NotContains(t, l.history.Producers, int64(1))
}

func TestADamagedHistoryIsRebuilt(t *testing.T) {
	for _, text := range []string{"", `{"end": 1, "epo`, `{"end": 99}`, `{"end": 1, "producers": {"1": {}}}`} {
		l := newLog(t, rollingAt(100))
		for sequence := range int32(3) {
			mustAppend(t, l, batchtest.Sequenced(t, 1, 0, sequence, "x"))
		}
		require.NoError(t, l.Close())
		saved := filesOf(t, l.dir, historySuffix)
		require.Len(t, saved, 3)
		for _, path := range saved {
			require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
		}
		assert.Equal(t, l.history, mustOpen(t, l.dir, l.config, true).history, text)
	}
}

func TestReplicateTakesOnlyTheNextIntactBatch(t *testing.T) {
	l := newLog(t, rollingAt(10)) // the leader has already applied the limits
	b := batchtest.Plain(t, 0, "a")
	b.Assign(0, 3)
	require.NoError(t, l.Replicate(b, 3, 0))
	require.ErrorContains(t, l.Replicate(b, 3, 0), "cannot follow")
	b.Assign(1, 2)
	require.ErrorContains(t, l.Replicate(b, 3, 0), "cannot follow")
	b.Assign(1, 3)
	b[len(b)-2]++
	require.ErrorContains(t, l.Replicate(b, 3, 0), "CRC")
	assert.Equal(t, EpochEnd{Epoch: 3, End: 1}, l.Tip())
}

func TestSyncCoversWhatWasAppendedAndNoMore(t *testing.T) {
	l := newLog(t, rollingAt(perSegment*batchBytes))
	require.NoError(t, l.Sync())
	fill(t, l, 30)
	assert.Zero(t, l.Synced())
	require.NoError(t, l.Sync())
	assert.EqualValues(t, 30, l.Synced())
	require.NoError(t, l.Truncate(25))
	fill(t, l, 10)
	assert.EqualValues(t, 25, l.Synced())
	abandon(l)
	assert.EqualValues(t, perSegment, mustOpen(t, l.dir, l.config, false).Synced(), "the rest may be only in the page cache")
}

func TestAFailedSyncIsFinal(t *testing.T) {
	l := mustOpen(t, t.TempDir(), rollingAt(1<<20), false)
	values := fill(t, l, 2)
	onSync(t, func(*os.File) error { return syscall.EIO })
	require.ErrorContains(t, l.Sync(), "a sync failed")
	_, err := l.Append(batchtest.Plain(t, 0, "x"), 7)
	require.ErrorContains(t, err, "a sync failed")
	assert.Zero(t, l.Synced())
	require.Error(t, l.Close())
	assert.Equal(t, values, readAll(t, mustOpen(t, l.dir, l.config, false)))
}

// onSync stands in for the disk until the test ends.
func onSync(t testing.TB, disk func(*os.File) error) {
	usual := fsync
	fsync = disk
	t.Cleanup(func() { fsync = usual })
}
