package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/metadata"
	"github.com/sluice/sluice/examples/broker/internal/placement"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers/groups"
)

func createPartitions(ctx context.Context, c *call, req *kmsg.CreatePartitionsRequest, resp *kmsg.CreatePartitionsResponse) error {
	if err := checkEntries(len(req.Topics)); err != nil {
		return err
	}
	ctx, cancel := waitFor(ctx, req.TimeoutMillis)
	defer cancel()
	placer := &placer{modulo: c.ModuloPlacement}
	errs := change[metadata.NewPartitions]{
		names: namesOf(req.Topics, func(t *kmsg.CreatePartitionsRequestTopic) string { return t.Topic }),
		limit: maxTopicChanges, validateOnly: req.ValidateOnly,
		plan: func(image *metadata.Image, i int) (metadata.NewPartitions, error) {
			return planPartitions(image, placer, &req.Topics[i])
		},
		command: func(added []metadata.NewPartitions) *metadata.Command { return &metadata.Command{AddPartitions: added} },
	}.make(ctx, c)
	for i, err := range errs {
		answer := kmsg.CreatePartitionsResponseTopic{Topic: req.Topics[i].Topic}
		answer.ErrorCode, answer.ErrorMessage = explain(err)
		resp.Topics = append(resp.Topics, answer)
	}
	return nil
}

func planPartitions(image *metadata.Image, placer *placer, wanted *kmsg.CreatePartitionsRequestTopic) (metadata.NewPartitions, error) {
	t, err := topicNamed(image, wanted.Topic)
	if err != nil {
		return metadata.NewPartitions{}, err
	}
	added, total := metadata.NewPartitions{TopicID: t.ID, From: len(t.Partitions)}, int(wanted.Count)
	switch {
	case t.Name == groups.OffsetsTopic:
		err = errInternalTopic
	case total <= added.From:
		err = reject.With(kerr.InvalidPartitions, "the topic already has %d partitions, and %d would not be more", added.From, total)
	case len(wanted.Assignment) == 0:
		added.Assignment, err = placer.place(image, added.From, total, len(t.Partitions[0].Target()))
	case len(wanted.Assignment) != total-added.From:
		err = reject.With(kerr.InvalidReplicaAssignment, "%d partitions are to be added, but %d are assigned", total-added.From, len(wanted.Assignment))
	default:
		for _, a := range wanted.Assignment {
			added.Assignment = append(added.Assignment, a.Replicas)
		}
		err = placement.CheckManual(candidates(image), added.Assignment)
	}
	return added, err
}
