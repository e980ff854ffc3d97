package topicapi

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// A Cluster keeps the topics, as one request reaches it. The methods that take a context may block.
// When that ends they fail with REQUEST_TIMED_OUT.
type Cluster interface {
	// Current returns what this node knows.
	Current() View

	// Latest returns a view with every change that has been acknowledged, through whichever node.
	Latest(ctx context.Context) (View, error)

	// Commit makes the changes, or with validateOnly only checks them, and returns the outcome of each.
	// They were planned on the latest view, so it must check again whatever could have changed since.
	Commit(ctx context.Context, changes Changes, validateOnly bool) []error
}

// Changes has items of one kind.
type Changes struct {
	CreateTopics  []topicconfig.NewTopic
	DeleteTopics  [][16]byte
	AddPartitions []topicconfig.NewPartitions
	AlterConfigs  []topicconfig.Change
}

// Len returns the number of items.
func (c Changes) Len() int {
	return len(c.CreateTopics) + len(c.DeleteTopics) + len(c.AddPartitions) + len(c.AlterConfigs)
}

// A View is the cluster, for the client that is asking. Its methods do not block.
type View interface {
	// ClusterID returns the name by which clients tell this cluster from another.
	ClusterID() string

	// Nodes returns the nodes at the addresses where the client can reach them, in order of id, and the
	// one that it should send changes to. An error closes the connection.
	Nodes(withFenced bool) (nodes []Node, controller int32, err error)

	// Candidates returns the nodes that may be given replicas. They need no address.
	Candidates() []Node

	// Topic and TopicByID report false if there is none.
	Topic(name string) (Topic, bool)
	TopicByID(id [16]byte) (Topic, bool)

	// Topics returns them all, in order of name.
	Topics() []Topic

	// Size counts the topics, and all their partitions.
	Size() (topics, partitions int)

	// Partitions says who leads and holds each partition of a topic.
	Partitions(Topic) []kmsg.MetadataResponseTopicPartition

	// Shape returns the partition count and replication factor for a new topic whose creator does not
	// say. It may add to the topic's settings.
	Shape(name string, configs map[string]string) (partitions, replicationFactor int32)

	// TopicDefaults returns this node's values for the settings that a topic does not override.
	TopicDefaults() topicconfig.Defaults

	// NodeSettings returns this node's settings, or else the ones that are all nodes' defaults.
	NodeSettings(own bool) []Setting

	// NodeConfigs returns the settings that are stored for a node, or for topicconfig.AllBrokers. They never change.
	NodeConfigs(id int32) map[string]string

	// CheckNodeChange refuses a change to a node's settings. It may respell the values.
	CheckNodeChange(topicconfig.Change) error
}

// A Node is a broker.
type Node = kmsg.DescribeClusterResponseBroker

// Reachable fills in a missing host or port from the local address of the client's connection. So a
// wildcard listener names an address that this client is known to reach.
func Reachable(n Node, local net.Addr) (Node, error) {
	if n.Host != "" && n.Port != 0 {
		return n, nil
	}
	addr, err := netip.ParseAddrPort(local.String())
	if err != nil {
		return n, fmt.Errorf("the listener has no address to advertise: %w", err)
	}
	n.Host, n.Port = cmp.Or(n.Host, addr.Addr().Unmap().String()), cmp.Or(n.Port, int32(addr.Port()))
	return n, nil
}

// A Topic is what the rules need to know of one.
type Topic struct {
	Name string
	ID   [16]byte

	// Configs holds the settings that override the defaults. It never changes.
	Configs map[string]string

	Partitions, ReplicationFactor int

	// An Internal topic cannot be deleted or given more partitions.
	Internal bool
}

// A Setting is one of a node's or a topic's, as clients are shown it.
type Setting struct {
	Name   string
	Value  *string // nil if it is unset, or a password
	Source kmsg.ConfigSource
	Type   kmsg.ConfigType
	Doc    string

	// Synonyms are the values that have been given for it under any name, from the one in force to the default.
	Synonyms []Synonym

	ReadOnly bool
}

// A Synonym is a value that a setting has been given, and where.
type Synonym = kmsg.DescribeConfigsResponseResourceConfigConfigSynonym
