// Package policy is an authorizer that confines each principal to the topics with certain prefixes.
// As in Kafka, one forbidden topic in a request does not fail the others.
package policy

import (
	"context"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
)

// inspected lists the APIs whose every use of a topic the policy can see. Those that list or describe groups and
// transactions are left out, since an id is all that a principal needs to disturb another's.
var inspected = []kmsg.Key{
	kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch, kmsg.DeleteRecords,
	kmsg.Metadata, kmsg.DescribeCluster, kmsg.FindCoordinator,
	kmsg.CreateTopics, kmsg.CreatePartitions, kmsg.DeleteTopics, kmsg.DescribeConfigs,
	kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.OffsetCommit, kmsg.OffsetFetch,
	kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn,
	kmsg.DescribeProducers,
}

// Inspects reports whether an API may be served under a policy.
func Inspects(key kmsg.Key) bool { return slices.Contains(inspected, key) }

// Authorize returns the middleware. It asks for the rules at every request, so that they can change.
func Authorize(rules func() Rules, names handlers.TopicNames, logger *slog.Logger) handlers.Middleware {
	check := acl.Middleware(authorizer(rules), acl.Options{Names: names, Logger: logger})
	return func(next handlers.Handler) handlers.Handler {
		next = check(next)
		return func(ctx context.Context, c *handlers.Call) error {
			if err := confineToConsumer(c.Request()); err != nil {
				return c.Refuse(err)
			}
			refuseBrokerConfigs(c)
			return next(ctx, c)
		}
	}
}

type authorizer func() Rules

func (a authorizer) RightsOf(client *handlers.Conn) acl.Rights {
	rules := a()
	prefixes := rules[client.ListedName(func(name string) bool {
		_, listed := rules[name]
		return listed
	})]
	if slices.Contains(prefixes, everyTopic) {
		return acl.Unlimited{} // as far as the inspected APIs reach
	}
	return grant(prefixes)
}

// A grant is the prefixes of the topics that one principal may use.
type grant []string

func (g grant) Allows(operation kmsg.ACLOperation, resource acl.Resource) bool {
	switch resource.Type {
	case kmsg.ACLResourceTypeTopic:
		return covers(g, resource.Name)
	case kmsg.ACLResourceTypeCluster:
		return operation == kmsg.ACLOperationIdempotentWrite
	default: // groups and transactional ids are not guarded
		return true
	}
}

func (g grant) AllowsSome(_ kmsg.ACLOperation, resourceType kmsg.ACLResourceType) bool {
	return resourceType != kmsg.ACLResourceTypeTopic || len(g) > 0
}

// confineToConsumer removes the ways in which a request could reach beyond the topics that it names.
func confineToConsumer(req kmsg.Request) error {
	// Upstream trusts the proxy, and would let a client that posed as a follower read unreplicated
	// records and move the high watermark.
	const consumer = -1
	switch req := req.(type) {
	case *kmsg.ListOffsetsRequest:
		req.ReplicaID = consumer
	case *kmsg.OffsetForLeaderEpochRequest:
		req.ReplicaID = consumer
	case *kmsg.FetchRequest:
		req.ReplicaID, req.ReplicaState = consumer, kmsg.NewFetchRequestReplicaState()
		// An incremental fetch (KIP-227) reads topics that it does not name, from a session that may be
		// anyone's. A broker may decline to open sessions, so decline.
		if req.SessionEpoch != 0 && req.SessionEpoch != -1 {
			return kerr.FetchSessionIDNotFound
		}
		req.SessionID, req.SessionEpoch, req.ForgottenTopics = 0, -1, nil
	}
	return nil
}

// refuseBrokerConfigs lets only topics be described. A broker's settings are no principal's business.
func refuseBrokerConfigs(c *handlers.Call) {
	req, ok := c.Request().(*kmsg.DescribeConfigsRequest)
	if !ok {
		return
	}
	var refusals []kmsg.DescribeConfigsResponseResource
	req.Resources = slices.DeleteFunc(req.Resources, func(r kmsg.DescribeConfigsRequestResource) bool {
		if r.ResourceType == kmsg.ConfigResourceTypeTopic {
			return false
		}
		refusals = append(refusals, kmsg.DescribeConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: kerr.ClusterAuthorizationFailed.Code,
		})
		return true
	})
	c.BeforeReply(func() error {
		resp := c.Response().(*kmsg.DescribeConfigsResponse)
		resp.Resources = append(resp.Resources, refusals...)
		return nil
	})
}
