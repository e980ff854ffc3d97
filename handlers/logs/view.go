package logs

import (
	"context"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/topicapi"
)

// An arrival is where a client's connection reached the server.
type arrival struct {
	listener string
	local    net.Addr
}

func arrivalOf(c *handlers.Call) arrival { return arrival{c.Conn().Listener(), c.Conn().LocalAddr()} }

func (a arrival) locate(node int32, advertised func(int32, string) (string, int32)) (topicapi.Node, error) {
	at := topicapi.Node{NodeID: node}
	if advertised != nil {
		at.Host, at.Port = advertised(node, a.listener)
	}
	return topicapi.Reachable(at, a.local)
}

// A view is the catalog for one request. It is both a [topicapi.Cluster] and a [topicapi.View].
type view struct {
	node
	from arrival
	seen map[[16]byte]*topic // so that one deleted meanwhile can still be described
}

func (v *view) Current() topicapi.View { return v }

func (v *view) Latest(ctx context.Context) (topicapi.View, error) { return v, v.e.catalog.settle(ctx) }

func (v *view) Commit(ctx context.Context, changes topicapi.Changes, validateOnly bool) []error {
	return v.e.catalog.commit(ctx, changes, validateOnly)
}

func (v *view) ClusterID() string { return v.e.catalog.cluster.ID }

func (v *view) Nodes(bool) (nodes []topicapi.Node, controller int32, err error) {
	nodes = v.Candidates()
	for i := 0; i < len(nodes) && err == nil; i++ {
		nodes[i], err = v.from.locate(int32(i), v.e.opts.Advertised)
	}
	return nodes, v.id, err
}

func (v *view) Candidates() []topicapi.Node {
	nodes := make([]topicapi.Node, v.e.opts.Nodes)
	for i := range nodes {
		nodes[i].NodeID = int32(i)
	}
	return nodes
}

func (v *view) Topic(name string) (topicapi.Topic, bool) { return v.summary(v.e.catalog.named(name)) }

func (v *view) TopicByID(id [16]byte) (topicapi.Topic, bool) {
	return v.summary(v.e.catalog.withID(id))
}

func (v *view) Topics() []topicapi.Topic {
	sorted := v.e.catalog.sorted()
	topics := make([]topicapi.Topic, len(sorted))
	for i, t := range sorted {
		topics[i], _ = v.summary(t)
	}
	return topics
}

func (v *view) Size() (topics, partitions int) {
	c := v.e.catalog
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.byID), c.partitionCount
}

func (v *view) summary(t *topic) (topicapi.Topic, bool) {
	if t == nil {
		return topicapi.Topic{}, false
	}
	if v.seen == nil {
		v.seen = map[[16]byte]*topic{}
	}
	v.seen[t.ID] = t
	return topicapi.Topic{
		Name: t.Name, ID: t.ID, Configs: t.Configs, Partitions: len(t.Replicas), ReplicationFactor: len(t.Replicas[0]),
	}, true
}

func (v *view) Partitions(of topicapi.Topic) []kmsg.MetadataResponseTopicPartition {
	t := v.seen[of.ID]
	answers := make([]kmsg.MetadataResponseTopicPartition, len(t.Replicas))
	for i, replicas := range t.Replicas {
		answers[i] = kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: replicas[0], LeaderEpoch: int32(len(t.Epochs[i])), Replicas: replicas, ISR: replicas,
		}
	}
	return answers
}

func (v *view) Shape(string, map[string]string) (partitions, replicationFactor int32) {
	return int32(v.e.opts.Partitions), 1
}
