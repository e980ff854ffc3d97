package replica

import (
	"iter"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/trie"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// holdings are what a broker has once it has acted on an image. They are replaced, never changed.
type holdings struct {
	image     *metadata.Image // nil before the first
	tuning    *Tuning
	topics    hostedTopics
	compacted hostedTopics // those of them whose logs are compacted here
}

type hostedTopics = trie.Map[[16]byte, *hostedTopic]

// A hostedTopic is a version of a topic, and this broker's share of it. Its fields never change.
type hostedTopic struct {
	*metadata.Topic
	hosted []*Partition // by index, and nil where this broker has no replica
	meter  *meter       // shared by every version

	// One of these is set, unless nothing is hosted. Both pass to the next version if its settings are the same.
	config    *topicconfig.Config
	configErr error
	tuning    *Tuning // whose defaults they were parsed with
}

// put removes the topic if t is nil.
func (h *holdings) put(id [16]byte, t *hostedTopic) {
	h.topics = h.topics.With(id, t)
	if t != nil && t.config != nil && t.config.Compact {
		h.compacted = h.compacted.With(id, t)
	} else {
		h.compacted = h.compacted.Without(id)
	}
}

// replica returns nil if this broker has none, or t is nil.
func (t *hostedTopic) replica(index int32) *Partition {
	if t == nil || index < 0 || int(index) >= len(t.hosted) {
		return nil
	}
	return t.hosted[index]
}

// indexes yields those of this broker's replicas, in order. If t is nil there are none.
func (t *hostedTopic) indexes() iter.Seq[int32] {
	return func(yield func(int32) bool) {
		if t == nil {
			return
		}
		for i, p := range t.hosted {
			if p != nil && !yield(int32(i)) {
				return
			}
		}
	}
}

// replicasOf yields broken ones too.
func replicasOf(topics hostedTopics) iter.Seq[*Partition] {
	return func(yield func(*Partition) bool) {
		for t := range topics.Values() {
			for index := range t.indexes() {
				if !yield(t.hosted[index]) {
					return
				}
			}
		}
	}
}
