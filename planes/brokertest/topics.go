package brokertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/protocol/records"
)

// CreateTopic makes a topic that does not exist yet.
func (b *Broker) CreateTopic(topic string, partitions int32) {
	b.t.Helper()
	b.must(fmt.Sprintf("creating topic %q", topic), func(ctx context.Context) error {
		return b.endpoint.CreateTopic(ctx, topic, partitions, nil)
	})
}

// Seed is [Broker.SeedRecords] for records that have only a value.
func (b *Broker) Seed(topic string, partition int32, values ...string) {
	b.t.Helper()
	all := make([]records.Record, len(values))
	for i, value := range values {
		all[i].Value = []byte(value)
	}
	b.SeedRecords(topic, partition, all...)
}

// SeedRecords appends records to a partition as one batch. A record without a timestamp gets the present
// time. If the topic is missing, it is created with just enough partitions. No fault applies.
func (b *Broker) SeedRecords(topic string, partition int32, all ...records.Record) {
	b.t.Helper()
	all = slices.Clone(all)
	for i := range all {
		if all[i].Timestamp == 0 {
			all[i].Timestamp = time.Now().UnixMilli()
		}
	}
	b.must(fmt.Sprintf("seeding partition %d of %q", partition, topic), func(ctx context.Context) error {
		if partition < 0 {
			return kerr.UnknownTopicOrPartition
		}
		err := b.endpoint.CreateTopic(ctx, topic, partition+1, nil)
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return err
		}
		if len(all) == 0 {
			return nil
		}
		batch, err := records.Build(records.None, all...)
		if err == nil {
			_, err = b.endpoint.Append(ctx, topic, partition, batch)
		}
		return err
	})
}

// Records returns a copy of all that a partition holds, or nothing if there is no such partition.
// As for a read_uncommitted consumer, that includes the records of open and aborted transactions.
func (b *Broker) Records(topic string, partition int32) []records.Record {
	b.t.Helper()
	all, _ := b.read(topic, partition)
	return all
}

// Values returns the values of all of a topic's records, one partition after another, or nothing if there
// is no such topic.
func (b *Broker) Values(topic string) (values []string) {
	b.t.Helper()
	for partition := int32(0); ; partition++ {
		all, exists := b.read(topic, partition)
		if !exists {
			return values
		}
		for _, r := range all {
			values = append(values, string(r.Value))
		}
	}
}

func (b *Broker) read(topic string, partition int32) (all []records.Record, exists bool) {
	b.t.Helper()
	b.must(fmt.Sprintf("reading partition %d of %q", partition, topic), func(ctx context.Context) error {
		const logStart = -1
		for next := int64(logStart); ; {
			batches, err := b.endpoint.Read(ctx, topic, partition, next)
			if errors.Is(err, kerr.UnknownTopicOrPartition) {
				return nil
			}
			exists = true
			if err != nil || len(batches) == 0 {
				return err
			}
			for _, batch := range batches {
				for r, err := range slices.Clone(batch).Records() {
					if err != nil {
						return err
					}
					if len(all) > 0 || !b.isDeleted(ctx, topic, partition, r.Offset) {
						all = append(all, r)
					}
				}
				next = batch.LastOffset() + 1
			}
		}
	})
	return all, exists
}

// isDeleted is for the first batch, within which DeleteRecords may have left the log's start.
func (b *Broker) isDeleted(ctx context.Context, topic string, partition int32, offset int64) bool {
	_, err := b.endpoint.Read(ctx, topic, partition, offset)
	return errors.Is(err, kerr.OffsetOutOfRange)
}

// TopicName finds a topic by its id. Give it to Call.RefuseTopics in [Broker.Intercept].
func (b *Broker) TopicName(id [16]byte) (name string, known bool) { return b.endpoint.TopicName(id) }

// MoveLeader makes a node lead a partition, in a new leader epoch. The old leader then refuses its clients.
func (b *Broker) MoveLeader(topic string, partition, node int32) {
	b.t.Helper()
	b.must(fmt.Sprintf("moving partition %d of %q", partition, topic), func(ctx context.Context) error {
		return b.endpoint.MoveLeader(ctx, topic, partition, node)
	})
}
