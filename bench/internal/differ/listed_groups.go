package differ

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var phantomGroup = listing{
	"JoinGroup, OffsetCommit, TxnOffsetCommit", "ErrorCode", "a new group's first request stores nothing",
	"The code is the same, but Kafka keeps an empty group.", never,
}

var listedForGroups = []listing{
	phantomGroup,
	{
		"TxnOffsetCommit", "ErrorCode", "the generation is below -1", "Sluice takes it for none.",
		all(askedFor("Generation", -2), kafka(kerr.UnknownMemberID), sluice(nil)),
	},
	{
		"ConsumerGroupHeartbeat", "MemberEpoch", "a member joins with no topics", "Sluice raises the group's epoch, and Kafka may not.",
		func(m mismatch) bool {
			return sentEpoch(m) == 0 && len(m.req.(*kmsg.ConsumerGroupHeartbeatRequest).SubscribedTopicNames) == 0
		},
	},
	{
		"ConsumerGroupHeartbeat", "MemberEpoch", "both the members and their topics have changed since the last heartbeat",
		"Kafka raises the epoch for each, and Sluice once.",
		func(m mismatch) bool {
			return sentEpoch(m) > 0 && isBehindInServer(m) && m.values[0].Int() == m.values[1].Int()+1
		},
	},
	{
		"ConsumerGroupHeartbeat", "ErrorCode", "a member goes back to its previous epoch", "Sluice takes it for a lost reply for longer.",
		all(kafka(kerr.FencedMemberEpoch), sluice(nil), isBehindInServer),
	},
	{
		"ConsumerGroupDescribe", "AssignmentEpoch", "the group is empty", "Sluice makes no assignment for it.",
		beside("State", `"Empty"`),
	},
	{
		"LeaveGroup", "Members.ErrorCode", "a member is named twice", "Kafka no longer knows it the second time.",
		all(repeats, kafka(kerr.UnknownMemberID), sluice(nil)),
	},
	{
		"FindCoordinator", "ErrorCode", "the key's type is unknown", "Sluice says UNSUPPORTED_VERSION, as for share groups.",
		all(askedFor("CoordinatorType", -1, 3), sluice(kerr.UnsupportedVersion)),
	},
	{
		"OffsetDelete", "ErrorCode", "a member has dropped the topic since the last rebalance", "Kafka still refuses.",
		all(kafka(kerr.GroupSubscribedToTopic), sluice(nil)),
	},
	{
		"ConsumerGroupHeartbeat", "Assignment", "the member's epoch is behind", "Sluice repeats the assignment, in case it was lost.",
		all(shown("null", ""), isBehind),
	},
	{
		"ConsumerGroupHeartbeat", "ErrorCode", "a static member joins again with the same member id", "Sluice lets it, since it is the same process.",
		all(kafka(kerr.UnreleasedInstanceID), sluice(nil), askedFor("MemberEpoch", 0)),
	},
	{
		"DescribeGroups", "MemberAssignment", "the members have joined again", "Kafka shows the last assignment until the next.",
		shown("", `""`),
	},
}

func isBehind(m mismatch) bool { return sentEpoch(m) < m.kafkas("MemberEpoch") }

func isBehindInServer(m mismatch) bool {
	return sentEpoch(m) < m.holders[1].FieldByName("MemberEpoch").Int()
}

func sentEpoch(m mismatch) int64 {
	return int64(m.req.(*kmsg.ConsumerGroupHeartbeatRequest).MemberEpoch)
}
