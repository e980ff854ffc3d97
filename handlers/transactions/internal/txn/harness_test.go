package txn

import (
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/journal"
)

const timeoutMillis, expiration = 10_000, time.Hour

var orders = []Partition{{Topic: "orders"}}

// A world is a shard with its clock and its journal.
type world struct {
	*Shard
	t       require.TestingT
	now     time.Time
	log     []journal.Record
	failure *kerr.Error
	endings []Ending
	lastID  int64
	noIDs   bool
}

func newWorld(t require.TestingT) *world {
	w := &world{t: t, now: time.UnixMilli(1e12)}
	w.Shard = NewShard(Config{
		MaxTimeout: time.Minute, Expiration: expiration, SweepEvery: time.Minute, Budget: &Budget{MaxBytes: 1 << 30},
		NewProducerID: func() (int64, bool) { w.lastID++; return w.lastID, !w.noIDs },
	}, w, w.now)
	return w
}

func (w *world) Store(records []journal.Record) *kerr.Error {
	if w.failure == nil {
		w.log = append(w.log, records...)
	}
	return w.failure
}

func (w *world) Finish(e Ending) { w.endings = append(w.endings, e) }

// failOver replaces the shard with one that has only the journal to go by.
func (w *world) failOver() {
	w.Close()
	require.Zero(w.t, w.Budget.used.Load())
	w.Shard, w.endings = NewShard(w.Config, w, w.now), nil
	for _, r := range w.log {
		require.NoError(w.t, w.Replay(r))
	}
	w.Resume(w.now)
}

// pass moves the clock, ticking only when the shard asks for it.
func (w *world) pass(d time.Duration) {
	end := w.now.Add(d)
	for next := w.NextTick(); !next.After(end); next = w.NextTick() {
		if next.After(w.now) {
			w.now = next
		}
		w.Tick(w.now)
	}
	w.now = end
}

// inEpoch gives an id to a producer that has had a long life.
func (w *world) inEpoch(id string, epoch int16) Producer {
	w.lastID++
	p := Producer{w.lastID, epoch}
	idle := transaction{id: id, producer: p, former: Nobody, nextID: -1, timeoutMillis: timeoutMillis}
	require.Nil(w.t, w.save(w.now, idle))
	return p
}

// completeOne requires one ending, and acts as if its markers were written.
func (w *world) completeOne() Ending {
	require.Len(w.t, w.endings, 1)
	e := w.endings[0]
	w.endings = nil
	require.Nil(w.t, w.Complete(w.now, e.ID))
	return e
}
