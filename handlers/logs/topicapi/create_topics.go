package topicapi

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/internal/placement"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

const useDefault = -1 // as a partition count or replication factor (KIP-464)

func (s *Server) createTopics(ctx context.Context, req *kmsg.CreateTopicsRequest, resp *kmsg.CreateTopicsResponse,
) error {
	if err := CheckEntries(len(req.Topics)); err != nil {
		return err
	}
	ctx, cancel := WithTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	created, errs := s.create(ctx, req.Topics, req.ValidateOnly)
	answered, inherited := map[string]bool{}, inheritedSettings(s.Cluster.Current())
	for i, wanted := range req.Topics {
		if answered[wanted.Topic] {
			continue
		}
		answered[wanted.Topic] = true
		answer := kmsg.NewCreateTopicsResponseTopic()
		answer.Topic, answer.Configs = wanted.Topic, []kmsg.CreateTopicsResponseTopicConfig{}
		if answer.ErrorCode, answer.ErrorMessage = reject.Explain(errs[i]); errs[i] == nil {
			t := created[i]
			answer.NumPartitions, answer.ReplicationFactor = int32(len(t.Assignment)), int16(len(t.Assignment[0]))
			answer.TopicID = t.ID
			for _, setting := range inherited.with(t.Configs) {
				answer.Configs = append(answer.Configs, kmsg.CreateTopicsResponseTopicConfig{
					Name: setting.Name, Value: setting.Value, Source: int8(setting.Source),
				})
			}
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return nil
}

// Create creates one topic as CreateTopics would.
func (s *Server) Create(ctx context.Context, wanted kmsg.CreateTopicsRequestTopic) error {
	_, errs := s.create(ctx, []kmsg.CreateTopicsRequestTopic{wanted}, false)
	return errs[0]
}

func (s *Server) create(ctx context.Context, wanted []kmsg.CreateTopicsRequestTopic, validateOnly bool,
) ([]topicconfig.NewTopic, []error) {
	created, placer := make([]topicconfig.NewTopic, len(wanted)), &placer{modulo: s.ModuloPlacement}
	var similar collisions
	errs := change[topicconfig.NewTopic]{
		names:        namesOf(wanted, func(t *kmsg.CreateTopicsRequestTopic) string { return t.Topic }),
		validateOnly: validateOnly,
		plan: func(view View, i int) (_ topicconfig.NewTopic, err error) {
			created[i], err = s.planTopic(view, placer, &similar, &wanted[i])
			return created[i], err
		},
		command: func(topics []topicconfig.NewTopic) Changes { return Changes{CreateTopics: topics} },
	}.make(ctx, s)
	for i, t := range created {
		if errs[i] == nil && !validateOnly {
			s.logChange("created a topic", "topic", t.Name, "partitions", len(t.Assignment), "replicas", len(t.Assignment[0]))
		}
	}
	return created, errs
}

func (s *Server) planTopic(view View, placer *placer, similar *collisions, wanted *kmsg.CreateTopicsRequestTopic,
) (t topicconfig.NewTopic, err error) {
	_, taken := view.Topic(wanted.Topic)
	if err := topicconfig.CheckNewName(wanted.Topic, taken); err != nil {
		return t, err
	}
	// A client's topic must not be able to keep one of the server's own from being made.
	if err := similar.check(view, wanted.Topic); err != nil && !strings.HasPrefix(wanted.Topic, "__") {
		return t, err
	}
	t = topicconfig.NewTopic{Name: wanted.Topic, ID: topicconfig.NewID(), Configs: map[string]string{}}
	for _, config := range wanted.Configs {
		if config.Value == nil {
			return t, reject.With(kerr.InvalidConfig, "topic setting %.64q has a null value", config.Name)
		}
		if t.Configs[config.Name], err = s.toStore(config.Name, *config.Value); err != nil {
			return t, err
		}
	}
	partitions, replicationFactor := view.Shape(t.Name, t.Configs)
	if err := topicconfig.Validate(t.Configs, view.TopicDefaults()); err != nil {
		return t, err
	}
	if len(wanted.ReplicaAssignment) > 0 {
		t.Assignment, err = manualAssignment(view, wanted)
		return t, err
	}
	if wanted.NumPartitions != useDefault {
		partitions = wanted.NumPartitions
	}
	if wanted.ReplicationFactor != useDefault {
		replicationFactor = int32(wanted.ReplicationFactor)
	}
	t.Assignment, err = placer.place(view, 0, int(partitions), int(replicationFactor))
	return t, err
}

func manualAssignment(view View, wanted *kmsg.CreateTopicsRequestTopic) ([][]int32, error) {
	if wanted.NumPartitions != useDefault || wanted.ReplicationFactor != useDefault {
		return nil, reject.With(kerr.InvalidRequest,
			"with a replica assignment, the partition count and replication factor must be -1")
	}
	assignment := make([][]int32, len(wanted.ReplicaAssignment))
	for _, a := range wanted.ReplicaAssignment {
		if a.Partition < 0 || int(a.Partition) >= len(assignment) || assignment[a.Partition] != nil {
			return nil, reject.With(kerr.InvalidReplicaAssignment,
				"partitions must be numbered 0 to %d, once each", len(assignment)-1)
		}
		assignment[a.Partition] = a.Replicas
	}
	return assignment, placement.CheckManual(candidates(view), assignment)
}
