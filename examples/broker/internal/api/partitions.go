package api

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/commitlog"
	"github.com/sluice/sluice/examples/broker/internal/datadir"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/topic"
)

const (
	// leaderEpoch never changes, because a lone broker never loses leadership.
	leaderEpoch = 0
	// anyEpoch is what a client sends to skip the epoch check (KIP-320).
	anyEpoch = -1

	// maxEntries caps the topics, and the partitions, that one request names.
	// A reply has an entry for each, so this bounds replies too.
	maxEntries = datadir.MaxPartitions
)

// These are built once, since a request can earn thousands of them.
var (
	errUnknownTopic     = reject.With(kerr.UnknownTopicOrPartition, "no topic has this name")
	errUnknownTopicID   = reject.With(kerr.UnknownTopicID, "no topic has this id")
	errUnknownPartition = reject.With(kerr.UnknownTopicOrPartition, "the topic has no such partition")
	errRepeated         = reject.With(kerr.InvalidRequest, "the request names this partition more than once")
	errOldEpoch         = reject.With(kerr.FencedLeaderEpoch, "the leader's epoch is newer")
	errNewEpoch         = reject.With(kerr.UnknownLeaderEpoch, "the leader's epoch is older")
)

// checkEntries returns an error, which closes the connection, if a request
// names too many topics or partitions to be answered.
func checkEntries[T any](topics []T, partitionsOf func(*T) int) error {
	partitions := 0
	for i := range topics {
		partitions += partitionsOf(&topics[i])
	}
	if len(topics) > maxEntries || partitions > maxEntries {
		return fmt.Errorf("the request names %d topics and %d partitions; the limit for each is %d", len(topics), partitions, maxEntries)
	}
	return nil
}

// A topicLookup is a topic, or the error that all its partitions get.
type topicLookup struct {
	topic *datadir.Topic
	err   error
}

func (b *Broker) topicNamed(name string) topicLookup {
	if t := b.Dir.Topic(name); t != nil {
		return topicLookup{topic: t}
	}
	return topicLookup{err: errUnknownTopic}
}

func (b *Broker) topicWithID(id topic.ID) topicLookup {
	if t := b.Dir.TopicByID(id); t != nil {
		return topicLookup{topic: t}
	}
	return topicLookup{err: errUnknownTopicID}
}

// firstWithTopicIDs is the version from which Produce and Fetch name topics by id (KIP-516).
const firstWithTopicIDs = 13

func (b *Broker) topicFor(version int16, name string, id topic.ID) topicLookup {
	if version >= firstWithTopicIDs {
		return b.topicWithID(id)
	}
	return b.topicNamed(name)
}

// A logSet holds the logs that one request has named so far.
type logSet map[*commitlog.Log]struct{}

// claim returns a partition's log. It refuses a repeat, so that a request costs
// each partition at most one read or write.
func (seen logSet) claim(found topicLookup, partition, epoch int32) (*commitlog.Log, error) {
	if found.err != nil {
		return nil, found.err
	}
	log := found.topic.Log(partition)
	_, repeated := seen[log]
	switch {
	case log == nil:
		return nil, errUnknownPartition
	case repeated:
		return nil, errRepeated
	case epoch > leaderEpoch:
		return nil, errNewEpoch
	case epoch < leaderEpoch && epoch != anyEpoch:
		return nil, errOldEpoch
	}
	seen[log] = struct{}{}
	return log, nil
}
