package groups

import (
	"cmp"
	"context"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/groups/internal/group"
)

const (
	// maxParked is only a backstop: a group answers by its members' own rebalance timeout.
	maxParked = 24 * time.Hour

	firstJoinWithNullProtocol = 7
	firstSyncWithProtocol     = 5 // KIP-559
	firstBatchedLeave         = 3
)

func clientOf(call *handlers.Call) group.Client {
	host, _, _ := net.SplitHostPort(call.Conn().RemoteAddr().String())
	return group.Client{ID: call.ClientID(), Host: "/" + host}
}

func (c *Coordinator) join(
	_ context.Context, call *handlers.Call, req *kmsg.JoinGroupRequest, resp *kmsg.JoinGroupResponse,
) error {
	client, memberID, version := clientOf(call), req.MemberID, req.Version
	return park(c, call, req.Group,
		func(groups *group.Shard, now time.Time, answer func(kmsg.JoinGroupResponse)) {
			groups.Join(now, client, req, answer)
		},
		func(err *kerr.Error) kmsg.JoinGroupResponse { return group.JoinRefusal(memberID, err) },
		func(answer kmsg.JoinGroupResponse) {
			answer.Version = version
			if version < firstJoinWithNullProtocol {
				answer.Protocol = cmp.Or(answer.Protocol, new(""))
			}
			*resp = answer
		})
}

func (c *Coordinator) sync(
	_ context.Context, call *handlers.Call, req *kmsg.SyncGroupRequest, resp *kmsg.SyncGroupResponse,
) error {
	if req.Version >= firstSyncWithProtocol && (req.ProtocolType == nil || req.Protocol == nil) {
		resp.ErrorCode = kerr.InconsistentGroupProtocol.Code
		return nil
	}
	return park(c, call, req.Group,
		func(groups *group.Shard, now time.Time, answer func(kmsg.SyncGroupResponse)) {
			groups.Sync(now, req, answer)
		},
		func(err *kerr.Error) kmsg.SyncGroupResponse {
			if err == kerr.CoordinatorLoadInProgress { // which older clients do not expect here
				err = kerr.RebalanceInProgress
			}
			return group.SyncRefusal(err)
		},
		func(answer kmsg.SyncGroupResponse) {
			answer.Version = resp.Version
			*resp = answer
		})
}

// park hands a request to its group and frees the worker until the group has answered.
func park[Answer any](c *Coordinator, call *handlers.Call, id string,
	submit func(*group.Shard, time.Time, func(Answer)), refusal func(*kerr.Error) Answer, fill func(Answer),
) error {
	answered := make(chan Answer, 1)
	result := outcome{Refuse: func(err *kerr.Error) { fill(refusal(err)) }}
	wake := call.Delay(maxParked, func(ctx context.Context, _ handlers.WakeReason) error {
		select {
		case answer := <-answered:
			fill(answer)
			// The group may have stored something since the request arrived.
			result.Barrier, result.Err = result.Shard.Run(func(*group.Shard, time.Time) *kerr.Error { return nil })
		default:
			result.Err = cmp.Or(result.Err, kerr.NotCoordinator) // the server is stopping
		}
		return c.reply(ctx, call, result)
	})
	result.Barrier, result.Err = c.withNamedGroup(id, func(groups *group.Shard, now time.Time) *kerr.Error {
		submit(groups, now, func(answer Answer) {
			answered <- answer
			wake()
		})
		return nil
	})
	call.ReleaseFrame()
	if result.Err != nil {
		wake()
	}
	return nil
}

func (c *Coordinator) heartbeat(
	_ context.Context, _ *handlers.Call, req *kmsg.HeartbeatRequest, resp *kmsg.HeartbeatResponse,
) error {
	_, err := c.withNamedGroup(req.Group, func(groups *group.Shard, now time.Time) *kerr.Error {
		return groups.Heartbeat(now, req)
	})
	if err != nil && err != kerr.CoordinatorLoadInProgress { // the member's session starts once loading ends
		resp.ErrorCode = err.Code
	}
	return nil
}

func (c *Coordinator) leave(
	_ context.Context, _ *handlers.Call, req *kmsg.LeaveGroupRequest, resp *kmsg.LeaveGroupResponse,
) error {
	if err := checkEntries(len(req.Members)); err != nil {
		return err
	}
	leavers := req.Members
	if req.Version < firstBatchedLeave {
		leavers = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	_, err := c.withNamedGroup(req.Group, func(groups *group.Shard, now time.Time) *kerr.Error {
		resp.Members = groups.Leave(now, req.Group, leavers)
		return nil
	})
	if err != nil {
		resp.ErrorCode = err.Code
	} else if req.Version < firstBatchedLeave {
		resp.ErrorCode = resp.Members[0].ErrorCode
	}
	return nil
}
