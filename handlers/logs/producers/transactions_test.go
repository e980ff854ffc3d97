package producers

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/protocol/records"
)

// A ledger is a log whose batches have one offset each.
type ledger struct {
	State
	t         *testing.T
	batches   []records.Batch
	committed int64
}

func (l *ledger) end() int64 { return int64(len(l.batches)) }

func (l *ledger) now() *Verified { return &Verified{End: l.end()} }

func (l *ledger) add(b records.Batch) {
	b.Assign(l.end(), 0)
	l.Add(b, l.committed)
	l.batches = append(l.batches, b)
}

func (l *ledger) write(id int64, epoch int16, sequence int32, v *Verified) error {
	b := batchtest.InTransaction(l.t, id, epoch, sequence, "")
	_, repeated, err := l.Check(b, true, v)
	if err == nil && !repeated {
		l.add(b)
	}
	return err
}

func (l *ledger) mark(m records.Marker, version int8) error {
	err := l.CheckMarker(m, version)
	if err == nil {
		l.add(m.Batch(0))
	}
	return err
}

func TestFencingUnderTheOlderProtocol(t *testing.T) {
	l := &ledger{t: t}
	require.Equal(t, ErrUnverified, l.write(1, 5, 0, nil))
	require.NoError(t, l.write(1, 5, 0, l.now()))
	require.NoError(t, l.write(1, 5, 1, nil), "only the first batch is verified")
	_, _, err := l.Check(batchtest.Sequenced(t, 1, 5, 2, ""), true, nil)
	require.ErrorIs(t, err, kerr.InvalidTxnState)
	require.ErrorIs(t, l.write(1, 6, 0, l.now()), kerr.InvalidTxnState, "it would share the open one's marker")

	before := l.now()
	require.ErrorIs(t, l.mark(records.Marker{ProducerID: 1, ProducerEpoch: 4}, 0), kerr.InvalidProducerEpoch)
	require.NoError(t, l.mark(records.Marker{ProducerID: 1, ProducerEpoch: 5, CoordinatorEpoch: 2}, 0))
	require.ErrorIs(t, l.write(1, 5, 2, before), kerr.InvalidTxnState, "nothing would end it")
	require.ErrorIs(t, l.write(1, 5, 0, l.now().In(1)), ErrUnverified, "the leader has changed")
	require.NoError(t, l.write(1, 5, 2, l.now()), "sequences go on")
	require.ErrorIs(t, l.mark(records.Marker{ProducerID: 1, ProducerEpoch: 5, CoordinatorEpoch: 1}, 0),
		kerr.TransactionCoordinatorFenced)
}

func TestFencingWithAnEpochForEachTransaction(t *testing.T) {
	l := &ledger{t: t}
	implicit := func() *Verified { return &Verified{End: l.end(), Implicit: true} }
	_, _, err := l.Check(batchtest.InTransaction(t, 1, 0, 1, ""), false, implicit())
	require.ErrorIs(t, err, kerr.OutOfOrderSequenceNumber, "even in a log that may have forgotten it")
	require.NoError(t, l.write(1, 0, 0, implicit()))

	early, marker := implicit(), records.Marker{ProducerID: 1, ProducerEpoch: 1, Commit: true}
	require.NoError(t, l.mark(marker, 2))
	require.ErrorIs(t, l.write(1, 0, 1, early), kerr.InvalidProducerEpoch)
	require.ErrorIs(t, l.write(1, 1, 1, early), kerr.OutOfOrderSequenceNumber)
	require.NoError(t, l.write(1, 1, 0, early), "the marker was the last transaction's")
	require.ErrorIs(t, l.mark(marker, 2), kerr.InvalidProducerEpoch, "its copy must not end the next")

	early, marker.ProducerEpoch = implicit(), 2
	require.NoError(t, l.mark(marker, 2))
	require.NoError(t, l.mark(marker, 2), "a retry")
	require.Equal(t, ErrUnverified, l.write(1, 2, 0, early), "only the coordinator can tell whose that was")
}

func TestAProducerKnownOnlyByAMarkerMayResume(t *testing.T) {
	l := &ledger{t: t}
	require.NoError(t, l.mark(records.Marker{ProducerID: 1}, 0))
	_, _, err := l.Check(batchtest.InTransaction(t, 1, 0, 40, ""), false, l.now())
	require.NoError(t, err)
	require.ErrorIs(t, l.write(1, 0, 40, l.now()), kerr.OutOfOrderSequenceNumber, "unless the whole log has been seen")
}

func TestAnOpenTransactionIsNeverForgotten(t *testing.T) {
	l := &ledger{t: t}
	for id := range int64(maxOpenTransactions) {
		require.NoError(t, l.write(id, 0, 0, l.now()))
	}
	require.ErrorContains(t, l.write(maxOpenTransactions, 0, 0, l.now()), "5000 open transactions")
	early := l.now()
	require.NoError(t, l.mark(records.Marker{ProducerID: 0}, 0))
	for id := range int64(maxProducers) {
		l.add(records.Marker{ProducerID: maxProducers + id}.Batch(0))
	}
	require.LessOrEqual(t, len(l.Producers), maxProducers)
	require.Equal(t, ErrUnverified, l.write(0, 0, 1, early), "its marker has been forgotten")
	for hours := range time.Duration(3) {
		l.Expire(time.Now().Add(hours*time.Hour), time.Hour, l.end())
	}
	assert.Len(t, l.Producers, maxOpenTransactions-1)
	assert.EqualValues(t, 1, l.LastStable(l.end()))
}

func TestManyUncommittedMarkersReleaseNothing(t *testing.T) {
	l := &ledger{t: t}
	for epoch := range int16(2 * maxEnded) {
		require.NoError(t, l.write(1, epoch, 0, l.now()))
		require.NoError(t, l.mark(records.Marker{ProducerID: 1, ProducerEpoch: epoch + 1, Commit: true}, 2))
	}
	assert.Len(t, l.Ended, maxEnded)
	for highWatermark := range l.end() + 1 {
		require.LessOrEqual(t, l.LastStable(highWatermark), highWatermark&^1)
	}
	assert.Equal(t, l.end()-2, l.LastStable(l.end()-1))
}

func TestAbortedTransactionsAreFoundThoughFewAreListed(t *testing.T) {
	l, dice := &ledger{t: t}, rand.New(rand.NewPCG(1, 2))
	var aborted []bool // by offset
	open := map[int64][]int64{}
	end := func(id int64) {
		commit := dice.IntN(3) == 0
		for _, offset := range open[id] {
			aborted[offset] = !commit
		}
		delete(open, id)
		l.add(records.Marker{ProducerID: id, Commit: commit}.Batch(0))
	}
	for range 16_000 {
		aborted = append(aborted, false)
		if id := dice.Int64N(4); dice.IntN(2+int(id*id*id)) == 0 {
			end(id)
		} else {
			open[id] = append(open[id], l.end())
			l.add(batchtest.InTransaction(t, id, 0, 0, ""))
		}
	}
	stored, err := json.Marshal(l.State)
	require.NoError(t, err)
	var state State
	require.NoError(t, json.Unmarshal(stored, &state))
	require.LessOrEqual(t, len(state.Aborted.Ranges), maxAborted)
	require.Positive(t, state.Aborted.Unlisted)

	stable := state.LastStable(l.end())
	read := func(offset int64) ([]byte, error) {
		return slices.Concat(l.batches[offset:min(offset+7, stable)]...), nil
	}
	for from := int64(0); from < stable; from += 7 {
		found := state.Aborted.Between(from, stable)
		run, _ := read(from)
		require.NoError(t, found.Complete(run, read))
		for b := range records.Batches(run) {
			require.Equal(t, aborted[b.BaseOffset()], found.Holds(b), "offset %d", b.BaseOffset())
		}
	}
}

func TestACopyOfAMarkerEndsNoOtherTransaction(t *testing.T) {
	l := &ledger{t: t}
	first := records.Marker{ProducerID: 1, Commit: true, Serial: 1}
	require.NoError(t, l.write(1, 0, 0, l.now()))
	require.NoError(t, l.mark(first, 0))
	require.Equal(t, UnverifiedError{Serial: 1}, l.write(1, 0, 1, l.now()), "the coordinator may have missed that")
	verified := &Verified{End: l.end(), Serial: 1}
	require.NoError(t, l.mark(first, 0), "a retry")
	require.NoError(t, l.write(1, 0, 1, verified))
	require.ErrorIs(t, l.mark(first, 0), kerr.InvalidProducerEpoch)
	require.NoError(t, l.mark(records.Marker{ProducerID: 1, Serial: 2}, 0))
	require.ErrorIs(t, l.mark(first, 0), kerr.InvalidProducerEpoch)

	require.NoError(t, l.write(1, 1, 0, l.now()))
	first.ProducerEpoch++
	require.NoError(t, l.mark(first, 0), "each epoch counts from 1")
}

func TestAMarkerThatExpiresDuringAVerificationIsNotMissed(t *testing.T) {
	l := &ledger{t: t}
	early := l.now()
	require.NoError(t, l.mark(records.Marker{ProducerID: 1}, 0))
	for seconds := range time.Duration(2) {
		l.Expire(time.Now().Add(seconds*time.Second), time.Second, 0)
	}
	require.Empty(t, l.Producers)
	require.Equal(t, ErrUnverified, l.write(1, 0, 0, early))
}

func TestAnAbortByHandCannotShutTheCoordinatorOut(t *testing.T) {
	for version, m := range map[int8]records.Marker{0: {Serial: 1}, 2: {ProducerEpoch: 1}} {
		l := &ledger{t: t}
		require.NoError(t, l.write(0, 0, 0, l.now()))
		require.NoError(t, l.mark(records.Marker{CoordinatorEpoch: 1000}, 0))
		require.NoError(t, l.write(0, 0, 1, l.now()), "the producer has not been told")
		require.NoError(t, l.mark(m, version))
		assert.Equal(t, l.end(), l.LastStable(l.end()))
	}
}
