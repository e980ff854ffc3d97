package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups/internal/consumer"
	"github.com/sluice/sluice/handlers/journal"
)

// reset forgets the group's members, keeps its offsets, and puts it under c, or under the classic
// protocol if c is nil.
func (g *group) reset(c *consumer.Group) {
	g.state, g.generation, g.protocolType, g.protocol = empty, 0, "", ""
	g.members, g.byID, g.static, g.leader, g.invited = nil, nil, nil, nil, nil
	g.gatherUntil, g.phaseEnds = time.Time{}, time.Time{}
	g.consumer = c
	if c != nil {
		g.protocolType = consumerProtocol
	}
}

// upgrade converts a classic group for a member that joins by heartbeat. If that member is refused,
// the group is left as it was.
func (s *Shard) upgrade(
	g *group, now time.Time, hb *consumer.Heartbeat, resp *kmsg.ConsumerGroupHeartbeatResponse,
) *consumer.Refusal {
	switch {
	case g.state == empty:
	case !s.Upgrades:
		return consumer.Refuse(kerr.GroupIDNotFound, "the migration policy forbids upgrading this classic group")
	case g.protocolType != consumerProtocol:
		return consumer.Refuse(kerr.GroupIDNotFound, "the group is classic, and its members are not consumers")
	}
	c, refusal := consumer.Upgrade(s.hostFor(g), now, g.id, g.export(), []journal.Record{{Key: groupKey(g.id)}})
	if refusal != nil {
		return refusal
	}
	refusal = c.Heartbeat(now, hb, resp)
	if c.Saved() {
		for _, m := range g.members {
			m.refuseParked(kerr.RebalanceInProgress)
		}
		g.reset(c)
	}
	return refusal
}

// export leaves out members that have yet to be part of a generation. They own nothing, and will join again.
func (g *group) export() consumer.Classic {
	exported := consumer.Classic{Generation: g.generation}
	for _, m := range g.members {
		if !m.isNew {
			exported.Members = append(exported.Members, consumer.ClassicMember{
				Client: m.client, Assignment: m.assignment, JoinGroupRequest: kmsg.JoinGroupRequest{
					Version: 1, MemberID: m.id, InstanceID: m.instanceID, Protocols: m.protocols,
					SessionTimeoutMillis:   int32(m.session.Milliseconds()),
					RebalanceTimeoutMillis: int32(m.rebalanceTimeout.Milliseconds()),
				},
			})
		}
	}
	return exported
}

// downgradeIfDue converts a consumer group that has only classic members left. They then rebalance,
// since none of them is a leader. If that cannot be stored, their next request tries again.
func (s *Shard) downgradeIfDue(g *group, now time.Time) {
	if !s.Downgrades {
		return
	}
	if to, protocol, possible := g.consumer.Downgrade(s.MaxMembers); possible {
		if s.downgrade(g, now, to, protocol) == nil {
			g.rebalance(now)
		}
	}
}

func (s *Shard) downgrade(g *group, now time.Time, to consumer.Classic, protocol string) *kerr.Error {
	next := &group{id: g.id, since: now, generation: to.Generation, protocolType: consumerProtocol, protocol: protocol}
	for _, m := range to.Members {
		session := millis(m.SessionTimeoutMillis)
		next.add(&member{
			id: m.MemberID, instanceID: m.InstanceID, client: m.Client, protocols: m.Protocols,
			assignment: m.Assignment,
			session:    session, rebalanceTimeout: millis(m.RebalanceTimeoutMillis), expires: now.Add(session),
		})
	}
	if err := s.store(append(g.consumer.Tombstones(), next.record()...)); err != nil {
		return err
	}
	g.reset(nil)
	g.since, g.generation, g.protocolType, g.protocol = now, next.generation, next.protocolType, next.protocol
	g.members, g.byID, g.static = next.members, next.byID, next.static
	return nil
}
