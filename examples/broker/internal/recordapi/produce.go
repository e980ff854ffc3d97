package recordapi

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/replica"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/protocol/records"
)

const (
	acksAll = -1

	// maxProduceWait caps the timeout that a request names.
	maxProduceWait = 5 * time.Minute
)

var (
	errAcks     = reject.With(kerr.InvalidRequiredAcks, "acks must be 0, 1 or -1 (all)")
	errTimedOut = reject.With(kerr.RequestTimedOut, "the batch was written, but not replicated or synced in time")
	errStopping = reject.With(kerr.NotLeaderForPartition, "the batch was written, but the broker is stopping")
)

// A pendingWrite has been appended, and waits for replicas or for the disk.
type pendingWrite struct {
	replica.Write
	answer *kmsg.ProduceResponseTopicPartition
}

// produce validates and appends one batch per partition, and answers once all are as safe as was asked.
func (s *server) produce(ctx context.Context, c *handlers.Call, req *kmsg.ProduceRequest, resp *kmsg.ProduceResponse) error {
	if err := checkEntries(req.Topics, func(t *kmsg.ProduceRequestTopic) int { return len(t.Partitions) }); err != nil {
		return err
	}
	budget, seen := requestBudget, partitionSet{}
	var pending []pendingWrite
	resp.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	for i, sent := range req.Topics {
		topic := s.topicFor(req.Version, sent.Topic, sent.TopicID)
		answers := make([]kmsg.ProduceResponseTopicPartition, len(sent.Partitions))
		for j, part := range sent.Partitions {
			w := pendingWrite{answer: &answers[j]}
			w.answer.Default()
			w.answer.Partition = part.Partition
			p, standing, err := seen.claim(topic, part.Partition, replica.AnyEpoch)
			if req.Acks < acksAll || req.Acks > 1 {
				err = errAcks
			} else if topic.Name() == offsetsTopic {
				err = errInternal
			}
			if err == nil {
				err = w.store(p, part.Records, rulesFor(standing.Config, req.Version, &budget), req.Acks)
			}
			if err != nil {
				s.fail(w.answer, err)
			} else if req.Acks != 0 && !s.settle(w) {
				pending = append(pending, w)
			}
		}
		resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: sent.Topic, TopicID: sent.TopicID, Partitions: answers}
	}
	timeout := min(time.Duration(req.TimeoutMillis)*time.Millisecond, maxProduceWait)
	// Otherwise waiting writes would fill the byte budget, and keep out the fetches that they wait for.
	c.ReleaseFrame()
	if len(pending) == 0 {
		return nil
	}
	return s.awaitWrites(ctx, c, pending, timeout)
}

func rulesFor(config *topicconfig.Config, version int16, budget *records.Budget) records.Rules {
	now := time.Now().UnixMilli()
	rules := records.Rules{
		MaxBytes:    max(config.MaxMessageBytes, 1), // the setting's 0 admits nothing
		RefuseZstd:  version < 7,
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

func (w *pendingWrite) store(p *replica.Partition, raw []byte, rules records.Rules, acks int16) error {
	valid, err := records.Validate(raw, rules)
	if err != nil {
		return err
	}
	if w.Write, err = p.Append(valid, acks == acksAll); err != nil {
		return err
	}
	w.answer.BaseOffset, w.answer.LogStartOffset = w.BaseOffset, p.Log().Bounds().Start
	if rules.AppendTime != 0 {
		w.answer.LogAppendTime = rules.AppendTime
	}
	return nil
}

func (s *server) awaitWrites(ctx context.Context, c *handlers.Call, pending []pendingWrite, timeout time.Duration) error {
	partitions := make([]*replica.Partition, len(pending))
	for i, w := range pending {
		partitions[i] = w.Partition
	}
	deadline := time.Now().Add(timeout)
	return s.replicas.Committed.Await(ctx, c, partitions, timeout, func(_ context.Context, last bool) (bool, error) {
		if pending = slices.DeleteFunc(pending, s.settle); last {
			for _, w := range pending {
				s.fail(w.answer, whyUnfinished(deadline))
			}
		}
		return len(pending) == 0, nil
	})
}

func whyUnfinished(deadline time.Time) error {
	if time.Now().Before(deadline) {
		return errStopping
	}
	return errTimedOut
}

// settle reports whether a write's answer is final.
func (s *server) settle(w pendingWrite) bool {
	done, err := w.Done()
	if err != nil {
		s.fail(w.answer, err)
	}
	return done
}

func (s *server) fail(answer *kmsg.ProduceResponseTopicPartition, err error) {
	if refusal := reject.From(err); refusal != nil {
		refusal.Fill(answer)
	}
	answer.BaseOffset, answer.LogAppendTime = -1, -1
	answer.ErrorCode, answer.ErrorMessage = s.explain(err)
}
