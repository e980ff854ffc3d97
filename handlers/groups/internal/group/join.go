package group

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups/internal/consumer"
)

const (
	maxProtocols = 32

	// newMemberPatience is how long a newcomer may stay parked. Its client has probably retried by then.
	newMemberPatience = 5 * time.Minute

	firstWithInvitations = 4 // KIP-394
	firstWithSkip        = 9 // KIP-814
)

// JoinRefusal is the answer to a join that failed.
func JoinRefusal(memberID string, err *kerr.Error) kmsg.JoinGroupResponse {
	return kmsg.JoinGroupResponse{ErrorCode: err.Code, Generation: -1, MemberID: memberID}
}

// Join calls answer exactly once, now or from a later call on the shard. It keeps nothing of req.
func (s *Shard) Join(now time.Time, client Client, req *kmsg.JoinGroupRequest, answer func(kmsg.JoinGroupResponse)) {
	c := s.consumerOf(req.Group)
	if c != nil && !c.Empty() {
		answer(s.joinAsClassic(s.groups[req.Group], now, client, req))
		return
	}
	m, err := s.admit(client, req)
	if c != nil && err == nil {
		err = s.downgrade(s.groups[req.Group], now, consumer.Classic{}, "")
	}
	if err != nil {
		answer(JoinRefusal(req.MemberID, err))
		return
	}
	g := s.groupOrNew(req.Group, now)
	defer s.settle(g, now)
	switch {
	case m != nil && req.MemberID == "":
		s.replaceStatic(g, m, now, client, req, answer)
	case m != nil:
		unchanged := slices.EqualFunc(m.protocols, req.Protocols, func(a, b kmsg.JoinGroupRequestProtocol) bool {
			return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
		})
		// A stable group's leader rejoins in order to assign again, as when a topic has grown.
		if unchanged && (g.state == completing || g.state == stable && m != g.leader) {
			m.heard(now)
			answer(g.joined(m))
			return
		}
		m.park(client, req, answer)
		g.rebalance(now)
	case req.MemberID == "" && req.InstanceID == nil && req.Version >= firstWithInvitations:
		if g.invited == nil {
			g.invited = map[string]time.Time{}
		}
		id := s.memberID(client, req)
		g.invited[id] = now.Add(millis(req.SessionTimeoutMillis))
		answer(JoinRefusal(id, kerr.MemberIDRequired))
	default:
		s.addMember(g, now, client, req, answer)
	}
}

// admit returns the member that the request is from or replaces, if there is one.
func (s *Shard) admit(client Client, req *kmsg.JoinGroupRequest) (m *member, err *kerr.Error) {
	if err := s.checkJoin(req); err != nil {
		return nil, err
	}
	g := cmp.Or(s.groups[req.Group], &group{})
	if len(g.members) > 0 && (req.ProtocolType != g.protocolType || g.firstCommon(req.Protocols) == "") {
		return nil, kerr.InconsistentGroupProtocol
	}
	_, invited := g.invited[req.MemberID]
	if req.MemberID == "" {
		m = g.instance(req.InstanceID)
	} else if !invited || req.InstanceID != nil {
		m, err = g.find(req.MemberID, req.InstanceID)
		if err != nil {
			return nil, err
		}
	}
	growth := protocolBytes(req.Protocols) + len(client.ID) + len(req.ProtocolType) - len(g.protocolType)
	if m != nil {
		growth -= protocolBytes(m.protocols) + len(m.client.ID)
	} else {
		growth += memberCost + len(*cmp.Or(req.InstanceID, new("")))
	}
	isFull := m == nil && !invited && len(g.members)+len(g.invited) >= s.MaxMembers
	isTooLarge := growth > 0 && g.memberBytes+growth > maxStoredBytes
	if isFull || isTooLarge || !s.Budget.allows(growth+s.costOfNew(req.Group)) {
		return nil, kerr.GroupMaxSizeReached
	}
	return m, nil
}

func (s *Shard) checkJoin(req *kmsg.JoinGroupRequest) *kerr.Error {
	badName := func(p kmsg.JoinGroupRequestProtocol) bool { return p.Name == "" || len(p.Name) > maxNameBytes }
	switch session := millis(req.SessionTimeoutMillis); {
	case req.Group == "" || len(req.Group) > maxNameBytes:
		return kerr.InvalidGroupID
	case session < s.MinSession || session > s.MaxSession:
		return kerr.InvalidSessionTimeout
	case req.ProtocolType == "" || len(req.Protocols) == 0:
		return kerr.InconsistentGroupProtocol
	case len(req.Protocols) > maxProtocols || slices.ContainsFunc(req.Protocols, badName),
		len(req.ProtocolType) > maxNameBytes || req.InstanceID != nil && len(*req.InstanceID) > maxNameBytes:
		return kerr.InvalidRequest
	}
	return nil
}

// memberID starts, as in Kafka, with a name that tells an operator who the member is.
func (s *Shard) memberID(client Client, req *kmsg.JoinGroupRequest) string {
	const maxPrefixBytes = 255
	name := *cmp.Or(req.InstanceID, &client.ID)
	return strings.ToValidUTF8(name[:min(len(name), maxPrefixBytes)], "") + "-" + s.NewID()
}

func (s *Shard) addMember(
	g *group, now time.Time, client Client, req *kmsg.JoinGroupRequest, answer func(kmsg.JoinGroupResponse),
) {
	m := &member{id: req.MemberID, isNew: true, expires: now.Add(newMemberPatience)}
	delete(g.invited, m.id)
	if m.id == "" {
		m.id = s.memberID(client, req)
	}
	if req.InstanceID != nil {
		m.instanceID = new(*req.InstanceID)
	}
	m.park(client, req, answer)
	g.add(m)
	g.protocolType = req.ProtocolType
	gathering := g.state == empty || g.gatherUntil.After(now)
	g.rebalance(now)
	if gathering {
		g.gatherUntil = earlier(now.Add(s.InitialDelay), g.phaseEnds)
	}
}

// replaceStatic gives a static member's place to its new process, and fences the old one.
func (s *Shard) replaceStatic(
	g *group, m *member, now time.Time, client Client, req *kmsg.JoinGroupRequest,
	answer func(kmsg.JoinGroupResponse),
) {
	m.refuseParked(kerr.FencedInstanceID)
	oldID := m.id
	delete(g.byID, oldID)
	m.id = s.memberID(client, req)
	g.byID[m.id] = m
	m.park(client, req, answer)
	m.heard(now)
	if g.state != stable || g.vote() != g.protocol {
		g.rebalance(now)
		return
	}
	if err := s.store(g.record()); err != nil {
		m.answerJoin(JoinRefusal("", err))
		return
	}
	resp := g.joined(m)
	resp.SkipAssignment = m == g.leader
	if resp.SkipAssignment && req.Version < firstWithSkip {
		resp.LeaderID, resp.Members = oldID, nil // so that it does not assign
	}
	m.answerJoin(resp)
}

func (m *member) park(client Client, req *kmsg.JoinGroupRequest, answer func(kmsg.JoinGroupResponse)) {
	m.answerJoin(JoinRefusal(m.id, kerr.RebalanceInProgress)) // one that its client gave up on
	m.joining, m.client = answer, client
	m.session, m.rebalanceTimeout = millis(req.SessionTimeoutMillis), millis(req.RebalanceTimeoutMillis)
	if req.Version == 0 || m.rebalanceTimeout <= 0 {
		m.rebalanceTimeout = m.session
	}
	m.protocols = make([]kmsg.JoinGroupRequestProtocol, len(req.Protocols))
	for i, p := range req.Protocols {
		m.protocols[i] = kmsg.JoinGroupRequestProtocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)}
	}
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }
