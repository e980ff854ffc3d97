package recordapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/requests"
)

// offsetForLeaderEpoch says where an epoch ends, so that a consumer can tell whether records that it
// has read were truncated (KIP-320).
func (s *server) offsetForLeaderEpoch(_ context.Context, _ *handlers.Call,
	req *kmsg.OffsetForLeaderEpochRequest, resp *kmsg.OffsetForLeaderEpochResponse,
) error {
	_, err := requests.CountPartitions(req.Topics, func(t *kmsg.OffsetForLeaderEpochRequestTopic) int {
		return len(t.Partitions)
	})
	if err != nil {
		return err
	}
	seen := partitionSet{}
	for _, asked := range req.Topics {
		topic := s.topicNamed(asked.Topic)
		answers := make([]kmsg.OffsetForLeaderEpochResponseTopicPartition, len(asked.Partitions))
		for i, part := range asked.Partitions {
			found := unknownEpoch
			p, standing, err := seen.claim(topic, part.Partition, part.CurrentLeaderEpoch)
			if err == nil {
				found = endOfEpoch(p, standing, part.LeaderEpoch)
			}
			answers[i] = kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: part.Partition, ErrorCode: s.errorCode(err), LeaderEpoch: found.Epoch, EndOffset: found.End,
			}
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetForLeaderEpochResponseTopic{Topic: asked.Topic, Partitions: answers})
	}
	return nil
}

var unknownEpoch = EpochEnd{Epoch: NoEpoch, End: -1}

func endOfEpoch(p Partition, standing Standing, epoch int32) EpochEnd {
	switch {
	case epoch < 0 || epoch > standing.LeaderEpoch:
		return unknownEpoch
	case epoch == standing.LeaderEpoch: // the log does not know of it before the first write
		_, end := p.Bounds()
		return EpochEnd{Epoch: epoch, End: end}
	}
	return p.EndOfEpoch(epoch)
}
