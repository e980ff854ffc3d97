// Package logstest checks that a store keeps the contract of [logs.Store].
package logstest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/protocol/records"
)

// TestStore checks a store, in a subtest for each part of the contract. It writes about 40 MiB.
//
// Each call of open must return a store over the same storage, as another process would have it.
// Earlier ones stay in use, so if the storage can be opened only once, return the same store each time.
// The storage must be one that only tests use: the suite takes ownership, and deletes every log.
func TestStore(t *testing.T, open func(*testing.T) logs.Store) {
	t.Helper()
	for _, c := range []struct {
		name  string
		check func(*trial)
	}{
		{"OwnRaisesTheEpoch", ownRaisesTheEpoch},
		{"AnUnknownLogIsEmpty", anUnknownLogIsEmpty},
		{"ChunksReturnAsTheyWereGiven", chunksReturnAsGiven},
		{"ReadStartsAtTheChunkThatHoldsTheOffset", readStartsAtTheOffset},
		{"ReadKeepsNearItsLimit", readKeepsNearItsLimit},
		{"ARepeatedAppendStoresNothingTwice", aRepeatStoresNothingTwice},
		{"TheLargestAppends", theLargestAppends},
		{"TrimKeepsWhatIsAboveTheOffset", trimKeepsTheRest},
		{"DeleteRemovesOneLog", deleteRemovesOneLog},
		{"AnOldEpochChangesNothing", anOldEpochChangesNothing},
		{"NoWriteLandsAfterOwnReturns", noWriteLandsAfterOwn},
		{"ReadsDuringAppendsSeeNoGap", readsDuringAppendsSeeNoGap},
		{"AnEndpointSurvivesARestart", anEndpointSurvivesARestart},
	} {
		t.Run(c.name, func(t *testing.T) {
			tr := &trial{T: t, ctx: t.Context(), open: open}
			tr.reopen()
			tr.empty()
			c.check(tr)
			tr.reopen()
			tr.empty()
		})
	}
}

// A trial is one subtest, and the store that it owns.
type trial struct {
	*testing.T
	ctx   context.Context
	open  func(*testing.T) logs.Store
	store logs.Store
	epoch int64
}

// reopen takes the store as a new process would.
func (t *trial) reopen() {
	t.Helper()
	t.store = t.open(t.T)
	var err error
	t.epoch, err = t.store.Own(t.ctx)
	require.NoError(t, err, "Own")
}

func (t *trial) empty() {
	t.Helper()
	for _, name := range t.list() {
		require.NoError(t, t.store.Delete(t.ctx, t.epoch, name), "Delete")
	}
}

func (t *trial) list() []string {
	t.Helper()
	names, err := t.store.List(t.ctx)
	require.NoError(t, err, "List")
	return names
}

// newName returns one that no log has had.
func newName() string { return fmt.Sprintf("test-%016x", rand.Uint64()) }

// run returns count chunks of a log, with 3 offsets and size bytes each, from the one at index first.
func run(log string, first, count, size int) (chunks []logs.Chunk) {
	for i := first; i < first+count; i++ {
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(i), byte(i >> 8), log[len(log)-1]}).Read(data)
		chunks = append(chunks, logs.Chunk{Log: log, Offset: 3 * int64(i), End: 3 * int64(i+1), Data: data})
	}
	return chunks
}

func (t *trial) append(chunks []logs.Chunk) {
	t.Helper()
	require.NoError(t, t.store.Append(t.ctx, t.epoch, slices.Clone(chunks)), "Append")
}

func (t *trial) read(log string, offset int64, maxBytes int) []logs.Chunk {
	t.Helper()
	chunks, err := t.store.Read(t.ctx, log, offset, maxBytes)
	require.NoError(t, err, "Read")
	return chunks
}

func (t *trial) readAll(log string, offset int64) (all []logs.Chunk) {
	t.Helper()
	for chunks := t.read(log, offset, 1<<20); len(chunks) > 0; chunks = t.read(log, offset, 1<<20) {
		require.Greater(t, chunks[0].End, offset, "Read must start at the first chunk whose End is above the offset")
		all, offset = append(all, chunks...), max(chunks[0].End, chunks[len(chunks)-1].End)
	}
	return all
}

// requireChunks does not print their bytes.
func (t *trial) requireChunks(want, got []logs.Chunk, rule string) {
	t.Helper()
	describe := func(chunks []logs.Chunk) (lines []string) {
		for _, c := range chunks {
			lines = append(lines, fmt.Sprintf("%s %d to %d, %d bytes", c.Log, c.Offset, c.End, len(c.Data)))
		}
		return lines
	}
	require.Equal(t, describe(want), describe(got), rule)
	for i := range want {
		require.True(t, bytes.Equal(want[i].Data, got[i].Data), "%s: the Data at offset %d has changed", rule, want[i].Offset)
	}
}

func ownRaisesTheEpoch(t *trial) {
	for range 3 {
		before := t.epoch
		t.reopen()
		require.Greater(t, t.epoch, before, "Own must return a higher epoch than any process has had")
	}
}

func anUnknownLogIsEmpty(t *trial) {
	name := newName()
	assert.Empty(t, t.read(name, 0, 1<<20))
	require.NoError(t, t.store.Trim(t.ctx, t.epoch, name, 10), "Trim of a log that does not exist")
	require.NoError(t, t.store.Delete(t.ctx, t.epoch, name), "Delete of a log that does not exist")
}

func chunksReturnAsGiven(t *trial) {
	short := newName()
	long := short + "-1" // a store that looks for prefixes could confuse them
	a, b := run(short, 0, 40, 100), run(long, 0, 3, 1)
	b[2].End = 1 << 40
	b = append(b, logs.Chunk{Log: long, Offset: 1 << 40, End: 1<<40 + 1, Data: []byte{0, 0xff, '\n', '\'', 0}})
	t.append([]logs.Chunk{a[0], b[0], a[1], b[1]})
	t.append(slices.Concat(b[2:], a[2:]))
	for range 2 {
		t.requireChunks(a, t.readAll(short, 0), "Read must return a log's own chunks, in order")
		t.requireChunks(b, t.readAll(long, 0), "Read must return a log's own chunks, in order")
		assert.Subset(t, t.list(), []string{short, long}, "List must name each log that has chunks")
		t.reopen()
	}
}

func readStartsAtTheOffset(t *trial) {
	name := newName()
	chunks := run(name, 0, 5, 10)
	t.append(chunks[:3])
	t.append(chunks[3:])
	for offset := range int64(17) {
		rule := fmt.Sprintf("a Read at offset %d must start at the first chunk whose End is above it", offset)
		t.requireChunks(chunks[offset/3:], t.readAll(name, offset), rule)
	}
}

func readKeepsNearItsLimit(t *trial) {
	name := newName()
	t.append(run(name, 0, 64, 64<<10))
	got := t.read(name, 0, 1)
	assert.NotEmpty(t, got, "Read must return one chunk, however large")
	assert.LessOrEqual(t, len(got), 32, "Read should stop once it has about maxBytes")
}

func aRepeatStoresNothingTwice(t *trial) {
	a, b := run(newName(), 0, 3, 10), run(newName(), 0, 2, 10)
	t.append(a[:2])
	_ = t.store.Append(t.ctx, t.epoch, slices.Clone(a[:2])) // it may skip them or fail
	t.requireChunks(a[:2], t.readAll(a[0].Log, 0), "a chunk that is sent again must not be stored twice")

	if t.store.Append(t.ctx, t.epoch, slices.Concat(a, b)) != nil { // as if the first try had landed in part
		for _, sent := range [][]logs.Chunk{a, b} {
			if held := t.readAll(sent[0].Log, 0); len(held) < len(sent) {
				t.append(sent[len(held):])
			}
		}
	}
	t.requireChunks(a, t.readAll(a[0].Log, 0), "an Append that skips a repeated chunk must store the rest")
	t.requireChunks(b, t.readAll(b[0].Log, 0), "an Append that skips a repeated chunk must store the rest")
}

func theLargestAppends(t *trial) {
	large := run(newName(), 0, 32, 1<<20)
	t.append(large)
	t.requireChunks(large, t.readAll(large[0].Log, 0), "an Append may have 32 MiB")

	var wide []logs.Chunk
	for range 200 {
		wide = append(wide, run(newName(), 0, 1, 10)...)
	}
	t.append(wide)
	for _, i := range []int{0, 100, 199} {
		t.requireChunks(wide[i:i+1], t.readAll(wide[i].Log, 0), "an Append may have any number of logs")
	}
}

func trimKeepsTheRest(t *trial) {
	name := newName()
	chunks, other := run(name, 0, 6, 10), run(name+"-1", 0, 2, 10)
	t.append(slices.Concat(chunks[:5], other))
	for _, offset := range []int64{0, 7, 7, 3, 9, 15} {
		require.NoError(t, t.store.Trim(t.ctx, t.epoch, name, offset), "Trim")
		from := max(offset, 7)
		t.requireChunks(chunks[from/3:5], t.readAll(name, from), "Trim must keep every chunk whose End is above the offset")
	}
	t.reopen()
	t.append(chunks[5:])
	t.requireChunks(chunks[5:], t.readAll(name, 15), "a log that was trimmed to its end must go on from there")
	kept := t.readAll(name, 0)
	require.NotEmpty(t, kept, "a Read below the first chunk must start at that chunk")
	t.requireChunks(chunks[max(len(chunks)-len(kept), 0):], kept, "what Trim leaves must have no gap")
	t.requireChunks(other, t.readAll(other[0].Log, 0), "Trim must leave other logs alone")
}

func deleteRemovesOneLog(t *trial) {
	name := newName()
	other := run(name+"-1", 0, 2, 10)
	t.append(slices.Concat(run(name, 0, 2, 10), other))
	require.NoError(t, t.store.Delete(t.ctx, t.epoch, name), "Delete")
	again := run(name, 0, 1, 20)
	t.append(again)
	t.requireChunks(again, t.readAll(name, 0), "a deleted log must start again from offset 0")
	require.NoError(t, t.store.Delete(t.ctx, t.epoch, name), "Delete")
	t.reopen()
	assert.Empty(t, t.read(name, 0, 1<<20), "a deleted log must have no chunks")
	t.requireChunks(other, t.readAll(other[0].Log, 0), "Delete must leave other logs alone")
}

func anOldEpochChangesNothing(t *trial) {
	name := newName()
	chunks := run(name, 0, 3, 10)
	t.append(chunks[:2])
	old, oldEpoch := t.store, t.epoch
	t.reopen()
	require.ErrorIs(t, old.Append(t.ctx, oldEpoch, chunks[2:]), logs.ErrFenced, "Append with an old epoch")
	require.ErrorIs(t, old.Trim(t.ctx, oldEpoch, name, 6), logs.ErrFenced, "Trim with an old epoch")
	require.ErrorIs(t, old.Delete(t.ctx, oldEpoch, name), logs.ErrFenced, "Delete with an old epoch")
	t.requireChunks(chunks[:2], t.readAll(name, 0), "a fenced write must change nothing")
}

// keepAppending writes one chunk at a time until it fails or is told to stop.
func (t *trial) keepAppending(name string, stop *atomic.Bool) (started <-chan struct{}, result <-chan error) {
	store, epoch := t.store, t.epoch
	first, done := make(chan struct{}), make(chan error, 1)
	go func() {
		err := store.Append(t.ctx, epoch, run(name, 0, 1, 10))
		close(first)
		for i := 1; err == nil && i < 10_000 && !stop.Load(); i++ {
			err = store.Append(t.ctx, epoch, run(name, i, 1, 10))
		}
		done <- err
	}()
	return first, done
}

func noWriteLandsAfterOwn(t *trial) {
	for range 20 {
		name, stop := newName(), new(atomic.Bool)
		started, result := t.keepAppending(name, stop)
		<-started
		t.reopen()
		seen := t.readAll(name, 0)
		stop.Store(true)
		if err := <-result; !errors.Is(err, logs.ErrFenced) {
			require.NoError(t, err, "an Append that is overtaken by Own must succeed or return ErrFenced")
		}
		t.requireChunks(seen, t.readAll(name, 0), "no write of an earlier epoch may land once Own has returned")
	}
}

func readsDuringAppendsSeeNoGap(t *trial) {
	name, stop := newName(), new(atomic.Bool)
	started, result := t.keepAppending(name, stop)
	defer func() {
		stop.Store(true)
		assert.NoError(t, <-result, "Append")
	}()
	<-started
	for range 50 {
		got := t.read(name, 0, 4<<10)
		require.NotEmpty(t, got, "a chunk must be visible once its Append has returned")
		t.requireChunks(run(name, 0, len(got), 10), got, "a Read during an Append must see whole chunks, with no gap")
	}
}

func anEndpointSurvivesARestart(t *trial) {
	batch, err := records.Build(records.None, records.Record{Value: []byte("value")})
	require.NoError(t, err)
	for offset := range int64(3) {
		kafka, err := logs.Open(t.ctx, t.open(t.T), logs.Options{})
		require.NoError(t, err)
		defer kafka.Close(t.ctx) // only after the next has taken over, as if it had been killed
		if err := kafka.CreateTopic(t.ctx, "orders", 2, nil); offset == 0 {
			require.NoError(t, err)
		} else {
			require.ErrorIs(t, err, kerr.TopicAlreadyExists)
		}
		appended, err := kafka.Append(t.ctx, "orders", 1, batch)
		require.NoError(t, err)
		require.Equal(t, offset, appended)
		first, err := kafka.Read(t.ctx, "orders", 1, 0)
		require.NoError(t, err)
		require.NotEmpty(t, first)
		require.Equal(t, batch[records.HeaderSize:], first[0][records.HeaderSize:])
	}
}
