package recordapi

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/replica"
)

// maxEntries caps the topics, and the partitions, that one request names.
// A reply has an entry for each, so this bounds replies too.
const maxEntries = replica.MaxPartitions

// offsetsTopic is written only by the group coordinator.
const offsetsTopic = "__consumer_offsets"

var (
	errRepeated = reject.With(kerr.InvalidRequest, "the request names this partition more than once")
	errInternal = reject.With(kerr.InvalidTopicException, "clients may not change the internal topic %s", offsetsTopic)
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

// firstWithTopicIDs is the version from which Produce and Fetch name topics by id (KIP-516).
const firstWithTopicIDs = 13

func (s *server) topicFor(version int16, name string, id [16]byte) replica.Topic {
	if version >= firstWithTopicIDs {
		return s.replicas.TopicByID(id)
	}
	return s.replicas.Topic(name)
}

// A partitionSet holds the partitions that one request has named so far.
type partitionSet map[*replica.Partition]struct{}

// claim returns a partition that this broker leads. It refuses a repeat, so that
// a request costs each partition at most one read or write.
func (seen partitionSet) claim(topic replica.Topic, index, epoch int32) (*replica.Partition, replica.Standing, error) {
	p, err := topic.Partition(index)
	if err != nil {
		return nil, replica.Standing{}, err
	}
	if _, repeated := seen[p]; repeated {
		return nil, replica.Standing{}, errRepeated
	}
	seen[p] = struct{}{}
	standing, err := p.Leading(epoch)
	return p, standing, err
}
