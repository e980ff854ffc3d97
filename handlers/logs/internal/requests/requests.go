// Package requests has the rules that the routes of package recordapi share with a sink's.
package requests

import (
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/protocol/records"
)

const (
	// MaxEntries caps the topics, and the partitions, that one request names.
	MaxEntries = 20_000

	// Budget is how many bytes of records one request may have decompressed or searched.
	Budget records.Budget = 256 << 20

	// AcksAll asks that every in-sync replica have a write.
	AcksAll = -1

	// FirstWithTopicIDs is the version from which Produce and Fetch name topics by id (KIP-516).
	FirstWithTopicIDs = 13

	firstProduceWithStorageError = 4
	firstProduceWithZstd         = 7 // KIP-110
)

var errAcks = reject.With(kerr.InvalidRequiredAcks, "acks must be 0, 1 or -1 (all)")

// ForOldClient replaces the code for a storage failure with one that clients from before it retry on (KIP-112).
func ForOldClient(code int16) int16 {
	if code == kerr.KafkaStorageError.Code {
		return kerr.NotLeaderForPartition.Code
	}
	return code
}

// CountPartitions returns an error, which closes the connection, if a request names too much to be answered.
func CountPartitions[T any](topics []T, partitionsOf func(*T) int) (partitions int, err error) {
	for i := range topics {
		partitions += partitionsOf(&topics[i])
	}
	if len(topics) > MaxEntries || partitions > MaxEntries {
		return 0, fmt.Errorf("the request names %d topics and %d partitions; the limit for each is %d",
			len(topics), partitions, MaxEntries)
	}
	return partitions, nil
}

// LayOut gives resp an answer for each partition of req.
func LayOut(req *kmsg.ProduceRequest, resp *kmsg.ProduceResponse) error {
	count, err := CountPartitions(req.Topics, func(t *kmsg.ProduceRequestTopic) int { return len(t.Partitions) })
	if err != nil {
		return err
	}
	resp.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	spare := make([]kmsg.ProduceResponseTopicPartition, count)
	for i, sent := range req.Topics {
		answers := spare[:len(sent.Partitions):len(sent.Partitions)]
		spare = spare[len(answers):]
		for j := range answers {
			answers[j].Default()
			answers[j].Partition = sent.Partitions[j].Partition
		}
		resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: sent.Topic, TopicID: sent.TopicID, Partitions: answers}
	}
	return nil
}

// CheckAcks refuses a value that Kafka does not define.
func CheckAcks(acks int16) error {
	if acks < AcksAll || acks > 1 {
		return errAcks
	}
	return nil
}

// Rules returns what a topic and a version of Produce ask of a batch.
func Rules(config *topicconfig.Config, version int16, budget *records.Budget) records.Rules {
	now := time.Now().UnixMilli()
	rules := records.Rules{
		MaxBytes:    max(config.MaxMessageBytes, 1), // the setting's 0 admits nothing
		RefuseZstd:  version < firstProduceWithZstd,
		RequireKeys: config.Compact,
		Earliest:    now - config.TimestampBeforeMillis,
		Latest:      now + min(config.TimestampAfterMillis, math.MaxInt64-now),
		Budget:      budget,

		Compression: config.Compression, MaxInflatedRecordBytes: config.MaxInflatedRecordBytes,
	}
	if config.LogAppendTime {
		rules.AppendTime = now
	}
	return rules
}

// Fail makes answer tell a producer of a refusal, in a code that its version knows.
func Fail(answer *kmsg.ProduceResponseTopicPartition, version int16, refusal *records.Error) {
	refusal.Fill(answer)
	if version < firstProduceWithStorageError {
		answer.ErrorCode = ForOldClient(answer.ErrorCode)
	}
}
