package logs

import (
	"bytes"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol/records"
)

// CreateTopic does what a client's CreateTopics would. Settings may be nil. If the topic exists, the
// error matches kerr.TopicAlreadyExists.
func (e *Endpoint) CreateTopic(ctx context.Context, name string, partitions int32, settings map[string]string) error {
	wanted := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}
	for key, value := range settings {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	return node{e: e}.topics(arrival{}).Create(ctx, wanted)
}

// TopicName finds a topic by its id. It is a [handlers.TopicNames], for middleware.
func (e *Endpoint) TopicName(id [16]byte) (name string, known bool) { return e.catalog.NameOf(id) }

// Append writes a copy of a batch, such as one from [records.Build], and returns its first offset once
// it is stored. The topic's limits on sizes, keys and timestamps do not apply. If ctx ends first,
// the batch may be stored all the same.
func (e *Endpoint) Append(ctx context.Context, topic string, partition int32, b records.Batch) (int64, error) {
	p, err := e.catalog.named(topic).partition(partition)
	if err != nil {
		return 0, err
	}
	b, err = records.Validate(bytes.Clone(b), records.Rules{})
	if err != nil {
		return 0, err
	}
	if err := (&replica{p, anyNode}).accept(b, nil); err != nil {
		return 0, err
	}
	return b.BaseOffset(), e.writer.sync(ctx)
}

// Read returns about 1 MiB of a partition's batches, from the one that holds offset, or none at the
// log's end. They must not be changed. An offset of -1 stands for the log's start. As for a
// read_uncommitted consumer, they include markers, and open and aborted transactions.
func (e *Endpoint) Read(ctx context.Context, topic string, partition int32, offset int64) ([]records.Batch, error) {
	p, err := e.catalog.named(topic).partition(partition)
	if err != nil {
		return nil, err
	}
	if offset == -1 {
		offset = p.start.Load()
	}
	run, err := p.readFrom(ctx, offset)
	return slices.Collect(records.Batches(run)), err
}

// MoveLeader makes one of [Options.Nodes] lead a partition, in a new leader epoch.
func (e *Endpoint) MoveLeader(ctx context.Context, topic string, partition, node int32) error {
	if err := e.checkNode(node); err != nil {
		return err
	}
	if err := e.catalog.moveLeader(topic, partition, node); err != nil {
		return err
	}
	return e.catalog.settle(ctx)
}
