package recordapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/commitlog"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/handlers"
)

// offsetForLeaderEpoch says where an epoch ends, so that a consumer can tell
// whether records that it has read were truncated (KIP-320).
func (s *server) offsetForLeaderEpoch(_ context.Context, _ *handlers.Call, req *kmsg.OffsetForLeaderEpochRequest, resp *kmsg.OffsetForLeaderEpochResponse) error {
	if err := checkEntries(req.Topics, func(t *kmsg.OffsetForLeaderEpochRequestTopic) int { return len(t.Partitions) }); err != nil {
		return err
	}
	seen := partitionSet{}
	for _, asked := range req.Topics {
		topic := s.replicas.Topic(asked.Topic)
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

var unknownEpoch = commitlog.EpochEnd{Epoch: commitlog.NoEpoch, End: -1}

func endOfEpoch(p *replica.Partition, standing replica.Standing, epoch int32) commitlog.EpochEnd {
	switch {
	case epoch < 0 || epoch > standing.LeaderEpoch:
		return unknownEpoch
	case epoch == standing.LeaderEpoch: // the log does not know of it before the first write
		return commitlog.EpochEnd{Epoch: epoch, End: p.Log().Bounds().End}
	}
	return p.Log().EndOfEpoch(epoch)
}
