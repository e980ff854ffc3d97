package api

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers/groups"

	"github.com/twmb/franz-go/pkg/kerr"
)

var errNoCoordinator = fmt.Errorf("the group's partition of %s has no leader", groups.OffsetsTopic)

// findCoordinator names the leader of each group's partition of the offsets topic, which it makes on first use.
func findCoordinator(ctx context.Context, c *call,
	req *kmsg.FindCoordinatorRequest, resp *kmsg.FindCoordinatorResponse,
) error {
	nodes, err := c.reachable(c.Member.Image(), false)
	if err != nil {
		return err
	}
	offsetsTopic := sync.OnceValues(func() (*metadata.Topic, error) { return c.offsetsTopic(ctx) })
	return groups.Find(req, resp, c.software, func(group string) (groups.Node, error) {
		offsets, err := offsetsTopic()
		if err != nil {
			return groups.Node{}, err
		}
		leader := offsets.Partitions[groups.ShardOf(group, len(offsets.Partitions))].Leader
		for _, n := range nodes {
			if n.NodeID == leader {
				return groups.Node{ID: leader, Host: n.Host, Port: n.Port}, nil
			}
		}
		return groups.Node{}, errNoCoordinator
	})
}

func (c *call) offsetsTopic(ctx context.Context) (*metadata.Topic, error) {
	var cause error
	if c.Member.Image().Topic(groups.OffsetsTopic) == nil {
		ctx, cancel := context.WithTimeout(ctx, readWait)
		defer cancel()
		cause = c.topics().Create(ctx, kmsg.CreateTopicsRequestTopic{
			Topic: groups.OffsetsTopic, NumPartitions: -1, ReplicationFactor: -1,
		})
	}
	if t := c.Member.Image().Topic(groups.OffsetsTopic); t != nil {
		return t, nil
	}
	if cause != nil && !errors.Is(cause, kerr.RequestTimedOut) && !errors.Is(cause, kerr.TopicAlreadyExists) {
		return nil, fmt.Errorf("cannot create %s: %w", groups.OffsetsTopic, cause)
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
