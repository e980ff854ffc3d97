package conform

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func useMetadata(t *trial) {
	tp := t.newTopic()
	resp := t.metadata(tp.name)
	described := one(t, "topics", resp.Topics)
	t.code("the topic", described.ErrorCode, nil)
	equal(t, "its name", text(described.Topic), tp.name)
	p := one(t, "partitions", described.Partitions)
	equal(t, "its leader's address", brokerAddress(resp, p.Leader), tp.leader)
	t.check(slices.Contains(p.Replicas, p.Leader) && slices.Contains(p.ISR, p.Leader), "the leader is not an in-sync replica")
	t.check(resp.Version < 1 || brokerAddress(resp, resp.ControllerID) != "", "the controller is not among the brokers")
	t.check(resp.Version < 2 || text(resp.ClusterID) != "", "there is no cluster id")
	needsID := resp.Version >= 10 && (!t.onlyTakesRecords() || t.advertised[kmsg.Produce].Max >= 13)
	t.check(!needsID || described.TopicID != [16]byte{}, "there is no topic id")
}

func lists(resp *kmsg.MetadataResponse, name string) bool {
	return slices.ContainsFunc(resp.Topics, func(topic kmsg.MetadataResponseTopic) bool { return text(topic.Topic) == name })
}

func (tp *topic) metadataByID() kmsg.MetadataResponseTopic {
	tp.t.need(kmsg.Metadata, 12)
	if tp.t.onlyTakesRecords() {
		tp.t.need(kmsg.Produce, 13) // before which producers have no use for ids
	}
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: tp.id}}}
	return one(tp.t, "topics", call(tp.t.bootstrap(), req).Topics)
}

var metadataRules = []Case{
	rule("Metadata/v0-empty-is-all", "in v0 an empty list of topics means all of them", func(t *trial) {
		t.use(kmsg.Metadata, 0)
		tp := t.newTopic()
		t.check(lists(t.metadata(), tp.name), "a topic is missing")
	}),
	rule("Metadata/null-is-all", "from v1 a null list means all topics, and an empty one none", func(t *trial) {
		tp := t.newTopic()
		t.check(lists(call(t.bootstrap(), &kmsg.MetadataRequest{}), tp.name), "a topic is missing")
		equal(t, "topics for an empty list", len(t.metadata().Topics), 0)
	}),
	rule("Metadata/unknown-topic", "an unknown topic gets UNKNOWN_TOPIC_OR_PARTITION, and is not created unless the client asks", func(t *trial) {
		name := t.topicName()
		t.code("Metadata", one(t, "topics", t.latestMetadata(name).Topics).ErrorCode, kerr.UnknownTopicOrPartition)
		t.code("DeleteTopics", t.deleteTopic(name).ErrorCode, kerr.UnknownTopicOrPartition)
	}),
	rule("Metadata/bad-name", "an illegal name gets INVALID_TOPIC_EXCEPTION", func(t *trial) {
		t.code("Metadata", one(t, "topics", t.latestMetadata(t.newName()+" !").Topics).ErrorCode, kerr.InvalidTopicException)
	}),
	rule("Metadata/repeated-topic", "a topic that is named twice is described once", func(t *trial) {
		tp := t.newTopic()
		one(t, "topics", t.metadata(tp.name, tp.name).Topics)
	}),
	rule("Metadata/by-id", "a topic can be found by its id", func(t *trial) {
		tp := t.newTopic()
		equal(t, "its name", text(tp.metadataByID().Topic), tp.name)
	}),
	rule("Metadata/unknown-id", "an unknown id gets UNKNOWN_TOPIC_ID", func(t *trial) {
		t.code("Metadata", t.absentTopic().metadataByID().ErrorCode, kerr.UnknownTopicID)
	}),
}
