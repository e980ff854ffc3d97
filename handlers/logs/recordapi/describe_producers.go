package recordapi

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/internal/requests"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// maxDescribed is the number of producers after which a reply describes no more partitions.
const maxDescribed = 100_000

var errDescribedEnough = reject.With(kerr.InvalidRequest,
	"the reply already describes %d producers; ask about fewer partitions", maxDescribed)

// describeProducers says what a replica knows of its producers (KIP-664). As in Kafka, it need not lead.
func (s *server) describeProducers(_ context.Context, _ *handlers.Call,
	req *kmsg.DescribeProducersRequest, resp *kmsg.DescribeProducersResponse,
) error {
	_, err := requests.CountPartitions(req.Topics, func(t *kmsg.DescribeProducersRequestTopic) int {
		return len(t.Partitions)
	})
	if err != nil {
		return err
	}
	described := 0
	for _, asked := range req.Topics {
		topic := s.topicNamed(asked.Topic)
		topic.err = cmp.Or(topicconfig.CheckName(asked.Topic), topic.err)
		answers := make([]kmsg.DescribeProducersResponseTopicPartition, len(asked.Partitions))
		for i, index := range asked.Partitions {
			answer := &answers[i]
			answer.Partition = index
			p, err := topic.partition(index)
			if err == nil && described >= maxDescribed {
				err = errDescribedEnough
			}
			if err != nil {
				answer.ErrorCode, answer.ErrorMessage = reject.Explain(s.refusal(err))
				continue
			}
			answer.ActiveProducers = p.Producers()
			described += len(answer.ActiveProducers)
		}
		resp.Topics = append(resp.Topics, kmsg.DescribeProducersResponseTopic{Topic: asked.Topic, Partitions: answers})
	}
	return nil
}
