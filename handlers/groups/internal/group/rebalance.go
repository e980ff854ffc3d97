package group

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// rebalance starts collecting joins, unless the group is doing so already.
func (g *group) rebalance(now time.Time) {
	if g.state == preparing {
		return
	}
	g.answerSyncs(now, func(*member) kmsg.SyncGroupResponse { return SyncRefusal(kerr.RebalanceInProgress) })
	g.enter(preparing, now)
}

// enter starts a phase that lasts as long as the most patient member allows.
func (g *group) enter(phase state, now time.Time) {
	longest := time.Millisecond
	for _, m := range g.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	g.state, g.since, g.phaseEnds, g.gatherUntil = phase, now, now.Add(longest), time.Time{}
}

func (g *group) joinsAreIn(now time.Time) bool {
	if !g.phaseEnds.After(now) {
		return true
	}
	isAbsent := func(m *member) bool { return m.joining == nil }
	return !g.gatherUntil.After(now) && len(g.invited) == 0 && !slices.ContainsFunc(g.members, isAbsent)
}

// endJoins begins the next generation.
func (s *Shard) endJoins(g *group, now time.Time) {
	g.evict(now, func(m *member) bool { return m.joining == nil && m.instanceID == nil })
	if len(g.members) == 0 {
		g.enter(empty, now)
		g.generation, g.protocol, g.phaseEnds = g.generation+1, "", time.Time{}
		// If this fails, a later coordinator finds the old members, and lets them expire.
		_ = s.store(g.record())
		return
	}
	if g.leader == nil || g.leader.joining == nil {
		first := slices.IndexFunc(g.members, func(m *member) bool { return m.joining != nil })
		if first < 0 { // only absent static members are left, so the next join ends the phase
			g.phaseEnds, g.gatherUntil = time.Time{}, time.Time{}
			return
		}
		g.leader = g.members[first]
	}
	g.enter(completing, now)
	g.generation, g.protocol = g.generation+1, g.vote()
	for _, m := range g.members {
		m.assignment, m.owesSync = nil, true
		if m.joining != nil {
			m.isNew = false
			m.heard(now)
			m.answerJoin(g.joined(m))
		}
	}
}

// firstCommon returns the first of the protocols that every member offers, or "".
func (g *group) firstCommon(protocols []kmsg.JoinGroupRequestProtocol) string {
	for _, p := range protocols {
		if !slices.ContainsFunc(g.members, func(m *member) bool { _, offered := m.metadata(p.Name); return !offered }) {
			return p.Name
		}
	}
	return ""
}

// vote returns the common protocol that most members prefer. The oldest member breaks ties.
func (g *group) vote() (winner string) {
	offers := g.members[0].protocols
	votes := map[string]int{}
	for i, p := range offers {
		if g.firstCommon(offers[i:i+1]) != "" {
			votes[p.Name] = 0
		}
	}
	for _, m := range g.members {
		for _, p := range m.protocols {
			if _, common := votes[p.Name]; common {
				votes[p.Name]++
				break
			}
		}
	}
	for _, p := range offers {
		if votes[p.Name] > votes[winner] {
			winner = p.Name
		}
	}
	return winner
}

// joined describes the current generation to a member.
func (g *group) joined(m *member) kmsg.JoinGroupResponse {
	resp := kmsg.JoinGroupResponse{
		Generation: g.generation, ProtocolType: new(g.protocolType), Protocol: new(g.protocol),
		LeaderID: g.leader.id, MemberID: m.id,
	}
	if m == g.leader {
		for _, other := range g.members {
			metadata, _ := other.metadata(g.protocol)
			resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
				MemberID: other.id, InstanceID: other.instanceID, ProtocolMetadata: metadata,
			})
		}
	}
	return resp
}

// SyncRefusal is the answer to a sync that failed.
func SyncRefusal(err *kerr.Error) kmsg.SyncGroupResponse {
	return kmsg.SyncGroupResponse{ErrorCode: err.Code}
}

// Sync calls answer exactly once, now or from a later call on the shard. It keeps nothing of req.
func (s *Shard) Sync(now time.Time, req *kmsg.SyncGroupRequest, answer func(kmsg.SyncGroupResponse)) {
	g := s.groups[req.Group]
	if g != nil && g.consumer != nil {
		answer(g.consumer.Sync(now, req))
		return
	}
	m, err := g.findCurrent(req.MemberID, req.InstanceID, req.Generation)
	switch {
	case err != nil:
	case req.ProtocolType != nil && *req.ProtocolType != g.protocolType,
		req.Protocol != nil && *req.Protocol != g.protocol:
		err = kerr.InconsistentGroupProtocol
	case g.state == preparing:
		err = kerr.RebalanceInProgress
	}
	if err != nil {
		answer(SyncRefusal(err))
		return
	}
	m.owesSync = false
	m.heard(now)
	if g.state == stable {
		answer(g.synced(m))
		return
	}
	m.answerSync(SyncRefusal(kerr.RebalanceInProgress)) // one that its client gave up on
	m.syncing = answer
	if m == g.leader {
		s.assign(g, now, req.GroupAssignment)
		s.settle(g, now)
	}
}

func (s *Shard) assign(g *group, now time.Time, assignments []kmsg.SyncGroupRequestGroupAssignment) {
	for _, a := range assignments {
		if m := g.byID[a.MemberID]; m != nil {
			m.assignment = bytes.Clone(a.MemberAssignment)
		}
	}
	err := kerr.GroupMaxSizeReached
	if s.Budget.allows(g.measureMembers() - g.memberBytes) {
		err = s.store(g.record())
	}
	if err != nil {
		for _, m := range g.members {
			m.assignment = nil
		}
		g.answerSyncs(now, func(*member) kmsg.SyncGroupResponse { return SyncRefusal(err) })
		g.rebalance(now)
		return
	}
	g.state, g.since = stable, now
	g.answerSyncs(now, g.synced)
}

func (g *group) answerSyncs(now time.Time, answer func(*member) kmsg.SyncGroupResponse) {
	for _, m := range g.members {
		if m.syncing != nil {
			m.heard(now)
			m.answerSync(answer(m))
		}
	}
}

func (g *group) synced(m *member) kmsg.SyncGroupResponse {
	return kmsg.SyncGroupResponse{
		ProtocolType: new(g.protocolType), Protocol: new(g.protocol), MemberAssignment: m.assignment,
	}
}

// Heartbeat keeps a member alive, and tells it of a rebalance.
func (s *Shard) Heartbeat(now time.Time, req *kmsg.HeartbeatRequest) *kerr.Error {
	g := s.groups[req.Group]
	if g != nil && g.consumer != nil {
		defer s.settle(g, now)
		return g.consumer.ClassicHeartbeat(now, req)
	}
	m, err := g.findCurrent(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	m.heard(now)
	if g.state == preparing {
		return kerr.RebalanceInProgress
	}
	return nil
}

// Leave removes members. An administrator may name a static one by its instance id alone.
func (s *Shard) Leave(
	now time.Time, id string, leavers []kmsg.LeaveGroupRequestMember,
) []kmsg.LeaveGroupResponseMember {
	g, leaving := s.groups[id], map[*member]bool{}
	if g != nil && g.consumer != nil {
		defer s.settle(g, now)
		return g.consumer.Leave(now, leavers)
	}
	answers := make([]kmsg.LeaveGroupResponseMember, len(leavers))
	for i, l := range leavers {
		answers[i] = kmsg.LeaveGroupResponseMember{MemberID: l.MemberID, InstanceID: l.InstanceID}
		if g != nil {
			if _, invited := g.invited[l.MemberID]; invited {
				delete(g.invited, l.MemberID)
				continue
			}
			if m := g.instance(l.InstanceID); m != nil && l.MemberID == "" {
				l.MemberID = m.id
			}
		}
		m, err := g.find(l.MemberID, l.InstanceID)
		leaving[m], answers[i].ErrorCode = true, code(err)
	}
	if g != nil {
		g.evict(now, func(m *member) bool { return leaving[m] })
		s.settle(g, now)
	}
	return answers
}
