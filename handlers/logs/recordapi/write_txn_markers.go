package recordapi

import (
	"context"
)

// offsetsTopic has the groups' offsets, which only their coordinator writes.
const offsetsTopic = "__consumer_offsets"

// WriteMarkers writes a marker to partitions that this node leads, as WriteTxnMarkers does. It blocks
// until every in-sync replica of each has the marker, or until ctx ends, so call it off the workers.
// It returns the error code for each partition.
func (c Config) WriteMarkers(ctx context.Context, m Marker, partitions []TopicPartition) []int16 {
	s := server{Config: c}
	results := make([]error, len(partitions))
	var changes []change
	for i, to := range partitions {
		if to.Topic == offsetsTopic {
			continue
		}
		var written Pending
		p, err := s.topicNamed(to.Topic).forWriting().partition(to.Partition)
		if err == nil {
			written, err = p.AppendMarker(m)
		}
		if results[i] = err; err == nil {
			changes = append(changes, change{p, written, func(err error) { results[i] = err }})
		}
	}
	for i, to := range partitions {
		if to.Topic == offsetsTopic {
			results[i] = c.Transactions.MarkOffsets(ctx, to.Partition, m)
		}
	}
	for _, ch := range changes {
		ch.block(ctx)
	}
	codes := make([]int16, len(partitions))
	for i, err := range results {
		codes[i] = s.errorCode(err)
	}
	return codes
}
