package consumer

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/journal"
)

// A Classic is a classic group, as it passes into this protocol or out of it.
type Classic struct {
	Generation int32
	Members    []ClassicMember
}

// A ClassicMember is given by the join that would make it.
type ClassicMember struct {
	kmsg.JoinGroupRequest
	Client     Client
	Assignment []byte
}

// Upgrade returns a group that carries on from a classic one, which may have no members. It is stored,
// after the records that erase the classic group, only if it admits another member.
func Upgrade(host Host, now time.Time, id string, from Classic, erasure []journal.Record) (*Group, *Refusal) {
	g := newGroup(id)
	g.host, g.epoch, g.changed = host, firstEpoch, now
	if len(from.Members) > 0 {
		g.epoch = max(from.Generation, firstEpoch)
	}
	g.targetEpoch = g.epoch
	members, refusal := g.convert(from)
	if refusal != nil {
		return nil, refusal
	}
	g.unsaved = slices.Concat(erasure, []journal.Record{
		g.epochRecord(g.epoch, 0, now), g.targetEpochRecord(g.epoch, time.UnixMilli(0)),
	})
	for _, m := range members {
		g.add(m)
		g.unsaved = append(g.unsaved, g.memberRecords(m)...)
	}
	g.resume(now)
	return g, nil
}

// convert finds what each member may be reading. That is its assignment, and what it owned when it
// last joined: in a rebalance it has no assignment yet, and after one it may still be giving that up.
func (g *Group) convert(from Classic) ([]*member, *Refusal) {
	type claim struct {
		member     *member
		partitions owned
		generation int32 // of the claim; the newest wins
	}
	var members []*member
	var claims []claim
	for _, c := range from.Members {
		p, subscription, understood := profileOf(c.Client, &c.JoinGroupRequest)
		var assignment kmsg.ConsumerMemberAssignment
		if !understood || len(c.Assignment) > 0 && assignment.ReadFrom(c.Assignment) != nil {
			return nil, Refuse(kerr.GroupIDNotFound, "the classic group's subscriptions or assignments are malformed")
		}
		if len(assignment.UserData) > 0 {
			return nil, Refuse(kerr.GroupIDNotFound,
				"the classic group's assignor sends data of its own; change to a standard assignor first")
		}
		m := &member{id: c.MemberID, profile: p, progress: progress{epoch: from.Generation, assigned: held{}}}
		assigned := owned{}
		for _, t := range assignment.Topics {
			g.claim(assigned, t.Topic, t.Partitions)
		}
		members = append(members, m)
		claims = append(claims, claim{m, assigned, from.Generation},
			claim{m, g.claimed(subscription), min(subscription.Generation, from.Generation-1)})
	}
	slices.SortStableFunc(claims, func(a, b claim) int { return cmp.Compare(b.generation, a.generation) })
	taken := owned{}
	for _, c := range claims {
		for p := range c.partitions {
			if !taken[p] {
				taken[p], c.member.assigned[p] = true, from.Generation
			}
		}
	}
	for _, m := range members {
		m.target = m.assigned.sorted()
	}
	return members, nil
}

// Downgrade returns the classic group that could take this one's place now, and a protocol that all
// its members offer. They must all be classic, and at one epoch, which becomes the generation: a member
// at another would be fenced, and lose its partitions without a last commit.
func (g *Group) Downgrade(maxMembers int) (to Classic, protocol string, possible bool) {
	if g.Empty() || g.classicMembers < len(g.members) || len(g.members) > maxMembers {
		return Classic{}, "", false
	}
	epochs := map[int32]bool{}
	for _, m := range g.members {
		epochs[m.epoch], to.Generation = true, m.epoch
	}
	if len(epochs) > 1 {
		return Classic{}, "", false
	}
	for _, m := range g.sortedMembers() {
		to.Members = append(to.Members, ClassicMember{
			Client: m.client, Assignment: g.classicAssignment(m, maps.Collect(m.holdings())),
			JoinGroupRequest: kmsg.JoinGroupRequest{
				Version: 1, MemberID: m.id, InstanceID: nullable(m.instanceID), Protocols: m.classic.protocols,
				SessionTimeoutMillis:   int32(m.classic.session.Milliseconds()),
				RebalanceTimeoutMillis: int32(m.rebalanceTimeout.Milliseconds()),
			},
		})
	}
	protocol = g.commonProtocol(to.Members[0].Protocols)
	return to, protocol, protocol != ""
}
