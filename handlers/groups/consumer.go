package groups

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/groups/internal/consumer"
	"github.com/sluice/sluice/handlers/groups/internal/group"
)

// levelWithConsumerGroups is the first [Options.Level] at which every node can load their records.
const levelWithConsumerGroups = 2

var errLevelTooLow = consumer.Refuse(kerr.UnsupportedVersion,
	"the consumer group protocol waits for every node to be upgraded; until then use the classic protocol")

// groupVersion is the feature by which Kafka says that it has the consumer protocol.
func (c *Coordinator) groupVersion() handlers.Feature {
	return handlers.Feature{Name: "group.version", MaxLevel: 1, Level: func() int16 {
		if c.opts.Level() < levelWithConsumerGroups {
			return 0
		}
		return 1
	}}
}

func (c *Coordinator) consumerHeartbeat(ctx context.Context, call *handlers.Call,
	req *kmsg.ConsumerGroupHeartbeatRequest, resp *kmsg.ConsumerGroupHeartbeatResponse,
) error {
	if err := checkEntries(len(req.SubscribedTopicNames)); err != nil {
		return err
	}
	if c.opts.Level() < levelWithConsumerGroups {
		refuseHeartbeat(resp, errLevelTooLow)
		return nil
	}
	hb, refusal := consumer.NewHeartbeat(c.consumer, clientOf(call), req)
	if refusal != nil {
		refuseHeartbeat(resp, refusal)
		return nil
	}
	return c.submitHeartbeat(ctx, call, hb, resp)
}

// submitHeartbeat goes to the shard a second time if the member's pattern must first be matched.
func (c *Coordinator) submitHeartbeat(
	ctx context.Context, call *handlers.Call, hb *consumer.Heartbeat, resp *kmsg.ConsumerGroupHeartbeatResponse,
) error {
	var pattern string
	stored, err := c.withGroup(hb.Group, func(groups *group.Shard, now time.Time) *kerr.Error {
		if hb.Match == nil {
			pattern = groups.PatternDue(now, hb)
		}
		if pattern != "" {
			return nil
		}
		if refusal := groups.ConsumerHeartbeat(now, hb, resp); refusal != nil {
			refuseHeartbeat(resp, refusal) // it too waits for the journal: a failover could undo a fencing
		}
		return nil
	})
	if pattern == "" {
		return c.reply(ctx, call, outcome{Barrier: stored, Err: err, Refuse: func(err *kerr.Error) {
			refuseHeartbeat(resp, &consumer.Refusal{Err: err})
		}})
	}
	rights := acl.RightsOf(call)
	return handlers.Go(ctx, call,
		func(ctx context.Context) (*consumer.Match, error) { return c.match(ctx, pattern, rights), nil },
		func(ctx context.Context, match *consumer.Match, _ error) error {
			hb.Match = match
			return c.submitHeartbeat(ctx, call, hb, resp)
		})
}

func refuseHeartbeat(resp *kmsg.ConsumerGroupHeartbeatResponse, refusal *consumer.Refusal) {
	*resp = kmsg.ConsumerGroupHeartbeatResponse{Version: resp.Version, ErrorCode: refusal.Err.Code}
	if refusal.Reason != "" {
		resp.ErrorMessage = &refusal.Reason
	}
}

func (c *Coordinator) describeConsumerGroups(_ context.Context, call *handlers.Call,
	req *kmsg.ConsumerGroupDescribeRequest, resp *kmsg.ConsumerGroupDescribeResponse,
) error {
	if err := checkEntries(len(req.Groups)); err != nil {
		return err
	}
	for _, id := range distinctIDs(req.Groups) {
		answer := kmsg.NewConsumerGroupDescribeResponseGroup()
		answer.Group = id
		_, err := c.withNamedGroup(id, func(groups *group.Shard, _ time.Time) *kerr.Error {
			if refusal := groups.DescribeConsumerGroup(&answer); refusal != nil {
				answer.ErrorMessage = &refusal.Reason
				return refusal.Err
			}
			return nil
		})
		if err != nil {
			answer.ErrorCode = err.Code
		} else if req.IncludeAuthorizedOperations {
			answer.AuthorizedOperations = acl.Operations(acl.RightsOf(call), acl.Group(id))
		}
		resp.Groups = append(resp.Groups, answer)
	}
	return nil
}
