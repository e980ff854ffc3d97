package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/api/journals"
	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers/logs/topicapi"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// A view is an image as a topicapi.View.
type view struct {
	call  *call
	image *metadata.Image
}

func (v view) ClusterID() string { return v.image.ClusterID }

func (v view) Nodes(withFenced bool) ([]topicapi.Node, int32, error) {
	nodes, err := v.call.reachable(v.image, withFenced)
	return nodes, v.call.administrator(nodes), err
}

func (v view) Candidates() (nodes []topicapi.Node) {
	for _, b := range v.image.Brokers() {
		if !b.ShuttingDown || b.Fenced {
			nodes = append(nodes, topicapi.Node{NodeID: b.ID, Rack: &b.Rack, IsFenced: b.Fenced})
		}
	}
	return nodes
}

func (v view) Topic(name string) (topicapi.Topic, bool) { return summary(v.image.Topic(name)) }

func (v view) TopicByID(id [16]byte) (topicapi.Topic, bool) { return summary(v.image.TopicByID(id)) }

func (v view) Topics() []topicapi.Topic {
	sorted := v.image.SortedTopics()
	topics := make([]topicapi.Topic, len(sorted))
	for i, t := range sorted {
		topics[i], _ = summary(t)
	}
	return topics
}

func (v view) Size() (topics, partitions int) { return v.image.Size() }

func summary(t *metadata.Topic) (topicapi.Topic, bool) {
	if t == nil {
		return topicapi.Topic{}, false
	}
	return topicapi.Topic{
		Name: t.Name, ID: t.ID, Configs: t.Configs, Internal: journals.IsInternal(t.Name),
		Partitions: len(t.Partitions), ReplicationFactor: len(t.Partitions[0].Target()),
	}, true
}

func (v view) Partitions(t topicapi.Topic) []kmsg.MetadataResponseTopicPartition {
	answers := make([]kmsg.MetadataResponseTopicPartition, t.Partitions)
	for i, p := range v.image.TopicByID(t.ID).Partitions {
		answer := &answers[i]
		*answer = kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR,
		}
		if p.Leader == metadata.NoLeader {
			answer.ErrorCode = kerr.LeaderNotAvailable.Code
		}
		for _, id := range p.Replicas {
			if b, _ := v.image.Broker(id); b.Fenced {
				answer.OfflineReplicas = append(answer.OfflineReplicas, id)
			}
		}
	}
	return answers
}

func (v view) Shape(name string, configs map[string]string) (partitions, replicationFactor int32) {
	if journals.IsInternal(name) {
		return v.call.internalDefaults(v.image, name, configs)
	}
	return v.call.DefaultPartitions, v.call.DefaultReplicationFactor
}

func (v view) TopicDefaults() topicconfig.Defaults { return v.call.topicDefaults() }

func (v view) NodeSettings(own bool) []topicapi.Setting {
	if own {
		return v.call.Settings().Own
	}
	return v.call.Settings().Cluster
}

func (v view) NodeConfigs(id int32) map[string]string { return v.image.BrokerConfigs(id) }

func (v view) CheckNodeChange(change topicconfig.Change) error {
	return v.call.Settings().Check(v.image, change)
}
