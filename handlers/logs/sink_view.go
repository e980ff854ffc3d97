package logs

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/logs/topicapi"
)

// maxListedTopics is how many names a sink remembers.
const maxListedTopics = 1000

func (s *sink) describe(ctx context.Context, c *handlers.Call) error {
	server := topicapi.Server{Cluster: sinkView{sink: s, from: arrivalOf(c)}, Rights: acl.RightsOf(c)}
	return server.Answer(ctx, c.Request(), c.Response())
}

// A sinkView has the methods that Metadata uses when it may not create topics. None blocks.
type sinkView struct {
	topicapi.Cluster
	topicapi.View

	sink *sink
	from arrival
}

func (v sinkView) Current() topicapi.View { return v }

func (sinkView) ClusterID() string { return "sluice-sink" }

func (v sinkView) Nodes(bool) ([]topicapi.Node, int32, error) {
	var self topicapi.Node
	if v.sink.advertised != nil {
		self.Host, self.Port = v.sink.advertised(v.from.listener)
	}
	self, err := topicapi.Reachable(self, v.from.local)
	return []topicapi.Node{self}, self.NodeID, err
}

func (v sinkView) Topic(name string) (topicapi.Topic, bool) {
	s := v.sink
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.fixed && len(s.topics) < maxListedTopics {
		s.topics[name] = true
	}
	return topicapi.Topic{Name: name}, !s.fixed || s.topics[name]
}

func (sinkView) TopicByID([16]byte) (topicapi.Topic, bool) { return topicapi.Topic{}, false }

func (v sinkView) Topics() (topics []topicapi.Topic) {
	v.sink.mu.Lock()
	defer v.sink.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(v.sink.topics)) {
		topics = append(topics, topicapi.Topic{Name: name})
	}
	return topics
}

func (sinkView) Partitions(topicapi.Topic) []kmsg.MetadataResponseTopicPartition {
	return []kmsg.MetadataResponseTopicPartition{{LeaderEpoch: -1, Replicas: []int32{0}, ISR: []int32{0}}}
}
