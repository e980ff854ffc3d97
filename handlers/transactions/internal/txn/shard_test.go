package txn

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/journal"
)

func TestAProducerThatUsesUpItsEpochsGetsANewID(t *testing.T) {
	w := newWorld(t)
	old := w.inEpoch("a", lastEpoch)
	require.Nil(t, w.Add(w.now, "a", old, orders))
	w.noIDs = true
	_, err := w.EndInNewEpoch(w.now, "a", old, true)
	require.Same(t, ErrNoProducerID, err)

	w.noIDs = false
	next, err := w.EndInNewEpoch(w.now, "a", old, true)
	require.Nil(t, err)
	assert.Equal(t, Producer{w.lastID, 0}, next)
	assert.Equal(t, ErrEnding, w.Add(w.now, "a", next, orders))
	w.failOver()
	marker := w.completeOne().Marker
	assert.Equal(t, Producer{old.ID, math.MaxInt16}, Producer{marker.ProducerID, marker.ProducerEpoch})

	w.failOver()
	repeated, err := w.EndInNewEpoch(w.now, "a", old, true)
	require.Nil(t, err)
	assert.Equal(t, next, repeated)
	assert.Equal(t, kerr.InvalidProducerIDMapping, w.Add(w.now, "a", old, orders))
	assert.Nil(t, w.Add(w.now, "a", next, orders))
}

func TestALateRequestForAnEpochLeavesTheNextTransactionAlone(t *testing.T) {
	w := newWorld(t)
	old := w.inEpoch("a", 4)
	next, err := w.Init(w.now, "a", timeoutMillis, old)
	require.Nil(t, err)
	require.Nil(t, w.Add(w.now, "a", next, orders))
	_, err = w.Init(w.now, "a", timeoutMillis, old)
	assert.Equal(t, kerr.ProducerFenced, err)
	assert.Empty(t, w.endings)
}

func TestATimeOutIsTriedUntilItIsStored(t *testing.T) {
	w := newWorld(t)
	require.Nil(t, w.Add(w.now, "a", w.inEpoch("a", 0), orders))
	w.pass(timeoutMillis*time.Millisecond - 1)
	w.failOver()
	require.Empty(t, w.endings)
	w.failure = kerr.CoordinatorNotAvailable
	w.pass(time.Second)
	require.Empty(t, w.endings)
	w.failure = nil
	w.pass(retryAfter)
	marker := w.completeOne().Marker
	assert.False(t, marker.Commit)
	assert.EqualValues(t, 1, marker.ProducerEpoch)
}

func TestOnlyIDsWithNoOpenTransactionExpire(t *testing.T) {
	w := newWorld(t)
	w.inEpoch("idle", 0)
	require.Nil(t, w.Add(w.now, "stuck", w.inEpoch("stuck", 0), orders))
	w.pass(expiration - time.Minute)
	require.Len(t, w.byID, 2)
	w.pass(expiration)
	w.failOver()
	assert.Len(t, w.byID, 1)
	assert.Equal(t, "stuck", w.completeOne().ID)
}

func TestLimitsNeverKeepATransactionFromEnding(t *testing.T) {
	w := newWorld(t)
	p := w.inEpoch("a", 0)
	var many, long []Partition
	for i := range MaxPartitions + 1 {
		many = append(many, Partition{Topic: "t", Partition: int32(i)})
		long = append(long, Partition{Topic: fmt.Sprint(strings.Repeat("t", 200), i)})
	}
	assert.Equal(t, ErrLimit, w.Add(w.now, "a", p, many))
	assert.Equal(t, ErrLimit, w.Add(w.now, "a", p, long[:3000]))
	require.Nil(t, w.Add(w.now, "a", p, many[1:]))

	w.Budget.MaxBytes = 1
	_, err := w.Init(w.now, "b", timeoutMillis, Nobody)
	assert.Equal(t, ErrLimit, err)
	require.Nil(t, w.End(w.now, "a", p, true))
	assert.Equal(t, many[1:], w.completeOne().Partitions)
	_, err = w.Init(w.now, "a", timeoutMillis, Nobody)
	assert.Nil(t, err)
}

func FuzzReplay(f *testing.F) {
	seed := newWorld(f)
	p := seed.inEpoch("a", 0)
	require.Nil(f, seed.Add(seed.now, "a", p, orders))
	_, err := seed.EndInNewEpoch(seed.now, "a", p, true)
	require.Nil(f, err)
	for _, r := range seed.log {
		f.Add(r.Key, r.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		w := newWorld(t)
		if w.Replay(journal.Record{Key: key, Value: value}) == nil {
			w.Resume(w.now)
			w.pass(time.Second)
			for _, e := range w.endings {
				require.Nil(t, w.Complete(w.now, e.ID))
			}
		}
		w.Close()
		require.Zero(t, w.Budget.used.Load())
	})
}
