package consumer

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups/internal/assign"
)

// While a group moves between the protocols, its classic members are served one at a time. Each is
// a follower whose generation is its own epoch. Its join says what it owns, its sync tells it its
// assignment, and its heartbeat has it join again whenever it has a step to take.

const (
	// ProtocolType is that of the classic members whose subscriptions and assignments can be understood.
	ProtocolType = "consumer"

	newestAssignmentVersion = 3
)

// Join handles a classic member's JoinGroup. Id is the request's, or a new one if that is empty.
func (g *Group) Join(now time.Time, client Client, id string, req *kmsg.JoinGroupRequest,
) (generation int32, _ *kerr.Error) {
	p, subscription, understood := profileOf(client, req)
	if !understood || req.ProtocolType != ProtocolType || g.commonProtocol(req.Protocols) == "" {
		return 0, kerr.InconsistentGroupProtocol
	}
	old := g.static[p.instanceID]
	if req.MemberID != "" && (p.instanceID != "" || g.members[id] != nil) {
		found, err := g.findClassic(id, req.InstanceID)
		if err != nil {
			return 0, err
		}
		old, p.instanceID = found, found.instanceID
	}
	m, refusal := g.enrol(now, old, id, p, nil)
	if refusal != nil {
		return 0, refusal.Err
	}
	timing := g.host.Timing(g.id)
	g.heard(now, m, timing)
	if refusal := g.step(now, m, g.claimed(subscription), timing); refusal != nil {
		return 0, refusal.Err
	}
	g.await(now, m) // for its sync
	return m.epoch, nil
}

func profileOf(client Client, req *kmsg.JoinGroupRequest) (p profile, s kmsg.ConsumerMemberMetadata, understood bool) {
	classic := &classicProfile{session: millis(req.SessionTimeoutMillis)}
	for _, offer := range req.Protocols {
		if !slices.ContainsFunc(classic.protocols, named(offer.Name)) {
			classic.protocols = append(classic.protocols,
				kmsg.JoinGroupRequestProtocol{Name: offer.Name, Metadata: bytes.Clone(offer.Metadata)})
		}
	}
	err := s.ReadFrom(classic.protocols[0].Metadata)
	p = profile{
		instanceID: text(req.InstanceID), rack: text(s.Rack), client: client, topics: sortedSet(s.Topics),
		rebalanceTimeout: millis(req.RebalanceTimeoutMillis), classic: classic,
	}
	if req.Version == 0 || p.rebalanceTimeout <= 0 {
		p.rebalanceTimeout = classic.session
	}
	return p, s, err == nil && s.Version >= 0
}

func named(name string) func(kmsg.JoinGroupRequestProtocol) bool {
	return func(p kmsg.JoinGroupRequestProtocol) bool { return p.Name == name }
}

// commonProtocol returns the first of the protocols that every classic member offers, or "". The
// group will need one if it goes back to the classic protocol.
func (g *Group) commonProtocol(protocols []kmsg.JoinGroupRequestProtocol) string {
	for _, p := range protocols {
		if g.protocols[p.Name] == g.classicMembers {
			return p.Name
		}
	}
	return ""
}

// claimed is what a subscription says that its member owns. An eager member gives up all before it joins.
func (g *Group) claimed(subscription kmsg.ConsumerMemberMetadata) owned {
	claims := owned{}
	for _, t := range subscription.OwnedPartitions {
		g.claim(claims, t.Topic, t.Partitions)
	}
	return claims
}

func (g *Group) claim(claims owned, topic string, indexes []int32) {
	id, partitions := g.host.Topics.Named(topic)
	for _, index := range indexes {
		if index >= 0 && int(index) < partitions {
			claims[assign.Partition{Topic: id, Index: index}] = true
		}
	}
}

func (g *Group) findClassic(id string, instanceID *string) (*member, *kerr.Error) {
	m, refusal := g.find(id, text(instanceID))
	switch {
	case refusal != nil:
		return nil, refusal.Err
	case m.classic == nil:
		return nil, kerr.UnknownMemberID
	}
	return m, nil
}

func (g *Group) findCurrent(id string, instanceID *string, generation int32) (*member, *kerr.Error) {
	m, err := g.findClassic(id, instanceID)
	if err == nil && generation != m.epoch {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}

// Sync handles a classic member's SyncGroup.
func (g *Group) Sync(now time.Time, req *kmsg.SyncGroupRequest) kmsg.SyncGroupResponse {
	m, err := g.findCurrent(req.MemberID, req.InstanceID, req.Generation)
	switch {
	case err != nil:
	case req.ProtocolType != nil && *req.ProtocolType != ProtocolType,
		req.Protocol != nil && *req.Protocol != m.classic.protocols[0].Name:
		err = kerr.InconsistentGroupProtocol
	case m.epoch != g.targetEpoch && m.state != unrevoked:
		err = kerr.RebalanceInProgress
	}
	if err != nil {
		return kmsg.SyncGroupResponse{ErrorCode: err.Code}
	}
	g.heard(now, m, Timing{})
	m.owesBy = time.Time{}
	return kmsg.SyncGroupResponse{
		ProtocolType: new(ProtocolType), Protocol: new(m.classic.protocols[0].Name),
		MemberAssignment: g.classicAssignment(m, m.assigned),
	}
}

// classicAssignment is in the version of the member's subscription.
func (g *Group) classicAssignment(m *member, partitions held) []byte {
	var subscription kmsg.ConsumerMemberMetadata
	_ = subscription.ReadFrom(m.classic.protocols[0].Metadata) // it was read when the member joined
	assignment := kmsg.ConsumerMemberAssignment{Version: min(subscription.Version, newestAssignmentVersion)}
	for _, t := range g.withNames(partitions.sorted()) {
		assignment.Topics = append(assignment.Topics,
			kmsg.ConsumerMemberAssignmentTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	return assignment.AppendTo(nil)
}

// ClassicHeartbeat keeps a classic member alive, and has it join again if it has a step to take.
func (g *Group) ClassicHeartbeat(now time.Time, req *kmsg.HeartbeatRequest) *kerr.Error {
	m, err := g.findCurrent(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	timing := g.host.Timing(g.id)
	g.heard(now, m, timing)
	_ = g.retarget(now, timing) // a failure leaves the member as it is, and the next heartbeat tries again
	if m.epoch == g.targetEpoch && m.state != unrevoked && (m.state == stable || g.keepsWaiting(m)) {
		return nil
	}
	if m.owesBy.IsZero() {
		g.await(now, m)
	}
	return kerr.RebalanceInProgress
}

// keepsWaiting reports whether another member still has a partition of m's target.
func (g *Group) keepsWaiting(m *member) bool {
	return slices.ContainsFunc(m.target, func(p assign.Partition) bool { return cmp.Or(g.owners[p], m) != m })
}

// Leave handles LeaveGroup, by which an administrator can remove members of either protocol.
func (g *Group) Leave(now time.Time, leavers []kmsg.LeaveGroupRequestMember) []kmsg.LeaveGroupResponseMember {
	answers := make([]kmsg.LeaveGroupResponseMember, len(leavers))
	var found []*member
	seen := map[*member]bool{}
	for i, l := range leavers {
		answers[i] = kmsg.LeaveGroupResponseMember{MemberID: l.MemberID, InstanceID: l.InstanceID}
		if m := g.static[text(l.InstanceID)]; m != nil && l.MemberID == "" {
			l.MemberID = m.id
		}
		if m, refusal := g.find(l.MemberID, text(l.InstanceID)); refusal != nil {
			answers[i].ErrorCode = refusal.Err.Code
		} else if !seen[m] {
			seen[m], found = true, append(found, m)
		}
	}
	if refusal := g.remove(now, found); refusal != nil {
		for i := range answers {
			answers[i].ErrorCode = cmp.Or(answers[i].ErrorCode, refusal.Err.Code)
		}
	}
	return answers
}
