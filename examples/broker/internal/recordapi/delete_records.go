package recordapi

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/handlers"
)

type pendingDeletion struct {
	replica.Deletion
	answer *kmsg.DeleteRecordsResponseTopicPartition
}

// deleteRecords raises the start of logs (KIP-107), and answers once the in-sync replicas have all stored it.
func (s *server) deleteRecords(ctx context.Context, c *handlers.Call, req *kmsg.DeleteRecordsRequest, resp *kmsg.DeleteRecordsResponse) error {
	if err := checkEntries(req.Topics, func(t *kmsg.DeleteRecordsRequestTopic) int { return len(t.Partitions) }); err != nil {
		return err
	}
	seen := partitionSet{}
	var pending []pendingDeletion
	var partitions []*replica.Partition
	for _, asked := range req.Topics {
		topic := s.replicas.Topic(asked.Topic)
		answers := make([]kmsg.DeleteRecordsResponseTopicPartition, len(asked.Partitions))
		for i, part := range asked.Partitions {
			d := pendingDeletion{answer: &answers[i]}
			p, _, err := seen.claim(topic, part.Partition, replica.AnyEpoch)
			if asked.Topic == offsetsTopic {
				err = errInternal
			}
			if err == nil {
				d.Deletion, err = p.DeleteBefore(part.Offset)
			}
			if err == nil {
				pending, partitions = append(pending, d), append(partitions, p)
			}
			answers[i] = kmsg.DeleteRecordsResponseTopicPartition{Partition: part.Partition, LowWatermark: -1, ErrorCode: s.errorCode(err)}
		}
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: asked.Topic, Partitions: answers})
	}
	timeout := min(time.Duration(req.TimeoutMillis)*time.Millisecond, maxProduceWait)
	deadline := time.Now().Add(timeout)
	return s.replicas.Committed.Await(ctx, c, partitions, timeout, func(_ context.Context, last bool) (bool, error) {
		pending = slices.DeleteFunc(pending, func(d pendingDeletion) bool {
			done, lowWatermark, err := d.Done()
			if !done && last {
				err = whyUnfinished(deadline)
			}
			if d.answer.ErrorCode = s.errorCode(err); done && err == nil {
				d.answer.LowWatermark = lowWatermark
			}
			return done
		})
		return len(pending) == 0, nil
	})
}
