package recordapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/protocol/records"
)

// An Intake takes records and keeps no logs. Its topics are known only by name.
type Intake struct {
	// Config says what a batch may be.
	Config *topicconfig.Config

	// Accept is given each valid batch on loan, off the workers and in its connection's order. It may
	// block. It returns the offset to report.
	Accept func(ctx context.Context, topic string, partition int32, b records.Batch) (int64, error)

	// NewProducerID returns an id that no producer has had.
	NewProducerID func() int64

	// Explain is as in [Config].
	Explain func(error) *records.Error
}

// Routes returns Produce and InitProducerId.
func (in Intake) Routes() []handlers.Route {
	return []handlers.Route{
		handlers.Typed(3, firstWithTopicIDs-1, in.produce),
		initProducerID(func(_ context.Context, _ *handlers.Call, answer func(int64, bool)) error {
			answer(in.NewProducerID(), true)
			return nil
		}, nil),
	}
}

func (in Intake) produce(ctx context.Context, c *handlers.Call, req *kmsg.ProduceRequest, resp *kmsg.ProduceResponse,
) error {
	if err := layOut(req, resp); err != nil {
		return err
	}
	return handlers.Go(ctx, c, func(ctx context.Context) (struct{}, error) {
		s, budget := server{Config: Config{Explain: in.Explain}}, requestBudget
		for i, sent := range req.Topics {
			for j, part := range sent.Partitions {
				answer := &resp.Topics[i].Partitions[j]
				offset, err := in.take(ctx, req, sent.Topic, &part, &budget)
				answer.BaseOffset = offset
				if err != nil {
					s.fail(answer, req.Version, err)
				}
			}
		}
		return struct{}{}, nil
	}, nil)
}

func (in Intake) take(ctx context.Context, req *kmsg.ProduceRequest, topic string,
	part *kmsg.ProduceRequestTopicPartition, budget *records.Budget,
) (int64, error) {
	if err := checkAcks(req.Acks); err != nil {
		return 0, err
	}
	valid, err := records.Validate(part.Records, rulesFor(in.Config, req.Version, budget))
	if err != nil {
		return 0, err
	}
	return in.Accept(ctx, topic, part.Partition, valid)
}
