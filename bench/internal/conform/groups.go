package conform

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var groupUses = map[kmsg.Key]func(*trial){
	kmsg.FindCoordinator: func(t *trial) {
		found := t.findCoordinator(t.newGroup().name)
		equal(t, "the coordinator's address", address(found.Host, found.Port), brokerAddress(t.latestMetadata(), found.NodeID))
	},
	kmsg.JoinGroup: func(t *trial) { // which gets MEMBER_ID_REQUIRED from v4, and not before
		m := t.newGroup().newMember("topic")
		resp := m.join()
		equal(t, "the generation", resp.Generation, 1)
		equal(t, "the leader", resp.LeaderID, resp.MemberID)
		equal(t, "the protocol", text(resp.Protocol), assignor)
		equal(t, "the member's metadata", one(t, "members", resp.Members).ProtocolMetadata, m.req.Protocols[0].Metadata)
		t.check(resp.Version < 7 || text(resp.ProtocolType) == protocolType, "the protocol type is missing")
	},
	kmsg.SyncGroup: func(t *trial) { t.loneMember().sync() },
	kmsg.Heartbeat: func(t *trial) { t.code("Heartbeat", t.loneMember().heartbeat(), nil) },
	kmsg.LeaveGroup: func(t *trial) {
		m := t.loneMember()
		t.code("LeaveGroup", m.leave(m.req.MemberID, nil), nil)
		t.code("a Heartbeat after it", m.heartbeat(), kerr.UnknownMemberID)
		t.code("a second LeaveGroup", m.leave(m.req.MemberID, nil), kerr.UnknownMemberID)
	},
	kmsg.DescribeGroups: func(t *trial) {
		m := t.loneMember("topic")
		described := m.describe()
		t.code("DescribeGroups", described.ErrorCode, nil)
		equal(t, "the state and protocol", []string{described.State, described.ProtocolType, described.Protocol}, []string{"Stable", protocolType, assignor})
		listed := one(t, "members", described.Members)
		equal(t, "the member's ids", []string{listed.MemberID, listed.ClientID}, []string{m.req.MemberID, "bench"})
		equal(t, "its metadata", listed.ProtocolMetadata, m.req.Protocols[0].Metadata)
		equal(t, "its assignment", listed.MemberAssignment, m.assignment())
	},
	kmsg.ListGroups: func(t *trial) {
		m := t.loneMember()
		listed := one(t, "groups of that name", m.list())
		equal(t, "the protocol type", listed.ProtocolType, protocolType)
		if t.version(kmsg.ListGroups) >= 4 {
			equal(t, "the state", listed.GroupState, "Stable")
			equal(t, "matches among the empty groups", len(m.list("Empty")), 0)
		}
	},
	kmsg.DeleteGroups: func(t *trial) {
		g, tp := t.newGroup(), t.newTopic()
		t.code("OffsetCommit", g.commit(tp, 1), nil)
		t.code("DeleteGroups", g.delete(), nil)
		g.expectCommitted(tp, -1)
		t.code("a second DeleteGroups", g.delete(), kerr.GroupIDNotFound)
	},
	kmsg.OffsetCommit: useCommits,
	kmsg.OffsetFetch:  useCommits,
	kmsg.OffsetDelete: useOffsetDelete,
}

// list returns what ListGroups says of this group.
func (g *group) list(states ...string) []kmsg.ListGroupsResponseGroup {
	var resp *kmsg.ListGroupsResponse
	g.t.eventually("the list of groups", func() bool {
		resp = call(g.conn(), &kmsg.ListGroupsRequest{StatesFilter: states})
		return !notReady(resp.ErrorCode)
	})
	g.t.code("ListGroups", resp.ErrorCode, nil)
	return slices.DeleteFunc(resp.Groups, func(listed kmsg.ListGroupsResponseGroup) bool { return listed.Group != g.name })
}

// joinRefusal edits the join of a newcomer to a stable group, which must stay stable.
func joinRefusal(name, what string, want *kerr.Error, edit func(*kmsg.JoinGroupRequest)) Case {
	return rule("JoinGroup/"+name, what+" gets "+want.Message+", and causes no rebalance", func(t *trial) {
		first := t.loneMember()
		newcomer := first.newMember()
		edit(newcomer.req)
		t.code("JoinGroup", call(newcomer.own, newcomer.req).ErrorCode, want)
		t.code("the other member's Heartbeat", first.heartbeat(), nil)
	})
}

var groupRules = []Case{
	joinRefusal("no-group", "an empty group id", kerr.InvalidGroupID, func(req *kmsg.JoinGroupRequest) { req.Group = "" }),
	joinRefusal("unknown-member", "an unknown member id", kerr.UnknownMemberID, func(req *kmsg.JoinGroupRequest) { req.MemberID = "nobody" }),
	joinRefusal("bad-session", "a session timeout of 24 days", kerr.InvalidSessionTimeout, func(req *kmsg.JoinGroupRequest) { req.SessionTimeoutMillis = 1<<31 - 2 }),
	joinRefusal("other-type", "another protocol type", kerr.InconsistentGroupProtocol, func(req *kmsg.JoinGroupRequest) { req.ProtocolType = "connect" }),
	joinRefusal("other-protocol", "having no protocol in common", kerr.InconsistentGroupProtocol, func(req *kmsg.JoinGroupRequest) { req.Protocols[0].Name = "other" }),
	rule("JoinGroup/rebalance", "a newcomer with the same client id is a second member; the generation rises, and only the leader gets the list", func(t *trial) {
		leader := t.loneMember()
		toLeader, toNewcomer := leader.admit(leader.newMember())
		t.check(toLeader.MemberID != toNewcomer.MemberID, "the two have the same member id")
		equal(t, "the generations", [2]int32{toLeader.Generation, toNewcomer.Generation}, [2]int32{2, 2})
		equal(t, "the leaders", []string{toLeader.LeaderID, toNewcomer.LeaderID}, []string{toLeader.MemberID, toLeader.MemberID})
		equal(t, "the lengths of the lists", [2]int{len(toLeader.Members), len(toNewcomer.Members)}, [2]int{2, 0})
	}),
	rule("JoinGroup/held", "a join is held until every member has joined", func(t *trial) {
		leader := t.loneMember()
		newcomer := leader.newMember()
		wait := newcomer.startJoin()
		leader.awaitRebalance()
		newcomer.own.expectSilence("the newcomer's join")
		equal(t, "the state", leader.describe().State, "PreparingRebalance")
		leader.join()
		wait()
	}),
	rule("JoinGroup/common-protocol", "the group takes a protocol that every member supports", func(t *trial) {
		leader := t.newGroup().newMember()
		shared := kmsg.JoinGroupRequestProtocol{Name: "shared", Metadata: leader.req.Protocols[0].Metadata}
		leader.req.Protocols = append(leader.req.Protocols, shared)
		newcomer := leader.settle().newMember()
		newcomer.req.Protocols[0] = shared
		toLeader, _ := leader.admit(newcomer)
		equal(t, "the protocol", text(toLeader.Protocol), shared.Name)
	}),
	rule("JoinGroup/unchanged-follower", "a follower that joins again unchanged gets the current generation, and causes no rebalance", func(t *trial) {
		leader, follower := t.stablePair()
		equal(t, "the generation", follower.join().Generation, leader.generation)
		t.code("the leader's Heartbeat", leader.heartbeat(), nil)
	}),
	rule("JoinGroup/straggler", "a member that does not join within the rebalance timeout is dropped", func(t *trial) {
		t.need(kmsg.JoinGroup, 1)
		first := t.newGroup().newMember()
		newcomer := first.newMember()
		first.req.RebalanceTimeoutMillis, newcomer.req.RebalanceTimeoutMillis = 1500, 1500
		first.settle()
		one(t, "members", newcomer.join().Members)
		t.code("its Heartbeat", first.heartbeat(), kerr.UnknownMemberID)
	}),
	rule("JoinGroup/static-restart", "a static member that restarts keeps its generation and assignment, and its old id is fenced", func(t *trial) {
		old := t.newGroup().staticMember().settle()
		restarted := old.staticMember()
		resp := restarted.join()
		equal(t, "the generation", resp.Generation, old.generation)
		t.check(resp.SkipAssignment || resp.LeaderID != resp.MemberID, "it is told to assign partitions again")
		old.expectAssignment(call(restarted.own, restarted.syncRequest()))
		t.code("the old id's Heartbeat", old.heartbeat(), kerr.FencedInstanceID)
	}),
	rule("SyncGroup/held", "a follower's sync is held until the leader's assignment arrives", func(t *trial) {
		leader, follower := t.joinedPair()
		wait := start(follower.own, follower.syncRequest())
		follower.own.expectSilence("the follower's sync")
		leader.sync(leader, follower)
		follower.expectAssignment(wait())
	}),
	rule("SyncGroup/left-out", "a member that the leader leaves out gets an empty assignment", func(t *trial) {
		leader, follower := t.joinedPair()
		leader.sync(leader)
		resp := call(follower.own, follower.syncRequest())
		t.code("SyncGroup", resp.ErrorCode, nil)
		equal(t, "the assignment's length", len(resp.MemberAssignment), 0)
	}),
	rule("SyncGroup/overtaken", "a sync that is held gets REBALANCE_IN_PROGRESS when the leader leaves", func(t *trial) {
		leader, follower := t.joinedPair()
		wait := start(follower.own, follower.syncRequest())
		t.code("LeaveGroup", leader.leave(leader.req.MemberID, nil), nil)
		t.code("SyncGroup", wait().ErrorCode, kerr.RebalanceInProgress)
	}),
	rule("SyncGroup/wrong-generation", "a wrong generation gets ILLEGAL_GENERATION, and an unknown member UNKNOWN_MEMBER_ID", func(t *trial) {
		m := t.loneMember()
		m.expectFencing("SyncGroup", func() int16 { return call(m.own, m.syncRequest()).ErrorCode })
	}),
	rule("SyncGroup/other-protocol", "a protocol that is not the group's gets INCONSISTENT_GROUP_PROTOCOL", func(t *trial) {
		t.need(kmsg.SyncGroup, 5)
		m := t.loneMember()
		req := m.syncRequest()
		req.Protocol = new("other")
		t.code("SyncGroup", call(m.own, req).ErrorCode, kerr.InconsistentGroupProtocol)
	}),
	rule("Heartbeat/wrong-generation", "a wrong generation gets ILLEGAL_GENERATION, and an unknown member UNKNOWN_MEMBER_ID", func(t *trial) {
		m := t.loneMember()
		m.expectFencing("Heartbeat", m.heartbeat)
	}),
	rule("Heartbeat/before-sync", "a heartbeat between the join and the sync succeeds", func(t *trial) {
		m := t.newGroup().newMember()
		m.join()
		t.code("Heartbeat", m.heartbeat(), nil)
	}),
	rule("Heartbeat/no-group", "an empty group id gets INVALID_GROUP_ID, and an unknown group UNKNOWN_MEMBER_ID", func(t *trial) {
		g := t.newGroup()
		t.code("an empty id", call(g.conn(), &kmsg.HeartbeatRequest{MemberID: "nobody"}).ErrorCode, kerr.InvalidGroupID)
		t.code("an unknown group", call(g.conn(), &kmsg.HeartbeatRequest{Group: g.name, MemberID: "nobody"}).ErrorCode, kerr.UnknownMemberID)
	}),
	rule("Heartbeat/expiry", "a member that is silent for its session timeout is dropped", func(t *trial) {
		t.need(kmsg.JoinGroup, 4) // whose first join is answered at once
		m := t.newGroup().newMember()
		m.req.SessionTimeoutMillis = 1500
		if resp := call(m.own, m.req); resp.ErrorCode == kerr.InvalidSessionTimeout.Code {
			m.req.SessionTimeoutMillis = 6000 // Kafka's default for the shortest
		} else {
			m.req.MemberID = resp.MemberID
		}
		m.settle()
		t.eventually("the group to be empty", func() bool { return m.describe().State == "Empty" })
		t.code("its Heartbeat", m.heartbeat(), kerr.UnknownMemberID)
	}),
	rule("LeaveGroup/rebalance", "when the leader leaves, the other member rebalances and leads", func(t *trial) {
		leader, follower := t.stablePair()
		t.code("LeaveGroup", leader.leave(leader.req.MemberID, nil), nil)
		t.code("Heartbeat", follower.heartbeat(), kerr.RebalanceInProgress)
		equal(t, "the leader", follower.join().LeaderID, follower.req.MemberID)
	}),
	rule("LeaveGroup/by-instance", "a static member can be removed by its instance id", func(t *trial) {
		t.need(kmsg.LeaveGroup, 3)
		m := t.newGroup().staticMember().settle()
		t.code("LeaveGroup", m.leave("", m.req.InstanceID), nil)
		equal(t, "the state", m.describe().State, "Empty")
	}),
	rule("DescribeGroups/unknown-group", "an unknown group is Dead, and from v6 gets GROUP_ID_NOT_FOUND", func(t *trial) {
		g := t.newGroup()
		if t.version(kmsg.DescribeGroups) >= 6 {
			t.code("DescribeGroups", g.describe().ErrorCode, kerr.GroupIDNotFound)
			t.use(kmsg.DescribeGroups, 5)
		}
		described := g.describe()
		t.code("DescribeGroups before v6", described.ErrorCode, nil)
		equal(t, "the state", described.State, "Dead")
	}),
	rule("DeleteGroups/not-empty", "a group with members gets NON_EMPTY_GROUP", func(t *trial) {
		t.code("DeleteGroups", t.loneMember().delete(), kerr.NonEmptyGroup)
	}),
}

// expectFencing makes a request from a wrong generation, and then from an unknown member as well.
func (m *member) expectFencing(what string, request func() int16) {
	m.generation += 5
	m.t.code(what+" in a wrong generation", request(), kerr.IllegalGeneration)
	m.req.MemberID = "nobody"
	m.t.code(what+" from an unknown member", request(), kerr.UnknownMemberID)
}
