// Package policy is middleware that confines each principal to the topics with certain prefixes.
// As in Kafka, one forbidden topic in a request does not fail the others.
package policy

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
)

// inspected lists the APIs whose every use of a topic the policy can see.
var inspected = []kmsg.Key{
	kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch, kmsg.DeleteRecords,
	kmsg.Metadata, kmsg.DescribeCluster, kmsg.FindCoordinator,
	kmsg.CreateTopics, kmsg.CreatePartitions, kmsg.DeleteTopics, kmsg.DescribeConfigs,
	kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.OffsetCommit, kmsg.OffsetFetch,
	kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn,
}

// Inspects reports whether an API may be served under a policy.
func Inspects(key kmsg.Key) bool { return slices.Contains(inspected, key) }

// Authorize returns the middleware. It asks for the rules at every request, so that they can change.
func Authorize(rules func() Rules, names handlers.TopicNames) handlers.Middleware {
	return func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			if err := confineToConsumer(c.Request()); err != nil {
				return c.Refuse(err)
			}
			refuseBrokerConfigs(c)
			rest, err := rules().grantOf(c.Conn()).refuseTopics(c, names)
			if !rest || err != nil {
				return err
			}
			return next(ctx, c)
		}
	}
}

// A grant is the prefixes of the topics that one principal may use.
type grant []string

func (r Rules) grantOf(client *handlers.Conn) grant {
	return r[client.ListedName(func(name string) bool {
		_, listed := r[name]
		return listed
	})]
}

func (g grant) decide(topic string) error {
	if !covers(g, topic) {
		return kerr.TopicAuthorizationFailed
	}
	return nil
}

func (g grant) refuseTopics(c *handlers.Call, names handlers.TopicNames) (rest bool, err error) {
	if slices.Contains(g, everyTopic) {
		return true, nil
	}
	switch req := c.Request().(type) {
	case *kmsg.MetadataRequest:
		return g.refuseInMetadata(c, req, names)
	case *kmsg.AddPartitionsToTxnRequest: // all or nothing, as in Kafka
		isForbidden := func(t kmsg.AddPartitionsToTxnRequestTopic) bool { return g.decide(t.Topic) != nil }
		if slices.ContainsFunc(req.Topics, isForbidden) {
			return c.RefuseTopics(names, func(topic string) error {
				return cmp.Or(g.decide(topic), error(kerr.OperationNotAttempted))
			})
		}
	}
	return c.RefuseTopics(names, g.decide)
}

// refuseInMetadata lets unknown ids go upstream, since Metadata is how names are learnt and an id can
// create nothing. Each is then judged by the name that comes back.
func (g grant) refuseInMetadata(c *handlers.Call, req *kmsg.MetadataRequest, names handlers.TopicNames) (bool, error) {
	const notYetNamed = "?" // no topic can be called this
	unknown := make(map[[16]byte]bool)
	c.BeforeReply(func() error { // after the forbidden topics have been dropped from the reply
		resp := c.Response().(*kmsg.MetadataResponse)
		for _, topic := range resp.Topics {
			delete(unknown, topic.TopicID)
		}
		for id := range unknown {
			answer := kmsg.NewMetadataResponseTopic()
			answer.TopicID, answer.ErrorCode = id, kerr.TopicAuthorizationFailed.Code
			if req.Version < 12 { // not yet nullable
				answer.Topic = new("")
			}
			resp.Topics = append(resp.Topics, answer)
		}
		return nil
	})
	nameOrPlaceholder := func(id [16]byte) (string, bool) {
		if name, known := names(id); known {
			return name, true
		}
		unknown[id] = true
		return notYetNamed, true
	}
	return c.RefuseTopics(nameOrPlaceholder, func(topic string) error {
		if topic == notYetNamed {
			return nil
		}
		return g.decide(topic)
	})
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
