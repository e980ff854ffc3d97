package api

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/topic"
	"github.com/sluice/sluice/handlers"
)

const (
	useDefault = -1 // as a partition count or replication factor (KIP-464)

	// maxCreations bounds one request's work: each topic costs two disk flushes.
	maxCreations = 500
)

// createTopics answers once the topics are on disk, so it has no use for the timeout.
func (b *Broker) createTopics(_ context.Context, _ *handlers.Call, req *kmsg.CreateTopicsRequest, resp *kmsg.CreateTopicsResponse) error {
	if len(req.Topics) > maxEntries {
		return fmt.Errorf("the request names %d topics; the limit is %d", len(req.Topics), maxEntries)
	}
	mentions := make(map[string]int, len(req.Topics))
	for _, wanted := range req.Topics {
		mentions[wanted.Topic]++
	}
	for _, wanted := range req.Topics {
		answer := kmsg.NewCreateTopicsResponseTopic()
		answer.Topic = wanted.Topic
		var err error
		switch count := mentions[wanted.Topic]; {
		case count == 0: // already answered
			continue
		case len(req.Topics) > maxCreations:
			err = reject.With(kerr.PolicyViolation, "one request may create at most %d topics", maxCreations)
		case count > 1:
			err = reject.With(kerr.InvalidRequest, "the request names this topic %d times", count)
		default:
			err = b.createTopic(&wanted, req.ValidateOnly, &answer)
		}
		delete(mentions, wanted.Topic)
		answer.ErrorCode, answer.ErrorMessage = b.explain(err)
		resp.Topics = append(resp.Topics, answer)
	}
	return nil
}

func (b *Broker) createTopic(wanted *kmsg.CreateTopicsRequestTopic, validateOnly bool, answer *kmsg.CreateTopicsResponseTopic) (err error) {
	spec := topic.Spec{Name: wanted.Topic}
	if spec.Partitions, err = b.partitionCount(wanted); err != nil {
		return err
	}
	if spec.Overrides, err = overrides(wanted.Configs); err != nil {
		return err
	}
	if validateOnly {
		if err := b.Dir.CheckCreate(spec); err != nil {
			return err
		}
	} else {
		created, err := b.Dir.Create(spec)
		if err != nil {
			return err
		}
		answer.TopicID = created.ID
	}
	answer.NumPartitions, answer.ReplicationFactor = spec.Partitions, 1
	for name, value := range b.Dir.TopicDefaults().Settings(spec.Overrides) {
		source := kmsg.ConfigSourceDefaultConfig
		if _, overridden := spec.Overrides[name]; overridden {
			source = kmsg.ConfigSourceDynamicTopicConfig
		} else if b.Dir.TopicDefaults()[name] != "" {
			source = kmsg.ConfigSourceStaticBrokerConfig
		}
		answer.Configs = append(answer.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: name, Value: &value, Source: int8(source)})
	}
	return nil
}

// partitionCount also checks that every replica asked for would be on this broker.
func (b *Broker) partitionCount(wanted *kmsg.CreateTopicsRequestTopic) (int32, error) {
	switch manual := len(wanted.ReplicaAssignment) > 0; {
	case manual && (wanted.NumPartitions != useDefault || wanted.ReplicationFactor != useDefault):
		return 0, reject.With(kerr.InvalidRequest, "with a replica assignment, the partition count and replication factor must be -1")
	case manual:
		return int32(len(wanted.ReplicaAssignment)), b.checkAssignment(wanted.ReplicaAssignment)
	case wanted.ReplicationFactor != useDefault && wanted.ReplicationFactor != 1:
		return 0, reject.With(kerr.InvalidReplicationFactor, "the replication factor cannot be %d in a cluster of 1 broker", wanted.ReplicationFactor)
	case wanted.NumPartitions == useDefault:
		return b.DefaultPartitions, nil
	}
	return wanted.NumPartitions, nil
}

func (b *Broker) checkAssignment(assignment []kmsg.CreateTopicsRequestTopicReplicaAssignment) error {
	assigned := make([]bool, len(assignment))
	for _, a := range assignment {
		if a.Partition < 0 || int(a.Partition) >= len(assigned) || assigned[a.Partition] {
			return reject.With(kerr.InvalidReplicaAssignment, "partitions must be numbered 0 to %d, once each", len(assigned)-1)
		}
		if !slices.Equal(a.Replicas, []int32{b.NodeID}) {
			return reject.With(kerr.InvalidReplicaAssignment, "partition %d must have one replica, on broker %d", a.Partition, b.NodeID)
		}
		assigned[a.Partition] = true
	}
	return nil
}

func overrides(configs []kmsg.CreateTopicsRequestTopicConfig) (map[string]string, error) {
	values := map[string]string{}
	for _, config := range configs {
		if config.Value == nil {
			return nil, reject.With(kerr.InvalidConfig, "topic setting %.64q has a null value", config.Name)
		}
		values[config.Name] = *config.Value
	}
	return values, nil
}
