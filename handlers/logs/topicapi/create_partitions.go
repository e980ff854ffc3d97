package topicapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/internal/placement"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

func (s *Server) createPartitions(ctx context.Context,
	req *kmsg.CreatePartitionsRequest, resp *kmsg.CreatePartitionsResponse,
) error {
	if err := CheckEntries(len(req.Topics)); err != nil {
		return err
	}
	ctx, cancel := WithTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	placer := &placer{modulo: s.ModuloPlacement}
	errs := change[topicconfig.NewPartitions]{
		names:        namesOf(req.Topics, func(t *kmsg.CreatePartitionsRequestTopic) string { return t.Topic }),
		validateOnly: req.ValidateOnly,
		plan: func(view View, i int) (topicconfig.NewPartitions, error) {
			return planPartitions(view, placer, &req.Topics[i])
		},
		command: func(added []topicconfig.NewPartitions) Changes { return Changes{AddPartitions: added} },
	}.make(ctx, s)
	for i, err := range errs {
		answer := kmsg.CreatePartitionsResponseTopic{Topic: req.Topics[i].Topic}
		answer.ErrorCode, answer.ErrorMessage = reject.Explain(err)
		resp.Topics = append(resp.Topics, answer)
	}
	return nil
}

func planPartitions(view View, placer *placer, wanted *kmsg.CreatePartitionsRequestTopic,
) (topicconfig.NewPartitions, error) {
	t, err := topicNamed(view, wanted.Topic)
	if err != nil {
		return topicconfig.NewPartitions{}, err
	}
	added, total := topicconfig.NewPartitions{TopicID: t.ID, From: t.Partitions}, int(wanted.Count)
	switch {
	case t.Internal:
		err = errInternalTopic
	case total <= added.From:
		err = reject.With(kerr.InvalidPartitions,
			"the topic already has %d partitions, and %d would not be more", added.From, total)
	case wanted.Assignment == nil:
		added.Assignment, err = placer.place(view, added.From, total, t.ReplicationFactor)
	case len(wanted.Assignment) != total-added.From:
		err = reject.With(kerr.InvalidReplicaAssignment,
			"%d partitions are to be added, but %d are assigned", total-added.From, len(wanted.Assignment))
	default:
		for _, a := range wanted.Assignment {
			added.Assignment = append(added.Assignment, a.Replicas)
		}
		err = placement.CheckManual(candidates(view), added.Assignment)
	}
	return added, err
}
