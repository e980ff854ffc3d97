package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups/internal/consumer"
	"github.com/sluice/sluice/handlers/journal"
)

const consumerProtocol = consumer.ProtocolType

// consumerOf returns nil unless the group exists and is under the consumer protocol.
func (s *Shard) consumerOf(id string) *consumer.Group {
	if g := s.groups[id]; g != nil {
		return g.consumer
	}
	return nil
}

func (s *Shard) hostFor(g *group) consumer.Host {
	return consumer.Host{
		Config: s.Consumer,
		Store:  func(records []journal.Record) *kerr.Error { return s.store(records) },
		Allows: func(bytes int) bool { return s.Budget.allows(bytes - g.memberBytes) },
	}
}

// PatternDue returns the pattern, if any, that must be matched before a heartbeat is handled.
func (s *Shard) PatternDue(now time.Time, hb *consumer.Heartbeat) string {
	return s.consumerOf(hb.Group).PatternDue(now, hb)
}

// ConsumerHeartbeat handles ConsumerGroupHeartbeat. A join makes the group, or converts a classic one.
func (s *Shard) ConsumerHeartbeat(
	now time.Time, hb *consumer.Heartbeat, resp *kmsg.ConsumerGroupHeartbeatResponse,
) *consumer.Refusal {
	if s.consumerOf(hb.Group) == nil && hb.MemberEpoch != consumer.Joining {
		return s.notAConsumerGroup(hb.Group)
	}
	if hb.MemberID == "" {
		hb.MemberID = s.NewID()
	}
	isNew := s.groups[hb.Group] == nil
	g := s.groupOrNew(hb.Group, now)
	var refusal *consumer.Refusal
	if g.consumer != nil {
		refusal = g.consumer.Heartbeat(now, hb, resp)
	} else {
		refusal = s.upgrade(g, now, hb, resp)
	}
	if isNew && g.consumer == nil {
		s.forget(g)
	} else {
		s.settle(g, now)
	}
	return refusal
}

// DescribeConsumerGroup fills in the group that answer names.
func (s *Shard) DescribeConsumerGroup(answer *kmsg.ConsumerGroupDescribeResponseGroup) *consumer.Refusal {
	c := s.consumerOf(answer.Group)
	if c == nil {
		return s.notAConsumerGroup(answer.Group)
	}
	c.Describe(answer)
	return nil
}

func (s *Shard) notAConsumerGroup(id string) *consumer.Refusal {
	if s.groups[id] != nil {
		return consumer.Refuse(kerr.GroupIDNotFound, "group %.64q is not a consumer group, but a classic one", id)
	}
	return consumer.Refuse(kerr.GroupIDNotFound, "group %.64q was not found", id)
}

// joinAsClassic serves a classic member of a consumer group. It has nobody to wait for.
func (s *Shard) joinAsClassic(g *group, now time.Time, client Client, req *kmsg.JoinGroupRequest,
) kmsg.JoinGroupResponse {
	id, err := req.MemberID, s.checkJoin(req)
	if id == "" {
		id = s.memberID(client, req)
	}
	switch {
	case err != nil:
		return JoinRefusal(req.MemberID, err)
	case len(id) > maxNameBytes:
		return JoinRefusal("", kerr.UnknownMemberID)
	case !s.Upgrades && !s.Downgrades:
		return JoinRefusal(req.MemberID, kerr.InconsistentGroupProtocol)
	case req.MemberID == "" && req.InstanceID == nil && req.Version >= firstWithInvitations:
		return JoinRefusal(id, kerr.MemberIDRequired)
	}
	defer s.settle(g, now)
	generation, err := g.consumer.Join(now, client, id, req)
	if err != nil {
		return JoinRefusal(req.MemberID, err)
	}
	return kmsg.JoinGroupResponse{
		Generation: generation, MemberID: id, ProtocolType: new(consumerProtocol), Protocol: new(req.Protocols[0].Name),
	}
}

func (s *Shard) resumeConsumerGroups(now time.Time) {
	for id, loaded := range s.loader.Groups() {
		g := s.groupOrNew(id, now)
		loaded.Resume(s.hostFor(g), now)
		g.reset(loaded)
	}
	s.loader = consumer.Loader{}
}

func (g *group) isEmpty() bool { return g.state == empty && (g.consumer == nil || g.consumer.Empty()) }
