// Package txn is the state machine of Kafka's transactions. It does no IO and reads no clock: the time comes with
// each call, what must last goes to a journal, and its owner writes the markers.
package txn

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/journal"
)

// retryAfter is the wait before another try to abort a transaction that has timed out. It is also the least time
// between two searches for such transactions.
const retryAfter = 100 * time.Millisecond

// Refusals that a short wait may cure, and the one that it will not.
var (
	// ErrEnding means that the last transaction's markers are still being written.
	ErrEnding = kerr.ConcurrentTransactions
	// ErrNoProducerID means that Config.NewProducerID had none to give.
	ErrNoProducerID = new(*kerr.CoordinatorLoadInProgress)
	// ErrLimit means that a transaction, or all of them together, would be too large.
	ErrLimit = kerr.PolicyViolation
)

// Config is shared by a coordinator's shards.
type Config struct {
	MaxTimeout             time.Duration
	Expiration, SweepEvery time.Duration // of unused ids
	Budget                 *Budget
	// NewProducerID returns an id that no producer has had, if one is at hand.
	NewProducerID func() (int64, bool)
}

// A Budget bounds the memory of all the shards that share it. What is loaded may exceed it.
type Budget struct {
	MaxBytes int64
	used     atomic.Int64
}

// An Owner does a shard's IO.
type Owner interface {
	// Store adds records to the journal, all or none, and otherwise says what to tell the client.
	Store([]journal.Record) *kerr.Error
	// Finish must wait until the journal so far is safe, write the markers, and then call [Shard.Complete].
	// It does all that after it has returned.
	Finish(Ending)
}

// A Shard holds the transactional ids of one journal. It is not safe for concurrent use.
//
// Its state is always that of its journal's end. So an answer should be sent only once all that
// the journal held at the time is committed.
type Shard struct {
	Config
	owner       Owner
	byID        map[string]*transaction
	open        map[string]*transaction // those that are ongoing or ending
	nextTimeout time.Time               // no later than the first of the ongoing ones
	nextSweep   time.Time
}

// NewShard returns an empty shard, for [Shard.Replay] to fill.
func NewShard(config Config, owner Owner, now time.Time) *Shard {
	return &Shard{
		Config: config, owner: owner, byID: map[string]*transaction{}, open: map[string]*transaction{},
		nextTimeout: now, nextSweep: now.Add(config.SweepEvery),
	}
}

// Resume takes up the transactions that were ending when the journal was last written.
func (s *Shard) Resume(time.Time) {
	for _, id := range slices.Sorted(maps.Keys(s.open)) {
		if t := s.open[id]; t.isEnding() {
			s.owner.Finish(t.ending())
		}
	}
}

// Close gives back the shard's budget.
func (s *Shard) Close() {
	for id := range s.byID {
		s.forget(id)
	}
}

// NextTick is when Tick should next be called. Any other call may bring it forward.
func (s *Shard) NextTick() time.Time { return earlier(s.nextTimeout, s.nextSweep) }

// Tick aborts the transactions that have timed out, and forgets ids that have long been unused.
func (s *Shard) Tick(now time.Time) {
	if !s.nextSweep.After(now) {
		s.nextSweep = now.Add(s.SweepEvery)
		s.sweep(now)
	}
	var overdue []string
	s.nextTimeout = s.nextSweep
	for id, t := range s.open {
		if !t.isEnding() && !t.deadline().After(now) {
			overdue = append(overdue, id)
		} else if !t.isEnding() {
			s.nextTimeout = earlier(s.nextTimeout, t.deadline())
		}
	}
	slices.Sort(overdue) // so that a run can be repeated
	for _, id := range overdue {
		if t := s.open[id]; s.decideInNewEpoch(now, *t, false, t.producer) != nil {
			s.nextTimeout = now
		}
	}
	if soonest := now.Add(retryAfter); s.nextTimeout.Before(soonest) {
		s.nextTimeout = soonest
	}
}

// sweep leaves what it cannot write to the next sweep.
func (s *Shard) sweep(now time.Time) {
	var expired []string
	for id, t := range s.byID {
		if s.open[id] == nil && now.Sub(time.UnixMilli(t.updated)) >= s.Expiration {
			expired = append(expired, id)
		}
	}
	slices.Sort(expired)
	for ids := range slices.Chunk(expired, maxStoredBytes/MaxIDBytes) {
		tombstones := make([]journal.Record, len(ids))
		for i, id := range ids {
			tombstones[i].Key = key(id)
		}
		if s.owner.Store(tombstones) != nil {
			return
		}
		for _, id := range ids {
			s.forget(id)
		}
	}
}

// save stores a transaction's next state, and then adopts it.
func (s *Shard) save(now time.Time, next transaction) *kerr.Error {
	growth := next.cost()
	if old := s.byID[next.id]; old != nil {
		growth -= old.cost()
	}
	if growth > 0 && s.Budget.used.Load()+growth > s.Budget.MaxBytes {
		return ErrLimit
	}
	next.updated = now.UnixMilli()
	if err := s.owner.Store([]journal.Record{next.record()}); err != nil {
		return err
	}
	s.adopt(&next)
	return nil
}

func (s *Shard) adopt(t *transaction) {
	s.forget(t.id)
	s.byID[t.id] = t
	s.Budget.used.Add(t.cost())
	if t.state == ongoing {
		s.nextTimeout = earlier(s.nextTimeout, t.deadline())
	}
	if t.state == ongoing || t.isEnding() {
		s.open[t.id] = t
	}
}

func (s *Shard) forget(id string) {
	if t := s.byID[id]; t != nil {
		s.Budget.used.Add(-t.cost())
		delete(s.byID, id)
		delete(s.open, id)
	}
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
