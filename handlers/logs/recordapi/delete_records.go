package recordapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/internal/requests"
)

const upToHighWatermark = -1

var (
	errCompactOnly  = reject.With(kerr.PolicyViolation, "the topic's cleanup.policy is compact, without delete")
	errNotCommitted = reject.With(kerr.OffsetOutOfRange, "the offset is negative or above the high watermark")
)

// deleteRecords raises the start of logs (KIP-107), and answers once no failure could undo that.
func (s *server) deleteRecords(ctx context.Context, c *handlers.Call,
	req *kmsg.DeleteRecordsRequest, resp *kmsg.DeleteRecordsResponse,
) error {
	_, err := requests.CountPartitions(req.Topics, func(t *kmsg.DeleteRecordsRequestTopic) int {
		return len(t.Partitions)
	})
	if err != nil {
		return err
	}
	seen := partitionSet{}
	var changes []change
	for _, asked := range req.Topics {
		topic := s.topicNamed(asked.Topic).forWriting()
		answers := make([]kmsg.DeleteRecordsResponseTopicPartition, len(asked.Partitions))
		for i, part := range asked.Partitions {
			answer := &answers[i]
			answer.Partition = part.Partition
			fail := func(err error) { answer.ErrorCode, answer.LowWatermark = s.errorCode(err), -1 }
			var deleted Pending
			p, standing, err := seen.claim(topic, part.Partition, NoEpoch)
			if err == nil {
				deleted, err = deleteBefore(p, standing, part.Offset, &answer.LowWatermark)
			}
			if err != nil {
				fail(err)
			} else {
				changes = append(changes, change{p, deleted, fail})
			}
		}
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: asked.Topic, Partitions: answers})
	}
	timeout := req.TimeoutMillis
	if timeout <= 0 {
		timeout = remoteWait
	}
	return s.awaitChanges(ctx, c, changes, timeout)
}

func deleteBefore(p Partition, standing Standing, offset int64, lowWatermark *int64) (Pending, error) {
	if offset == upToHighWatermark {
		offset = standing.HighWatermark
	}
	switch {
	case standing.Config.Compact && !standing.Config.Delete:
		return nil, errCompactOnly
	case offset < 0 || offset > standing.HighWatermark:
		return nil, errNotCommitted
	}
	return p.DeleteBefore(offset, standing.LeaderEpoch, lowWatermark)
}
