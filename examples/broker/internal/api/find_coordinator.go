package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/transactions"
)

// findCoordinator names the leader of each key's partition of an internal topic, which it makes on first use.
func findCoordinator(ctx context.Context, c *call,
	req *kmsg.FindCoordinatorRequest, resp *kmsg.FindCoordinatorResponse,
) error {
	nodes, err := c.reachable(c.Member.Image(), false)
	if err != nil {
		return err
	}
	locateIn := func(topic func() (*metadata.Topic, error)) groups.Locator {
		topic = sync.OnceValues(topic)
		return func(key string) (groups.Node, error) {
			t, err := topic()
			if err != nil {
				return groups.Node{}, err
			}
			leader := t.Partitions[groups.ShardOf(key, len(t.Partitions))].Leader
			for _, n := range nodes {
				if n.NodeID == leader {
					return groups.Node{ID: leader, Host: n.Host, Port: n.Port}, nil
				}
			}
			return groups.Node{}, errNoCoordinator(t.Name)
		}
	}
	offsets := func() (*metadata.Topic, error) { return c.internalTopic(ctx, groups.OffsetsTopic) }
	if c.Member.Image().Level() < metadata.SecondLevel {
		return groups.Find(req, resp, c.software, locateIn(offsets), nil)
	}
	return groups.Find(req, resp, c.software, locateIn(offsets), locateIn(func() (*metadata.Topic, error) {
		if _, err := offsets(); err != nil { // a transaction may add offsets before any group has been looked for
			return nil, err
		}
		return c.internalTopic(ctx, transactions.StateTopic)
	}))
}

func errNoCoordinator(topic string) error {
	return fmt.Errorf("the coordinator's partition of %s has no leader", topic)
}

func (c *call) internalTopic(ctx context.Context, name string) (*metadata.Topic, error) {
	var cause error
	if c.Member.Image().Topic(name) == nil {
		ctx, cancel := context.WithTimeout(ctx, readWait)
		defer cancel()
		cause = c.topics().Create(ctx, kmsg.CreateTopicsRequestTopic{
			Topic: name, NumPartitions: -1, ReplicationFactor: -1,
		})
	}
	if t := c.Member.Image().Topic(name); t != nil {
		return t, nil
	}
	if cause != nil && !errors.Is(cause, kerr.RequestTimedOut) && !errors.Is(cause, kerr.TopicAlreadyExists) {
		return nil, fmt.Errorf("cannot create %s: %w", name, cause)
	}
	return nil, errNoCoordinator(name)
}

// An InternalTopic is how a topic that stores a coordinator's state is made.
type InternalTopic struct {
	Partitions, SegmentBytes int32
	// ReplicationFactor may be zero, for three or as many brokers as the cluster has.
	ReplicationFactor int32
	// MinISR is for the transactions' topic. It may be zero, for two, or for one if there are under three replicas.
	MinISR int32
}

// internalDefaults adds an internal topic's settings to configs, and returns its shape.
func (c *call) internalDefaults(image *metadata.Image, name string, configs map[string]string,
) (partitions, replicationFactor int32) {
	topic := c.OffsetsTopic
	if name == transactions.StateTopic {
		topic = c.TransactionsTopic
	}
	replicationFactor = cmp.Or(topic.ReplicationFactor, c.upToThreeBrokers(image))
	configs["cleanup.policy"] = "compact"
	configs["segment.bytes"] = cmp.Or(configs["segment.bytes"], strconv.Itoa(int(topic.SegmentBytes)))
	if name == transactions.StateTopic { // a decision that was lost could leave a transaction half committed
		minISR := cmp.Or(topic.MinISR, min((replicationFactor+1)/2, 2))
		configs["min.insync.replicas"] = cmp.Or(configs["min.insync.replicas"], strconv.Itoa(int(minISR)))
		configs["unclean.leader.election.enable"] = "false"
	}
	return topic.Partitions, replicationFactor
}

func (c *call) upToThreeBrokers(image *metadata.Image) int32 {
	brokers, voters := len(image.Brokers()), c.Member.Voters()
	for _, v := range voters {
		// Where voters are brokers, wait for those that are still starting rather than store too few copies for good.
		if b, isBroker := image.Broker(v.ID); isBroker && !b.Unregistered {
			brokers = max(brokers, len(voters))
		}
	}
	return int32(min(brokers, 3))
}
