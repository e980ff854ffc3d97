package logs

import (
	"context"
	"errors"
	"hash/maphash"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/internal/requests"
	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/protocol/records"
)

const (
	// maxSinkRecords is more than fit in an uncompressed batch of the largest size.
	maxSinkRecords = 200_000

	// sinkBytes bounds the decoded records that are with a sink's function at once.
	sinkBytes = 256 << 20
)

var (
	errSinkFailed = &records.Error{
		Code: kerr.KafkaStorageError, Reason: "the server could not take the records just now",
	}
	errTooManyInOne = reject.With(kerr.MessageTooLarge, "a batch may have at most %d records", maxSinkRecords)
)

func (s *sink) newProducerID(_ context.Context, _ *handlers.Call, answer func(id int64, ok bool)) error {
	answer(s.producerIDs.Add(1), true)
	return nil
}

func (s *sink) produce(ctx context.Context, c *handlers.Call, req *kmsg.ProduceRequest, resp *kmsg.ProduceResponse,
) error {
	if err := requests.LayOut(req, resp); err != nil {
		return err
	}
	return handlers.Go(ctx, c, func(ctx context.Context) (struct{}, error) {
		budget := requests.Budget
		for i, sent := range req.Topics {
			for j, part := range sent.Partitions {
				answer := &resp.Topics[i].Partitions[j]
				valid, err := s.validate(ctx, req, part.Records, &budget)
				if err == nil {
					answer.BaseOffset, err = s.accept(ctx, sent.Topic, part.Partition, valid)
				} else if errors.Is(err, kerr.RequestTimedOut) || ctx.Err() != nil {
					s.keepPlace(sent.Topic, part.Records)
				}
				if err != nil {
					requests.Fail(answer, req.Version, s.explain(ctx, sent.Topic, err))
				}
			}
		}
		return struct{}{}, nil
	}, nil)
}

func (s *sink) validate(ctx context.Context, req *kmsg.ProduceRequest, raw []byte, budget *records.Budget,
) (valid records.Batch, err error) {
	if err := requests.CheckAcks(req.Acks); err != nil {
		return nil, err
	}
	err = s.inflaters.run(ctx, raw, func() (err error) {
		valid, err = records.Validate(raw, requests.Rules(&s.config, req.Version, budget))
		return err
	})
	return valid, err
}

// explain logs a failure whose text is not for clients.
func (s *sink) explain(ctx context.Context, topic string, err error) *records.Error {
	if refusal := reject.From(err); refusal != nil {
		return refusal
	}
	if ctx.Err() == nil { // or the client has gone
		s.failures.Do(func() { s.logger.Error("the sink could not take a batch", "topic", topic, "error", err) })
	}
	return errSinkFailed
}

func (s *sink) accept(ctx context.Context, topic string, partition int32, b records.Batch) (int64, error) {
	if err := topicconfig.CheckName(topic); err != nil {
		return 0, err
	}
	switch {
	case s.fixed && !s.topics[topic]:
		return 0, reject.ErrUnknownTopic
	case partition != 0:
		return 0, reject.ErrUnknownPartition
	case b.Count() > maxSinkRecords:
		return 0, errTooManyInOne
	}
	stamp := s.stampOf(topic, b)
	if stamp.ID >= 0 {
		defer s.takeTurn(stamp.ID)()
		if original, repeated, err := s.check(stamp); repeated || err != nil {
			return original, err
		}
	}
	offset := s.takeOffsets(int64(b.Count()))
	if err := s.deliver(ctx, topic, b); err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.producers.Add(stamp, offset)
	return offset, nil
}

// stampOf gives a producer a different id for each topic.
func (s *sink) stampOf(topic string, b records.Batch) producers.Stamp {
	type writer struct {
		topic string
		id    int64
	}
	stamp := producers.StampOf(b)
	if stamp.ID >= 0 {
		stamp.ID = int64(maphash.Comparable(s.seed, writer{topic, stamp.ID}) >> 1)
	}
	return stamp
}

// keepPlace is for a batch that was turned away unread, and will be sent again. If it is a stranger's
// first, its second must not overtake it.
func (s *sink) keepPlace(topic string, b records.Batch) {
	if len(b) >= records.HeaderSize && b.ProducerID() >= 0 {
		_, _, _ = s.check(s.stampOf(topic, b))
		s.takeOffsets(1)
	}
}

// takeOffsets is for batches that fail too, since it is by offsets that the oldest producers are forgotten.
func (s *sink) takeOffsets(count int64) (first int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end += count
	return s.end - count
}

// takeTurn makes a retry on a new connection wait for its original.
func (s *sink) takeTurn(producer int64) (done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, mine := s.busy[producer], make(chan struct{})
	s.busy[producer] = mine
	if before != nil {
		s.mu.Unlock()
		<-before
		s.mu.Lock()
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		close(mine)
		if s.busy[producer] == mine {
			delete(s.busy, producer)
		}
	}
}

// check takes a stranger's first batch to be its next, since an earlier process may have had the
// rest. That is noted before the batch can fail, so that its second cannot overtake it.
func (s *sink) check(stamp producers.Stamp) (original int64, repeated bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.producers[stamp.ID]; !known {
		before := producers.Stamp{ID: stamp.ID, Epoch: stamp.Epoch, First: -1, Last: (stamp.First - 1) & math.MaxInt32}
		s.producers.Add(before, s.end)
	}
	return s.producers.Check(stamp, false)
}

func (s *sink) deliver(ctx context.Context, topic string, b records.Batch) error {
	const recordBytes = 128
	cost := int64(b.Count()) * recordBytes
	if b.Codec() != records.None {
		cost += records.MaxInflatedBytes // until its size is known
	}
	if err := s.memory.Acquire(ctx, cost); err != nil {
		return err
	}
	defer func() { s.memory.Release(cost) }()
	batch, used := make([]records.Record, 0, b.Count()), int64(0)
	for r, err := range b.Records() {
		if err != nil {
			return err
		}
		batch = append(batch, r)
		used += recordBytes + int64(len(r.Key)+len(r.Value))
		for key, value := range r.Headers.All() {
			used += int64(len(key) + len(value) + 2)
		}
	}
	if used < cost {
		s.memory.Release(cost - used)
		cost = used
	}
	return s.receive(ctx, topic, batch)
}
