package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/metadata"
	"github.com/sluice/sluice/examples/broker/internal/placement"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

const useDefault = -1 // as a partition count or replication factor (KIP-464)

func createTopics(ctx context.Context, c *call, req *kmsg.CreateTopicsRequest, resp *kmsg.CreateTopicsResponse) error {
	if err := checkEntries(len(req.Topics)); err != nil {
		return err
	}
	ctx, cancel := waitFor(ctx, req.TimeoutMillis)
	defer cancel()
	created, errs := c.create(ctx, req.Topics, req.ValidateOnly)
	answered := map[string]bool{}
	for i, wanted := range req.Topics {
		if answered[wanted.Topic] {
			continue
		}
		answered[wanted.Topic] = true
		answer := kmsg.NewCreateTopicsResponseTopic()
		answer.Topic = wanted.Topic
		if answer.ErrorCode, answer.ErrorMessage = explain(errs[i]); errs[i] == nil {
			t := created[i]
			answer.NumPartitions, answer.ReplicationFactor = int32(len(t.Assignment)), int16(len(t.Assignment[0]))
			if !req.ValidateOnly {
				answer.TopicID = t.ID
			}
			for _, s := range c.topicSettings(t.Configs) {
				answer.Configs = append(answer.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: s.Name, Value: s.Value, Source: int8(s.Source)})
			}
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return nil
}

func (c *call) create(ctx context.Context, wanted []kmsg.CreateTopicsRequestTopic, validateOnly bool) ([]metadata.NewTopic, []error) {
	created, placer := make([]metadata.NewTopic, len(wanted)), &placer{modulo: c.ModuloPlacement}
	errs := change[metadata.NewTopic]{
		names: namesOf(wanted, func(t *kmsg.CreateTopicsRequestTopic) string { return t.Topic }),
		limit: maxTopicChanges, validateOnly: validateOnly,
		plan: func(image *metadata.Image, i int) (_ metadata.NewTopic, err error) {
			created[i], err = c.planTopic(image, placer, &wanted[i])
			return created[i], err
		},
		command: func(topics []metadata.NewTopic) *metadata.Command { return &metadata.Command{CreateTopics: topics} },
	}.make(ctx, c)
	for i, t := range created {
		if errs[i] == nil && !validateOnly {
			c.Logger.Info("created a topic", "topic", t.Name, "partitions", len(t.Assignment), "replicas", len(t.Assignment[0]))
		}
	}
	return created, errs
}

func (c *call) planTopic(image *metadata.Image, placer *placer, wanted *kmsg.CreateTopicsRequestTopic) (t metadata.NewTopic, err error) {
	if err := topicconfig.CheckNewName(wanted.Topic, image.Topic(wanted.Topic) != nil); err != nil {
		return t, err
	}
	t = metadata.NewTopic{Name: wanted.Topic, ID: metadata.NewID(), Configs: map[string]string{}}
	for _, config := range wanted.Configs {
		if config.Value == nil {
			return t, reject.With(kerr.InvalidConfig, "topic setting %.64q has a null value", config.Name)
		}
		t.Configs[config.Name] = *config.Value
	}
	partitions, replicationFactor := c.DefaultPartitions, c.DefaultReplicationFactor
	if t.Name == groups.OffsetsTopic {
		partitions, replicationFactor = c.offsetsDefaults(image, t.Configs)
	}
	if _, err := topicconfig.Parse(t.Configs, c.TopicDefaults); err != nil {
		return t, err
	}
	if len(wanted.ReplicaAssignment) > 0 {
		t.Assignment, err = manualAssignment(image, wanted)
		return t, err
	}
	if wanted.NumPartitions != useDefault {
		partitions = wanted.NumPartitions
	}
	if wanted.ReplicationFactor != useDefault {
		replicationFactor = int32(wanted.ReplicationFactor)
	}
	t.Assignment, err = placer.place(image, 0, int(partitions), int(replicationFactor))
	return t, err
}

func manualAssignment(image *metadata.Image, wanted *kmsg.CreateTopicsRequestTopic) ([][]int32, error) {
	if wanted.NumPartitions != useDefault || wanted.ReplicationFactor != useDefault {
		return nil, reject.With(kerr.InvalidRequest, "with a replica assignment, the partition count and replication factor must be -1")
	}
	assignment := make([][]int32, len(wanted.ReplicaAssignment))
	for _, a := range wanted.ReplicaAssignment {
		if a.Partition < 0 || int(a.Partition) >= len(assignment) || assignment[a.Partition] != nil {
			return nil, reject.With(kerr.InvalidReplicaAssignment, "partitions must be numbered 0 to %d, once each", len(assignment)-1)
		}
		assignment[a.Partition] = a.Replicas
	}
	return assignment, placement.CheckManual(candidates(image), assignment)
}
