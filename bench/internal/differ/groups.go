package differ

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var groupMoves = []move{
	{kmsg.FindCoordinator, 2, reads, (*sequence).findCoordinator},
	{kmsg.JoinGroup, 5, writes, func(s *sequence) { s.join(pick(s, s.classic...)) }},
	{kmsg.SyncGroup, 2, writes, func(s *sequence) { s.sync(s.formed()) }},
	{kmsg.Heartbeat, 3, reads, (*sequence).heartbeat},
	{kmsg.LeaveGroup, 2, writes, (*sequence).leave},
	{kmsg.DescribeGroups, 3, reads, (*sequence).describeGroups},
	{kmsg.ListGroups, 2, reads, (*sequence).listGroups},
	{kmsg.DeleteGroups, 1, writes, (*sequence).deleteGroups},
	{kmsg.ConsumerGroupHeartbeat, 10, writes, (*sequence).consumerHeartbeat},
	{kmsg.ConsumerGroupDescribe, 2, reads, (*sequence).describeConsumers},
}

// classicGroup has at most two members, so that one held JoinGroup is all that a rebalance needs.
type classicGroup struct {
	name, leader, protocol string
	generation             int32
	members                []*kmsg.JoinGroupRequest // as each last joined
	synced                 bool
}

// identity is who a request to a group says that it is from.
type identity struct {
	group, id  string
	instance   *string
	generation int32
}

func (s *sequence) blur(who identity) identity {
	who.id = mostly(s, who.id, who.id, "", "stranger")
	who.instance = mostly(s, who.instance, who.instance, nil, new("stranger"))
	who.generation = mostly(s, who.generation, who.generation-1, who.generation+1, -1)
	return who
}

func (s *sequence) member(g *classicGroup) identity {
	if len(g.members) == 0 {
		return s.blur(identity{group: g.name, generation: -1})
	}
	m := pick(s, g.members...)
	return s.blur(identity{g.name, m.MemberID, m.InstanceID, g.generation})
}

// formed returns a group that mostly has a member.
func (s *sequence) formed() *classicGroup {
	g := pick(s, s.classic...)
	if len(g.members) == 0 && !s.odd() {
		s.join(g)
	}
	return g
}

func (s *sequence) newJoin(g *classicGroup) *kmsg.JoinGroupRequest {
	req := &kmsg.JoinGroupRequest{
		Version: s.version(kmsg.JoinGroup), Group: mostly(s, g.name, g.name, ""), MemberID: mostly(s, "", "", "stranger"),
		SessionTimeoutMillis: mostly[int32](s, patient, 0, -1, math.MaxInt32), RebalanceTimeoutMillis: patient,
		ProtocolType: mostly(s, "consumer", "connect", ""), Reason: mostly(s, nil, new(""), new("why")),
	}
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: []string{s.topic().name}}).AppendTo(nil)
	for _, name := range mostly(s, []string{"range"}, nil, []string{"other"}, []string{"range", "other"}) {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: mostly(s, subscription, []byte{})})
	}
	if req.Version >= 5 && s.chance(40) {
		req.InstanceID = new(pick(s, "i", "I"))
	}
	return req
}

func (s *sequence) join(g *classicGroup) {
	req := s.newJoin(g)
	if len(g.members) == 2 || len(g.members) == 1 && s.chance(40) {
		old := pick(s, g.members...)
		req.MemberID, req.InstanceID = old.MemberID, old.InstanceID
		if old.InstanceID != nil {
			req.Version, req.MemberID = old.Version, pick(s, old.MemberID, "") // without its id, it has restarted
		}
		if s.chance(50) {
			req.Protocols = old.Protocols
		}
	}
	if resp := s.rebalance(g, req); resp.ErrorCode == kerr.MemberIDRequired.Code {
		req.MemberID = resp.MemberID // at once, for the group would wait for it
		s.rebalance(g, req)
	}
	if len(g.members) == 0 {
		s.dropPhantom(g.name)
	}
	if len(g.members) > 0 && s.offers(kmsg.SyncGroup) && s.chance(70) {
		s.sync(g)
	}
}

// rebalance sends a JoinGroup. If that is held for the group's other member, the other joins too.
func (s *sequence) rebalance(g *classicGroup, req *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	others := slices.DeleteFunc(slices.Clone(g.members), func(m *kmsg.JoinGroupRequest) bool {
		return m.MemberID == req.MemberID || m.InstanceID != nil && req.InstanceID != nil && *m.InstanceID == *req.InstanceID
	})
	aside := pair[*link]{{server: s.servers[0]}, {server: s.servers[1]}}
	first := s.start(aside, req)
	defer func() {
		go func() { // the sequence may be ending with the request still held
			for side, l := range aside {
				<-first.done[side]
				l.close()
			}
		}()
	}()
	var second *flight
	if len(others) > 0 && s.isHeld(g, first) {
		second = s.start(s.links, others[0])
		second.wait(s)
	}
	resp, ok := s.judge(req, first.wait(s)).(*kmsg.JoinGroupResponse)
	if !ok {
		s.report.count(req, nil)
		return new(kmsg.JoinGroupResponse)
	}
	s.report.count(req, resp)
	if second != nil {
		s.report.count(others[0], s.judge(others[0], second.replies))
	}
	if resp.ErrorCode == 0 {
		joined := *req
		joined.MemberID = resp.MemberID
		g.members, g.synced = slices.Concat(others, []*kmsg.JoinGroupRequest{&joined}), g.synced && resp.Generation == g.generation
		g.generation, g.leader, g.protocol = resp.Generation, resp.LeaderID, *resp.Protocol
	}
	return resp
}

// isHeld waits until each server has answered a JoinGroup, or is seen to wait for the second of two members.
func (s *sequence) isHeld(g *classicGroup, f *flight) bool {
	var held pair[bool]
	s.onBoth(func(side int, l *link) error {
		return l.until(s.ctx, "a JoinGroup to be answered or held", func() (bool, error) {
			select {
			case <-f.done[side]:
				return true, nil
			default:
			}
			resp, err := query(s.ctx, l, &kmsg.DescribeGroupsRequest{Groups: []string{g.name}})
			held[side] = err == nil && mentions(resp, "PreparingRebalance") && len(resp.Groups[0].Members) == 2
			return held[side], err
		})
	})
	return held[0] || held[1]
}

func (s *sequence) sync(g *classicGroup) {
	who := s.member(g)
	if !g.synced && len(g.members) == 2 { // a follower would be held until the leader had come
		who = s.blur(identity{group: g.name, id: g.leader, generation: g.generation})
	}
	req := &kmsg.SyncGroupRequest{
		Version: s.version(kmsg.SyncGroup), Group: g.name, Generation: who.generation, MemberID: who.id, InstanceID: who.instance,
		Protocol: mostly(s, &g.protocol, nil, new("wrong")),
	}
	for _, m := range g.members {
		req.ProtocolType = mostly(s, &m.ProtocolType, nil, new("wrong"))
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{
			MemberID: mostly(s, m.MemberID, "stranger"), MemberAssignment: mostly(s, []byte{byte(s.IntN(256))}, []byte{}),
		})
	}
	if _, ok := send(s, req); ok {
		g.synced = true
	}
}

func (s *sequence) heartbeat() {
	who := s.member(s.formed())
	send(s, &kmsg.HeartbeatRequest{
		Version: s.version(kmsg.Heartbeat), Group: mostly(s, who.group, "", s.group()),
		Generation: who.generation, MemberID: who.id, InstanceID: who.instance,
	})
}

func (s *sequence) leave() {
	g := s.formed()
	req := &kmsg.LeaveGroupRequest{Version: s.version(kmsg.LeaveGroup), Group: mostly(s, g.name, g.name, ""), MemberID: s.member(g).id}
	req.Members = some(s, func() kmsg.LeaveGroupRequestMember {
		who := s.member(g)
		return kmsg.LeaveGroupRequestMember{MemberID: who.id, InstanceID: who.instance, Reason: mostly(s, nil, new("why"))}
	})
	send(s, req)
	left, err := query(s.ctx, s.links[0], &kmsg.DescribeGroupsRequest{Groups: []string{g.name}})
	s.must(err)
	g.members = slices.DeleteFunc(g.members, func(m *kmsg.JoinGroupRequest) bool { return !mentions(left, m.MemberID) })
}
