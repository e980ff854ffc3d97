package recordapi

import (
	"context"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/protocol/records"
)

const (
	acksAll = -1

	firstProduceWithStorageError = 4
	firstProduceWithZstd         = 7 // KIP-110

	// remoteWait is for writes that Kafka makes at once, and for which a client may name no timeout.
	remoteWait = 30_000 // milliseconds
)

var errAcks = reject.With(kerr.InvalidRequiredAcks, "acks must be 0, 1 or -1 (all)")

type produceAnswer = kmsg.ProduceResponseTopicPartition

// produce validates and appends one batch per partition, and answers once all are as safe as was asked.
func (s *server) produce(ctx context.Context, c *handlers.Call, req *kmsg.ProduceRequest, resp *kmsg.ProduceResponse,
) error {
	if err := layOut(req, resp); err != nil {
		return err
	}
	budget, seen, version := requestBudget, partitionSet{}, req.Version
	var changes []change
	for i, sent := range req.Topics {
		topic := s.topicFor(version, sent.Topic, sent.TopicID).forWriting()
		if err := checkAcks(req.Acks); err != nil {
			topic.err = err
		}
		for j, part := range sent.Partitions {
			answer := &resp.Topics[i].Partitions[j]
			var written Pending
			p, standing, err := seen.claim(topic, part.Partition, NoEpoch)
			if err == nil {
				written, err = write(p, part.Records, rulesFor(standing.Config, version, &budget), req.Acks, answer)
			}
			done := err != nil || req.Acks == 0 && !s.Remote
			if !done {
				done, err = written()
			}
			if err != nil {
				s.fail(answer, version, err)
			} else if !done {
				changes = append(changes, change{p, written, func(err error) { s.fail(answer, version, err) }})
			}
		}
	}
	timeout := req.TimeoutMillis
	switch {
	case !s.Remote:
		// Otherwise waiting writes would fill the byte budget, and keep out the fetches that they wait for.
		c.ReleaseFrame()
	case req.Acks == 0 || req.Acks == 1 && timeout <= 0:
		timeout = remoteWait
	}
	return s.awaitChanges(ctx, c, changes, timeout)
}

// layOut gives resp an answer for each partition of req.
func layOut(req *kmsg.ProduceRequest, resp *kmsg.ProduceResponse) error {
	count, err := countPartitions(req.Topics, func(t *kmsg.ProduceRequestTopic) int { return len(t.Partitions) })
	if err != nil {
		return err
	}
	resp.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	spare := make([]produceAnswer, count)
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

func checkAcks(acks int16) error {
	if acks < acksAll || acks > 1 {
		return errAcks
	}
	return nil
}

func rulesFor(config *topicconfig.Config, version int16, budget *records.Budget) records.Rules {
	now := time.Now().UnixMilli()
	rules := records.Rules{
		MaxBytes:    max(config.MaxMessageBytes, 1), // the setting's 0 admits nothing
		RefuseZstd:  version < firstProduceWithZstd,
		RequireKeys: config.Compact,
		Earliest:    now - config.TimestampBeforeMillis,
		Latest:      now + min(config.TimestampAfterMillis, math.MaxInt64-now),
		Budget:      budget,
	}
	if config.LogAppendTime {
		rules.AppendTime = now
	}
	return rules
}

func write(p Partition, raw []byte, rules records.Rules, acks int16, answer *produceAnswer) (Pending, error) {
	valid, err := records.Validate(raw, rules)
	if err != nil {
		return nil, err
	}
	offset, written, err := p.Append(valid, acks == acksAll)
	if err != nil {
		return nil, err
	}
	answer.BaseOffset = offset
	answer.LogStartOffset, _ = p.Bounds()
	if rules.AppendTime != 0 {
		answer.LogAppendTime = rules.AppendTime
	}
	return written, nil
}

func (s *server) fail(answer *produceAnswer, version int16, err error) {
	s.refusal(err).Fill(answer)
	if version < firstProduceWithStorageError {
		answer.ErrorCode = forOldClient(answer.ErrorCode)
	}
}
