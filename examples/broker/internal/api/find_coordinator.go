package api

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/group"
	"github.com/sluice/sluice/examples/broker/internal/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
)

const (
	groupCoordinator = 0

	firstBatchedFind = 4 // KIP-699

	onlyGroups = "transactions and share groups are not supported by this broker"
)

var (
	// The code is not COORDINATOR_NOT_AVAILABLE, which clients would retry for ever.
	errOnlyGroups = reject.With(kerr.UnsupportedVersion, onlyGroups)
	// librdkafka retries every code but this one, and shows its user the message.
	errOnlyGroupsForLibrdkafka = reject.With(kerr.TransactionalIDAuthorizationFailed, onlyGroups)

	errNoCoordinator = reject.With(kerr.CoordinatorNotAvailable, "the group's partition of %s has no leader", group.OffsetsTopic)
	errInternalTopic = reject.With(kerr.InvalidTopicException, "%s cannot be deleted or given more partitions, as groups would lose their offsets", group.OffsetsTopic)
)

// findCoordinator names the leader of each group's partition of the offsets topic, which it makes on first use.
func findCoordinator(ctx context.Context, c *call, req *kmsg.FindCoordinatorRequest, resp *kmsg.FindCoordinatorResponse) error {
	if err := checkEntries(len(req.CoordinatorKeys)); err != nil {
		return err
	}
	keys := req.CoordinatorKeys
	if req.Version < firstBatchedFind {
		keys = []string{req.CoordinatorKey}
	}
	var offsets *metadata.Topic
	refusal := errOnlyGroups
	if req.CoordinatorType == groupCoordinator {
		offsets, refusal = c.offsetsTopic(ctx)
	} else if strings.Contains(c.software, "rdkafka") || strings.HasPrefix(c.software, "confluent-kafka") {
		refusal = errOnlyGroupsForLibrdkafka
	}
	nodes, err := c.reachable(c.Member.Image(), false)
	if err != nil {
		return err
	}
	for _, key := range keys {
		answer := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}
		if refusal != nil {
			answer.ErrorCode, answer.ErrorMessage = explain(refusal)
		} else {
			leader := offsets.Partitions[group.PartitionFor(key, len(offsets.Partitions))].Leader
			if i := slices.IndexFunc(nodes, func(n kmsg.DescribeClusterResponseBroker) bool { return n.NodeID == leader }); i >= 0 {
				answer.NodeID, answer.Host, answer.Port = leader, nodes[i].Host, nodes[i].Port
			} else {
				answer.ErrorCode, answer.ErrorMessage = explain(errNoCoordinator)
			}
		}
		resp.Coordinators = append(resp.Coordinators, answer)
	}
	if req.Version < firstBatchedFind {
		only := resp.Coordinators[0]
		resp.ErrorCode, resp.ErrorMessage, resp.NodeID, resp.Host, resp.Port = only.ErrorCode, only.ErrorMessage, only.NodeID, only.Host, only.Port
	}
	return nil
}

func (c *call) offsetsTopic(ctx context.Context) (*metadata.Topic, error) {
	failures := c.createMissing(ctx, []kmsg.MetadataRequestTopic{{Topic: new(group.OffsetsTopic)}}, true)
	if t := c.Member.Image().Topic(group.OffsetsTopic); t != nil {
		return t, nil
	}
	if cause := failures[group.OffsetsTopic]; cause != nil && !errors.Is(cause, errCreateLater) {
		return nil, reject.With(kerr.CoordinatorNotAvailable, "cannot create %s: %v", group.OffsetsTopic, cause)
	}
	return nil, errNoCoordinator
}

// OffsetsTopic is how the topic that stores groups is made.
type OffsetsTopic struct {
	Partitions, SegmentBytes int32
	// ReplicationFactor may be zero, for three or as many brokers as the cluster has.
	ReplicationFactor int32
}

// offsetsDefaults adds the offsets topic's settings to configs, and returns its shape.
func (c *call) offsetsDefaults(image *metadata.Image, configs map[string]string) (partitions, replicationFactor int32) {
	configs["cleanup.policy"] = "compact"
	if configs["segment.bytes"] == "" {
		configs["segment.bytes"] = strconv.Itoa(int(c.OffsetsTopic.SegmentBytes))
	}
	if c.OffsetsTopic.ReplicationFactor > 0 {
		return c.OffsetsTopic.Partitions, c.OffsetsTopic.ReplicationFactor
	}
	brokers := len(image.Brokers())
	for _, v := range c.Voters {
		// Where voters are brokers, wait for those that are still starting rather than store too few copies for good.
		if _, isBroker := image.Broker(v.ID); isBroker {
			brokers = max(brokers, len(c.Voters))
		}
	}
	return c.OffsetsTopic.Partitions, int32(min(brokers, 3))
}
