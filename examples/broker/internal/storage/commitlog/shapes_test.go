package commitlog

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/protocol/records"
)

// requireReadableReplies fetches from every offset as a consumer does. Each reply must bring a record that is new to
// it, unless none is left, and must not hold two empty batches in a row.
func requireReadableReplies(t require.TestingT, l *Log, held []stored) {
	bounds := l.Bounds()
	for offset := bounds.Start; offset < bounds.End; offset++ {
		for len(held) > 0 && held[0].offset < offset {
			held = held[1:]
		}
		s, err := l.ReadBelow(bounds.End, offset, 2000, true)
		require.NoError(t, err)
		require.NotZero(t, s.Length)
		reply := drain(t, s)
		if first := records.Batch(reply); len(held) > 0 {
			require.LessOrEqual(t, first.BaseOffset(), held[0].offset, "from %d", offset)
			require.GreaterOrEqual(t, first.LastOffset(), held[0].offset, "from %d", offset)
		}
		afterEmpty := false
		for b := range records.Batches(reply) {
			require.False(t, afterEmpty && b.Count() == 0, "from %d, two empty batches end at %d", offset, b.LastOffset())
			afterEmpty = b.Count() == 0
		}
	}
}

func TestNoReplyHoldsTwoEmptyBatchesInARow(t *testing.T) {
	config := rollingAt(1 << 20)
	l := mustOpen(t, t.TempDir(), config, false)
	for epoch, pair := range []string{"a=1", "k=1", "k=2"} { // each starts an epoch, as after a restart
		_, err := l.Append(batchtest.Encode(keyed(t, records.None, 0, pair)), int32(epoch))
		require.NoError(t, err)
	}
	put(t, l, "k=3")
	mustCompact(t, l, eager, 0)
	want := []stored{{0, 0, "a", "1"}, {3, 0, "k", "3"}}
	check := func(l *Log) {
		requireReadableReplies(t, l, want)
		assert.Equal(t, want, mustConsume(t, l))
	}
	check(l)

	require.NoError(t, l.Close())
	l = mustOpen(t, l.dir, config, true)
	defer abandon(l)
	check(l)

	follower := newLog(t, config)
	require.True(t, follow(t, follower, l, 1<<20), "a follower gets every batch in one reply")
	check(follower)
	for i := range 3 { // enough for an index entry, from which a truncation resumes
		mustAppend(t, follower, batchtest.Encode(keyed(t, records.None, 0, fmt.Sprintf("x=%5000d", i))))
	}
	require.NoError(t, follower.Truncate(6))
	requireReadableReplies(t, follower, mustConsume(t, follower))
}

func TestAReplyDoesNotStartWithABatchThatTheConsumerHasFinished(t *testing.T) {
	for codec := range records.Zstd + 1 {
		l := newLog(t, rollingAt(1<<20))
		mustAppend(t, l, batchtest.Encode(keyed(t, codec, 0, "k=1", "a=1", "k=2", "k=3")))
		put(t, l)
		put(t, l, "k=4")
		l.SetLimits(1, math.MaxInt64) // so that none are merged
		mustCompact(t, l, eager, 0)
		requireReadableReplies(t, l, []stored{{offset: 1}, {offset: 4}})
	}
}

func TestABatchWhoseRecordsCannotBeReadIsStillServed(t *testing.T) {
	l := newLog(t, rollingAt(1<<20))
	odd := keyed(t, records.Gzip, 0, "a=1")
	odd.LastOffsetDelta, odd.Records = 2, []byte("not gzip")
	mustAppend(t, l, batchtest.Encode(odd))
	put(t, l, "b=1")
	s, err := l.ReadBelow(4, 1, 1000, true)
	require.NoError(t, err)
	file, err := os.ReadFile(filepath.Join(l.dir, "00000000000000000000.log"))
	require.NoError(t, err)
	assert.Equal(t, file, drain(t, s))
}
