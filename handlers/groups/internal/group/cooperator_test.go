package group

import (
	"maps"
	"slices"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups/internal/assign"
)

// A cooperator speaks the classic protocol with a cooperative assignor. It cannot tell which protocol
// its group is under.
type cooperator struct {
	*world
	id             string
	instanceID     *string
	generation     int32
	topics         []string
	owns, assigned partitions

	mustJoin, parked bool
	joined           *kmsg.JoinGroupResponse // until it has synced
}

// act sends the request that is due, if none is parked.
func (c *cooperator) act(loseReply bool) {
	// answered reports whether the request succeeded, for all that the client can tell.
	answered := func(code int16) bool {
		c.parked = false
		switch {
		case loseReply:
		case code == 0:
			return true
		case code == kerr.UnknownMemberID.Code || code == kerr.IllegalGeneration.Code:
			c.owns, c.assigned = partitions{}, partitions{}
			if code == kerr.UnknownMemberID.Code {
				c.id = ""
			}
		}
		c.mustJoin = true
		return false
	}
	switch {
	case c.parked:
	case c.joined != nil:
		c.sync(answered)
	case c.mustJoin:
		c.join(answered)
	default:
		answered(code(c.Heartbeat(c.now, &kmsg.HeartbeatRequest{
			Group: "g", MemberID: c.id, InstanceID: c.instanceID, Generation: c.generation,
		})))
	}
}

func (c *cooperator) join(answered func(int16) bool) {
	c.owns = maps.Clone(c.assigned)
	subscription := kmsg.ConsumerMemberMetadata{Version: 3, Topics: c.topics, Generation: c.generation}
	for _, p := range slices.SortedFunc(maps.Keys(c.owns), assign.Compare) {
		if name, known := c.NameOf(p.Topic); known {
			subscription.OwnedPartitions = append(subscription.OwnedPartitions,
				kmsg.ConsumerMemberMetadataOwnedPartition{Topic: name, Partitions: []int32{p.Index}})
		}
	}
	c.parked, c.mustJoin = true, false
	c.Join(c.now, Client{ID: "client"}, &kmsg.JoinGroupRequest{
		Version: 9, Group: "g", MemberID: c.id, InstanceID: c.instanceID, ProtocolType: "consumer",
		SessionTimeoutMillis:   int32(session.Milliseconds()),
		RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
		Protocols:              []kmsg.JoinGroupRequestProtocol{{Name: "cooperative", Metadata: subscription.AppendTo(nil)}},
	}, func(resp kmsg.JoinGroupResponse) {
		if answered(resp.ErrorCode) {
			c.id, c.generation, c.joined = resp.MemberID, resp.Generation, &resp
		} else if resp.ErrorCode == kerr.MemberIDRequired.Code {
			c.id = resp.MemberID
		}
	})
}

func (c *cooperator) sync(answered func(int16) bool) {
	req := &kmsg.SyncGroupRequest{
		Group: "g", MemberID: c.id, InstanceID: c.instanceID, Generation: c.generation,
		GroupAssignment: c.lead(c.joined.Members),
	}
	c.parked, c.joined = true, nil
	c.Sync(c.now, req, func(resp kmsg.SyncGroupResponse) {
		if !answered(resp.ErrorCode) {
			return
		}
		var assignment kmsg.ConsumerMemberAssignment
		require.NoError(c.t, assignment.ReadFrom(resp.MemberAssignment))
		c.assigned = partitions{}
		for _, t := range assignment.Topics {
			if id, count := c.Named(t.Topic); count > 0 {
				for _, index := range t.Partitions {
					c.assigned[assign.Partition{Topic: id, Index: index}] = true
				}
			}
		}
		maps.Copy(c.owns, c.assigned)
		c.mustJoin = c.mustJoin || len(c.owns) > len(c.assigned)
	})
}

// lead deals partitions out in turn, but holds back those that another member has yet to give up.
func (c *cooperator) lead(members []kmsg.JoinGroupResponseMember) (all []kmsg.SyncGroupRequestGroupAssignment) {
	subscribers, claimants := map[string][]int{}, map[topicPartition][]int{}
	for i, m := range members {
		var subscription kmsg.ConsumerMemberMetadata
		require.NoError(c.t, subscription.ReadFrom(m.ProtocolMetadata))
		for _, topic := range subscription.Topics {
			subscribers[topic] = append(subscribers[topic], i)
		}
		for _, t := range subscription.OwnedPartitions {
			at := topicPartition{t.Topic, t.Partitions[0]}
			claimants[at] = append(claimants[at], i)
		}
	}
	shares := make([]kmsg.ConsumerMemberAssignment, len(members))
	for _, topic := range slices.Sorted(maps.Keys(subscribers)) {
		_, count := c.Named(topic)
		for index := range int32(count) {
			to := subscribers[topic][int(index)%len(subscribers[topic])]
			if !slices.ContainsFunc(claimants[topicPartition{topic, index}], func(i int) bool { return i != to }) {
				shares[to].Topics = append(shares[to].Topics,
					kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: []int32{index}})
			}
		}
	}
	for i, m := range members {
		all = append(all,
			kmsg.SyncGroupRequestGroupAssignment{MemberID: m.MemberID, MemberAssignment: shares[i].AppendTo(nil)})
	}
	return all
}
