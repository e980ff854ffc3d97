package conform

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	protocolType  = "consumer"
	assignor      = "range"
	sessionMillis = 45_000 // the Java client's default
)

// group is one that a case has named. It is emptied and deleted at the end.
type group struct {
	t           *trial
	name        string
	coordinator string // its address
}

func (t *trial) findCoordinator(name string) kmsg.FindCoordinatorResponseCoordinator {
	resp := call(t.bootstrap(), &kmsg.FindCoordinatorRequest{CoordinatorKey: name, CoordinatorKeys: []string{name}})
	if resp.Version >= 4 {
		return one(t, "coordinators", resp.Coordinators)
	}
	return kmsg.FindCoordinatorResponseCoordinator{Key: name, ErrorCode: resp.ErrorCode, NodeID: resp.NodeID, Host: resp.Host, Port: resp.Port}
}

// notReady is how a server answers while it creates or loads its offsets topic.
func notReady(code int16) bool {
	return slices.Contains([]int16{kerr.CoordinatorNotAvailable.Code, kerr.CoordinatorLoadInProgress.Code, kerr.NotCoordinator.Code}, code)
}

func (t *trial) newGroup() *group {
	t.need(kmsg.DeleteGroups, 0)
	t.need(kmsg.DescribeGroups, 0)
	g := &group{t: t, name: t.newName()}
	t.eventually("a coordinator", func() bool {
		found := t.findCoordinator(g.name)
		if notReady(found.ErrorCode) {
			return false
		}
		t.code("FindCoordinator", found.ErrorCode, nil)
		g.coordinator = address(found.Host, found.Port)
		return !notReady(g.describe().ErrorCode)
	})
	t.cleanups = append(t.cleanups, func() {
		t.eventually("the group to be deleted", func() bool {
			for _, m := range g.describe().Members {
				g.leave(m.MemberID, nil)
			}
			code := g.delete()
			return code == 0 || code == kerr.GroupIDNotFound.Code
		})
	})
	return g
}

func (g *group) conn() *conn { return g.t.to(g.coordinator) }

func (g *group) describe() kmsg.DescribeGroupsResponseGroup {
	return one(g.t, "groups", call(g.conn(), &kmsg.DescribeGroupsRequest{Groups: []string{g.name}}).Groups)
}

func (g *group) delete() int16 {
	return one(g.t, "groups", call(g.conn(), &kmsg.DeleteGroupsRequest{Groups: []string{g.name}}).Groups).ErrorCode
}

func (g *group) leave(memberID string, instanceID *string) int16 {
	resp := call(g.conn(), &kmsg.LeaveGroupRequest{
		Group: g.name, MemberID: memberID, Members: []kmsg.LeaveGroupRequestMember{{MemberID: memberID, InstanceID: instanceID}},
	})
	if resp.Version < 3 || resp.ErrorCode != 0 {
		return resp.ErrorCode
	}
	return one(g.t, "members", resp.Members).ErrorCode
}

// member has a connection of its own, as its join and its sync may be held. All share one client id.
type member struct {
	*group
	own        *conn
	req        *kmsg.JoinGroupRequest // which holds its id, once it has one
	generation int32
}

func (g *group) newMember(topics ...string) *member {
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: topics}).AppendTo(nil)
	return &member{group: g, own: g.t.dial(g.coordinator), req: &kmsg.JoinGroupRequest{
		Group: g.name, SessionTimeoutMillis: sessionMillis, RebalanceTimeoutMillis: sessionMillis, ProtocolType: protocolType,
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: assignor, Metadata: subscription}},
	}}
}

// startJoin fetches a member id first, in the versions that need that.
func (m *member) startJoin() (wait func() *kmsg.JoinGroupResponse) {
	if m.req.MemberID == "" && m.req.InstanceID == nil && m.t.version(kmsg.JoinGroup) >= 4 {
		resp := call(m.own, m.req)
		m.t.code("a JoinGroup with no member id", resp.ErrorCode, kerr.MemberIDRequired)
		m.req.MemberID = resp.MemberID
	}
	reply := start(m.own, m.req)
	return func() *kmsg.JoinGroupResponse {
		resp := reply()
		m.t.code("JoinGroup", resp.ErrorCode, nil)
		m.req.MemberID, m.generation = resp.MemberID, resp.Generation
		return resp
	}
}

func (m *member) join() *kmsg.JoinGroupResponse { return m.startJoin()() }

// assignment is different for each member.
func (m *member) assignment() []byte {
	return (&kmsg.ConsumerMemberAssignment{UserData: []byte(m.req.MemberID)}).AppendTo(nil)
}

// syncRequest gives each of the assigned its assignment.
func (m *member) syncRequest(assigned ...*member) *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{
		Group: m.name, Generation: m.generation, MemberID: m.req.MemberID, InstanceID: m.req.InstanceID,
		ProtocolType: new(protocolType), Protocol: new(assignor),
	}
	for _, other := range assigned {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: other.req.MemberID, MemberAssignment: other.assignment()})
	}
	return req
}

func (m *member) expectAssignment(resp *kmsg.SyncGroupResponse) {
	m.t.code("SyncGroup", resp.ErrorCode, nil)
	equal(m.t, "the assignment", resp.MemberAssignment, m.assignment())
}

func (m *member) sync(assigned ...*member) {
	m.expectAssignment(call(m.own, m.syncRequest(assigned...)))
}

// settle makes a stable group of one.
func (m *member) settle() *member {
	m.join()
	m.sync(m)
	return m
}

func (t *trial) loneMember(topics ...string) *member {
	return t.newGroup().newMember(topics...).settle()
}

func (m *member) heartbeat() int16 {
	return call(m.own, &kmsg.HeartbeatRequest{Group: m.name, Generation: m.generation, MemberID: m.req.MemberID, InstanceID: m.req.InstanceID}).ErrorCode
}

func (m *member) awaitRebalance() {
	m.t.eventually("a Heartbeat to get REBALANCE_IN_PROGRESS", func() bool {
		code := m.heartbeat()
		if code != 0 {
			m.t.code("Heartbeat", code, kerr.RebalanceInProgress)
		}
		return code != 0
	})
}

// admit adds a second member to a stable group of one. Both have then joined, and neither has synced.
func (m *member) admit(newcomer *member) (toLeader, toNewcomer *kmsg.JoinGroupResponse) {
	wait := newcomer.startJoin()
	m.awaitRebalance()
	return m.join(), wait()
}

// joinedPair is a leader and a follower that have yet to sync.
func (t *trial) joinedPair() (leader, follower *member) {
	leader = t.loneMember()
	follower = leader.newMember()
	leader.admit(follower)
	return leader, follower
}

func (t *trial) stablePair() (leader, follower *member) {
	leader, follower = t.joinedPair()
	leader.sync(leader, follower)
	follower.sync()
	return leader, follower
}

func (g *group) staticMember() *member {
	g.t.need(kmsg.JoinGroup, 5)
	g.t.need(kmsg.Heartbeat, 3)
	m := g.newMember()
	m.req.InstanceID = new("instance")
	return m
}
