package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/batch"
	"github.com/sluice/sluice/examples/broker/internal/commitlog"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/topic"
	"github.com/sluice/sluice/handlers"
)

var errAcks = reject.With(kerr.InvalidRequiredAcks, "acks must be 0, 1 or -1 (all)")

// produce validates and appends one batch per partition. With one replica,
// acks=all is met as soon as acks=1 is.
func (b *Broker) produce(_ context.Context, c *handlers.Call, req *kmsg.ProduceRequest, resp *kmsg.ProduceResponse) error {
	if err := checkEntries(req.Topics, func(t *kmsg.ProduceRequestTopic) int { return len(t.Partitions) }); err != nil {
		return err
	}
	budget, seen := requestBudget, logSet{}
	resp.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	for i, sent := range req.Topics {
		found := b.topicFor(req.Version, sent.Topic, sent.TopicID)
		if req.Acks < -1 || req.Acks > 1 {
			found.err = errAcks
		}
		answers := make([]kmsg.ProduceResponseTopicPartition, len(sent.Partitions))
		for j, p := range sent.Partitions {
			answer := &answers[j]
			answer.Default()
			answer.Partition, answer.BaseOffset = p.Partition, -1
			log, err := seen.claim(found, p.Partition, anyEpoch)
			if err == nil {
				err = b.store(log, p.Records, rulesFor(&found.topic.Config, req.Version), &budget, answer)
			}
			answer.ErrorCode, answer.ErrorMessage = b.explain(err)
		}
		resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: sent.Topic, TopicID: sent.TopicID, Partitions: answers}
	}
	c.ReleaseFrame() // the reply may have to wait for a slow reader; the records need not
	return nil
}

func rulesFor(config *topic.Config, version int16) batch.Rules {
	return batch.Rules{
		MaxBytes:      config.MaxMessageBytes,
		AllowZstd:     version >= 7,
		LogAppendTime: config.LogAppendTime,
		Now:           time.Now().UnixMilli(),
		MaxBefore:     config.TimestampBeforeMillis,
		MaxAfter:      config.TimestampAfterMillis,
	}
}

func (b *Broker) store(log *commitlog.Log, records []byte, rules batch.Rules, budget *batch.Budget, answer *kmsg.ProduceResponseTopicPartition) error {
	valid, err := batch.Validate(records, rules, budget)
	if err != nil {
		return err
	}
	offset, err := log.Append(valid, leaderEpoch)
	if err != nil {
		return err
	}
	b.appends.Notify(log)
	answer.BaseOffset, answer.LogStartOffset = offset, log.Bounds().Start
	if rules.LogAppendTime {
		answer.LogAppendTime = rules.Now
	}
	return nil
}
