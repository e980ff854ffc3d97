// Package shards is what the coordinators have in common. It joins state machines, which do no IO and read no
// clock, to their journals and to the time, and holds each answer back until what it tells of is safe.
package shards

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/journal"
)

// A Machine is the state of one shard, which is always that of its journal's end. It is called one call at a time.
type Machine interface {
	// Replay applies one record of the journal, and Resume follows the last.
	Replay(journal.Record) error
	Resume(now time.Time)
	// NextTick is when Tick should next be called. Any other call may bring it forward.
	NextTick() time.Time
	Tick(now time.Time)
	// Close is the last call, and may come without Resume.
	Close()
}

// Config is what a [Set] needs.
type Config[M Machine] struct {
	// New returns an empty machine, which writes with the shard's Store.
	New func(s *Shard[M], now time.Time) M
	// Holds names what the machines hold, for the log.
	Holds  string
	Logger *slog.Logger
	// CommitTimeout is how long [Set.Reply] waits for the journal.
	CommitTimeout time.Duration
	// TooLarge is what a client is told of [journal.ErrTooLarge].
	TooLarge *kerr.Error
}

// A Set is the shards that a coordinator leads. It is safe for concurrent use.
type Set[M Machine] struct {
	config  Config[M]
	waiting handlers.Waitlist[*Shard[M]] // for a journal's receipts

	mu      sync.RWMutex
	led     map[int32]*Shard[M] // nil once closed
	count   int
	running sync.WaitGroup
}

// NewSet returns a set that leads no shard yet.
func NewSet[M Machine](config Config[M]) *Set[M] {
	return &Set[M]{config: config, led: map[int32]*Shard[M]{}}
}

// IndexOf returns the shard that holds a key. It is Kafka's choice of a partition, made from Java's hash of the key.
func IndexOf(key string, count int) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(key)) {
		hash = 31*hash + int32(unit)
	}
	return max(hash, -hash, 0) % int32(count) // the least int32 is its own negation
}

// Lead loads one of count shards in the background, in place of any that had its index. The channel gets the result
// of the first attempt.
func (set *Set[M]) Lead(index int32, count int, epoch int32, j journal.Journal) <-chan error {
	loaded := make(chan error, 1)
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.led == nil {
		loaded <- kerr.NotCoordinator
		return loaded
	}
	set.resign(index)
	ctx, cancel := context.WithCancel(context.Background())
	s := &Shard[M]{
		Index: index, Epoch: epoch, set: set, journal: j,
		ctx: ctx, cancel: cancel, unavailable: kerr.CoordinatorLoadInProgress,
	}
	set.led[index], set.count = s, count
	set.running.Go(func() { s.load(loaded) })
	return loaded
}

// Resign forgets a shard, if it is led here.
func (set *Set[M]) Resign(index int32) {
	set.mu.Lock()
	defer set.mu.Unlock()
	set.resign(index)
}

func (set *Set[M]) resign(index int32) {
	if s := set.led[index]; s != nil {
		s.close()
		delete(set.led, index)
	}
}

// Close resigns every shard. Once it returns, no journal is in use, and all that [Shard.Go] began has ended.
func (set *Set[M]) Close() {
	set.mu.Lock()
	for _, s := range set.led {
		s.close()
	}
	set.led = nil
	set.mu.Unlock()
	set.running.Wait()
}

// With runs f on the machine that holds a key, and returns what its answers must wait for.
func (set *Set[M]) With(key string, f func(M, time.Time) *kerr.Error) (Barrier[M], *kerr.Error) {
	s := set.of(key)
	if s == nil {
		return Barrier[M]{}, kerr.NotCoordinator
	}
	return s.Run(f)
}

func (set *Set[M]) of(key string) *Shard[M] {
	set.mu.RLock()
	defer set.mu.RUnlock()
	if len(set.led) == 0 {
		return nil
	}
	return set.led[IndexOf(key, set.count)]
}

// At returns a shard by its index, or nil if it is not led here.
func (set *Set[M]) At(index int32) *Shard[M] {
	set.mu.RLock()
	defer set.mu.RUnlock()
	return set.led[index]
}

// All returns the shards that are led here, loaded or not.
func (set *Set[M]) All() []*Shard[M] {
	set.mu.RLock()
	defer set.mu.RUnlock()
	return slices.Collect(maps.Values(set.led))
}
