// Package group is the state machine of a shard's groups: their offsets, Kafka's classic protocol, and
// the move to and from package consumer's. It does no IO and reads no clock: the time comes with each
// call, and what must last goes to a [Store].
package group

import (
	"container/heap"
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/groups/internal/consumer"
	"github.com/sluice/sluice/handlers/journal"
)

const (
	// maxNameBytes is the longest string that the stored format, and older replies, can hold.
	maxNameBytes = math.MaxInt16

	// maxStoredBytes caps one commit, and one group's subscriptions together.
	maxStoredBytes = 16 << 20

	// These estimate the memory behind each thing held, beyond its strings and bytes.
	groupCost, memberCost, offsetCost = 512, 384, 160
)

// Config is shared by a coordinator's shards.
type Config struct {
	MinSession, MaxSession time.Duration
	InitialDelay           time.Duration // how long an empty group waits for more members
	MaxMembers             int
	MaxMetadataBytes       int // of one committed offset
	Retention, SweepEvery  time.Duration

	Consumer *consumer.Config
	// Upgrades and Downgrades say whether a group that has members may change its protocol.
	Upgrades, Downgrades bool

	Budget *Budget
	// NewID returns text that it has never returned before.
	NewID func() string
	// Level says which forms of record every reader of the journal understands.
	Level func() int
	// Topics is the cluster's current view.
	Topics Topics
}

// Topics looks up the topics that offsets refer to.
type Topics interface {
	// Named returns no partitions for an unknown topic.
	Named(name string) (id [16]byte, partitions int)
}

// A Budget bounds the memory of all the shards that share it. What is loaded may exceed it.
type Budget struct {
	MaxBytes int64
	used     atomic.Int64
}

func (b *Budget) allows(bytes int) bool {
	return bytes <= 0 || b.used.Load()+int64(bytes) <= b.MaxBytes
}

// Store adds records to the shard's journal, all or none, and otherwise says what to tell the client.
type Store func([]journal.Record) *kerr.Error

// A Shard holds the groups of one journal. It is not safe for concurrent use.
//
// Its state is always that of its journal's end. So an answer should be sent only once all that
// the journal held at the time is committed.
type Shard struct {
	Config
	store     Store
	groups    map[string]*group
	timetable timetable
	nextSweep time.Time
	loader    consumer.Loader // until Resume

	pending   map[string]map[topicPartition][]*pendingOffset // by group, and in the journal's order
	producers map[int64]*producer
}

// NewShard returns an empty shard, for [Shard.Replay] to fill.
func NewShard(config Config, store Store, now time.Time) *Shard {
	return &Shard{
		Config: config, store: store, groups: map[string]*group{}, nextSweep: now.Add(config.SweepEvery),
		pending: map[string]map[topicPartition][]*pendingOffset{}, producers: map[int64]*producer{},
	}
}

// NextTick is when Tick should next be called. Any other call may bring it forward.
func (s *Shard) NextTick() time.Time {
	if len(s.timetable) > 0 {
		return earlier(s.timetable[0].due, s.nextSweep)
	}
	return s.nextSweep
}

// Tick expires members, ends rebalances that are overdue, and forgets old offsets.
func (s *Shard) Tick(now time.Time) {
	for len(s.timetable) > 0 && !s.timetable[0].due.After(now) {
		g := s.timetable[0]
		g.expire(now)
		s.settle(g, now)
	}
	if !s.nextSweep.After(now) {
		s.nextSweep = now.Add(s.SweepEvery)
		for _, g := range s.groups {
			s.sweep(g, now)
		}
		s.sweepProducers(now)
	}
}

// Close answers every parked request with NOT_COORDINATOR and gives back the shard's budget.
func (s *Shard) Close() {
	for _, g := range s.groups {
		for _, m := range g.members {
			m.refuseParked(kerr.NotCoordinator)
		}
		s.forget(g)
	}
	for id := range s.producers {
		s.forgetProducer(id)
	}
}

func (s *Shard) groupOrNew(id string, now time.Time) *group {
	if s.groups[id] == nil {
		s.groups[id] = &group{id: id, since: now, slot: unscheduled}
		s.Budget.used.Add(int64(groupCost + len(id)))
	}
	return s.groups[id]
}

// costOfNew is what groupOrNew would add.
func (s *Shard) costOfNew(id string) int {
	if s.groups[id] != nil {
		return 0
	}
	return groupCost + len(id)
}

func (s *Shard) forget(g *group) {
	s.timetable.set(g, time.Time{})
	s.Budget.used.Add(-int64(groupCost + len(g.id) + g.memberBytes + g.offsetBytes))
	delete(s.groups, g.id)
}

// settle follows every change to a group's membership.
func (s *Shard) settle(g *group, now time.Time) {
	if g.consumer != nil {
		g.since = g.consumer.Changed()
		s.downgradeIfDue(g, now)
	}
	if g.state == preparing && g.joinsAreIn(now) {
		s.endJoins(g, now)
	}
	s.timetable.set(g, g.nextDeadline(now))
	bytes := g.measureMembers()
	s.Budget.used.Add(int64(bytes - g.memberBytes))
	g.memberBytes = bytes
}

// earlier takes the zero time as never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func code(err *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	return err.Code
}

// A timetable is a heap of the groups that have a deadline. A heartbeat does not touch it, so a
// group can come due with nothing to do.
type timetable []*group

const unscheduled = -1

func (t *timetable) set(g *group, due time.Time) {
	if g.slot != unscheduled {
		heap.Remove(t, g.slot)
	}
	g.due = due
	if !due.IsZero() {
		heap.Push(t, g)
	}
}

func (t *timetable) Len() int           { return len(*t) }
func (t *timetable) Less(i, j int) bool { return (*t)[i].due.Before((*t)[j].due) }

func (t *timetable) Swap(i, j int) {
	groups := *t
	groups[i], groups[j] = groups[j], groups[i]
	groups[i].slot, groups[j].slot = i, j
}

func (t *timetable) Push(x any) {
	g := x.(*group)
	g.slot, *t = len(*t), append(*t, g)
}

func (t *timetable) Pop() any {
	last := len(*t) - 1
	g := (*t)[last]
	g.slot, (*t)[last], *t = unscheduled, nil, (*t)[:last]
	return g
}
