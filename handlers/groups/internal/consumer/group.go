// Package consumer is the state machine of one group under the consumer protocol (KIP-848). It does
// no IO and reads no clock.
//
// A change of members or topics raises the group's epoch. An assignor then sets a target for each
// member, and each member moves towards its own at its heartbeats: first it gives up partitions, and
// then it takes those that their last owners have given up. Every step is stored before it is taken.
package consumer

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/groups/internal/assign"
	"github.com/sluice/sluice/handlers/journal"
)

// firstEpoch leaves zero to mean a member that is joining.
const firstEpoch = 1

// Config is shared by all groups.
type Config struct {
	MaxMembers     int
	Assignors      []string // the first is the default
	PatternRefresh time.Duration
	Timing         func(group string) Timing
	Topics         Topics
}

// Timing is what a group's settings can change.
type Timing struct {
	Session, Heartbeat time.Duration
	Assignment         time.Duration // the least time between two targets
}

// Topics is the cluster's current view.
type Topics interface {
	// Named returns no partitions for an unknown topic.
	Named(name string) (id [16]byte, partitions int)
	NameOf(id [16]byte) (name string, known bool)
	// Revision changes whenever the topics do.
	Revision() int64
}

// A Host is what a group needs of its shard.
type Host struct {
	*Config
	// Store adds records to the journal, all or none.
	Store func([]journal.Record) *kerr.Error
	// Allows reports whether the group may grow to so many bytes.
	Allows func(bytes int) bool
}

// A Refusal is an error code with its reason, for the client.
type Refusal struct {
	Err    *kerr.Error
	Reason string
}

// Refuse formats a refusal's reason.
func Refuse(err *kerr.Error, format string, args ...any) *Refusal {
	return &Refusal{err, fmt.Sprintf(format, args...)}
}

// A Group is not safe for concurrent use.
type Group struct {
	host Host
	id   string

	epoch      int32
	changed    time.Time // when the epoch last rose
	topicsHash int64     // of the topics that the target was made from

	targetEpoch int32
	targeted    time.Time
	targetSize  int // the partitions in it when it was made, or 0 if that was before the group was loaded

	members  map[string]*member
	patterns map[string]*pattern
	index

	revision int64 // at which topicsHash was last checked, or unchecked
	due      time.Time
	// unsaved goes before the first records that a new group stores. Until then it does not exist.
	unsaved []journal.Record
}

// An index is what follows from the members.
type index struct {
	static      map[string]*member // by instance id
	owners      map[assign.Partition]*member
	subscribers tally // by topic name
	followers   tally // by pattern
	protocols   tally // of the classic members

	classicMembers, namedTopics, targetPartitions, memberBytes int
}

// A tally counts members by a name, and holds no zeros.
type tally map[string]int

func (t tally) add(name string, n int) {
	t[name] += n
	if t[name] == 0 {
		delete(t, name)
	}
}

func newGroup(id string) *Group {
	return &Group{
		id: id, targetEpoch: firstEpoch, revision: unchecked,
		members: map[string]*member{}, patterns: map[string]*pattern{},
		index: index{
			static: map[string]*member{}, owners: map[assign.Partition]*member{},
			subscribers: tally{}, followers: tally{}, protocols: tally{},
		},
	}
}

func (g *Group) add(m *member) {
	g.members[m.id] = m
	if m.instanceID != "" {
		g.static[m.instanceID] = m
	}
	for p := range m.holdings() {
		g.owners[p] = m
	}
	g.count(m, 1)
}

func (g *Group) drop(m *member) {
	delete(g.members, m.id)
	delete(g.static, m.instanceID)
	for p := range m.holdings() {
		delete(g.owners, p)
	}
	g.count(m, -1)
}

func (g *Group) count(m *member, sign int) {
	for _, topic := range m.topics {
		g.subscribers.add(topic, sign)
	}
	if m.pattern != "" {
		g.followers.add(m.pattern, sign)
	}
	if m.classic != nil {
		g.classicMembers += sign
		for _, p := range m.classic.protocols {
			g.protocols.add(p.Name, sign)
		}
	}
	g.namedTopics += sign * len(m.topics)
	g.targetPartitions += sign * len(m.target)
	g.memberBytes += sign * g.sizeOf(m)
}

func (g *Group) save(records ...journal.Record) *Refusal {
	switch err := g.host.Store(slices.Concat(g.unsaved, records)); err {
	case nil:
		g.unsaved = nil
		return nil
	case kerr.InvalidCommitOffsetSize:
		return Refuse(kerr.GroupMaxSizeReached, "the change is too large for the coordinator's log")
	default:
		return Refuse(err, "the change could not be stored")
	}
}

// Saved reports whether the group is in the journal. One from [Upgrade] is not until it admits a member.
func (g *Group) Saved() bool { return g.unsaved == nil }

// Empty reports whether the group has no members.
func (g *Group) Empty() bool { return len(g.members) == 0 }

// Changed is when the members or their topics last changed.
func (g *Group) Changed() time.Time { return g.changed }

// remove ends memberships, which frees their partitions.
func (g *Group) remove(now time.Time, leavers []*member) *Refusal {
	if len(leavers) == 0 {
		return nil
	}
	var records []journal.Record
	for _, m := range leavers {
		records = append(records, g.memberTombstones(m.id)...)
	}
	if refusal := g.save(append(records, g.epochRecord(g.epoch+1, g.topicsHash, now))...); refusal != nil {
		return refusal
	}
	for _, m := range leavers {
		g.drop(m)
	}
	g.epoch, g.changed = g.epoch+1, now
	return nil
}
