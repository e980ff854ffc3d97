package consumer

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups/internal/assign"
)

// A Client is who sent a request.
type Client struct{ ID, Host string }

// A member is stored as three records: its profile, its target and its progress.
type member struct {
	id string
	profile
	target []assign.Partition // sorted
	progress

	expires time.Time // of its session
	owesBy  time.Time // the end of its rebalance timeout, while the group waits for it to act
}

// A profile is what a member has said of itself. An empty string is one that it has not given.
type profile struct {
	instanceID, rack string
	client           Client
	topics           []string // sorted
	pattern          string
	assignor         string
	rebalanceTimeout time.Duration
	classic          *classicProfile // nil unless it speaks the classic protocol
}

type classicProfile struct {
	session   time.Duration
	protocols []kmsg.JoinGroupRequestProtocol // most preferred first, and never empty
}

type progress struct {
	epoch, previousEpoch int32
	state                state
	assigned, revoking   held
}

// held is partitions, each with the epoch at which its member was given it (KIP-1251).
type held map[assign.Partition]int32

func (h held) sorted() []assign.Partition { return slices.SortedFunc(maps.Keys(h), assign.Compare) }

// The values of state are Kafka's, and are stored.
type state int8

const (
	stable     state = iota
	unrevoked        // it has yet to give up partitions
	unreleased       // it waits for others to give up partitions
)

// holdings is the partitions that no other member may be given.
func (p progress) holdings() iter.Seq2[assign.Partition, int32] {
	return func(yield func(assign.Partition, int32) bool) {
		for _, partitions := range []held{p.assigned, p.revoking} {
			for partition, since := range partitions {
				if !yield(partition, since) {
					return
				}
			}
		}
	}
}

func (p progress) heldSince(partition assign.Partition) (epoch int32, holds bool) {
	epoch, holds = p.assigned[partition]
	if !holds {
		epoch, holds = p.revoking[partition]
	}
	return epoch, holds
}

// inherited is the progress with which a static member's next process starts, at whatever epoch.
func (p progress) inherited() progress {
	next := progress{state: unreleased, assigned: held{}}
	for partition := range p.assigned {
		next.assigned[partition] = 0
	}
	return next
}

// find returns the member that a request names. An instance id, if there is one, must be that member's.
func (g *Group) find(id, instanceID string) (*member, *Refusal) {
	m := g.members[id]
	if instanceID != "" {
		m = g.static[instanceID]
	}
	switch {
	case m == nil:
		return nil, Refuse(kerr.UnknownMemberID, "the group has no member %.64q", id)
	case m.id != id:
		return nil, Refuse(kerr.FencedInstanceID, "instance %.64q is now member %.64q", instanceID, m.id)
	}
	return m, nil
}

func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

func nullable(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
