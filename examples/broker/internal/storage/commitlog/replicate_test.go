package commitlog

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/batchtest"
)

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
