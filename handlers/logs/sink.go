package logs

import (
	"context"
	"hash/maphash"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/producers"
	"github.com/sluice/sluice/handlers/logs/recordapi"
	"github.com/sluice/sluice/handlers/logs/topicapi"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
	"github.com/sluice/sluice/protocol"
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

// Sink returns the routes of a server that only takes records. It works with any producer that does
// not use transactions, at its defaults. Every topic exists, with one partition.
//
// Receive is given each batch's records, which have been validated and are on loan until it returns.
// Their offsets count from 0 in each batch. It runs off the workers and may block. Each connection's
// batches come one at a time and in order, and different connections' concurrently.
//
// The producer is answered once receive has returned. If that is with a [records.Error], or an error
// that wraps a *kerr.Error, the producer is shown it. After any other error, which nothing logs, it is
// told only to try again, and so it does after a panic, which closes its connection. While the process
// lives, an idempotent producer's batches are received in order, and none again once it has succeeded.
//
// A batch may have 1 MiB as it is sent, [records.MaxInflatedBytes] once decompressed, and 200,000 records.
func Sink(receive func(ctx context.Context, topic string, batch []records.Record) error, options ...SinkOption,
) []handlers.Route {
	s := &sink{
		receive: receive, memory: semaphore.NewWeighted(sinkBytes), seed: maphash.MakeSeed(),
		busy: map[int64]chan struct{}{}, topics: map[string]bool{},
	}
	for _, option := range options {
		option(s)
	}
	s.producerIDs.Store(time.Now().UnixMicro()) // past those of an earlier process
	config, _ := topicconfig.Parse(map[string]string{"message.timestamp.after.max.ms": "9223372036854775807"}, nil)
	intake := recordapi.Intake{
		Config: &config, Accept: s.accept,
		NewProducerID: func() int64 { return s.producerIDs.Add(1) },
		Explain:       func(error) *records.Error { return errSinkFailed },
	}
	return append(intake.Routes(),
		handlers.Decoded(protocol.API{Key: int16(kmsg.Metadata), MaxVersion: 13}, s.describe),
		// librdkafka chooses its batch format and codecs by whether these two are offered.
		refusing(protocol.API{Key: int16(kmsg.Fetch), MinVersion: 4, MaxVersion: 12}, kerr.TopicAuthorizationFailed),
		refusing(protocol.API{Key: int16(kmsg.FindCoordinator), MaxVersion: 6}, kerr.GroupAuthorizationFailed),
	)
}

func refusing(api protocol.API, code *kerr.Error) handlers.Route {
	refusal := reject.With(code, "this server only takes records, and has no groups or transactions")
	return handlers.Decoded(api, func(_ context.Context, c *handlers.Call) error { return c.Refuse(refusal) })
}

// A SinkOption adjusts a [Sink].
type SinkOption func(*sink)

// SinkTopics makes only these topics exist. Without it a sink lists the first 1,000 that it is asked
// about, which is too late for a client that looks only at the list, as kafka-go does by default.
func SinkTopics(names ...string) SinkOption {
	return func(s *sink) {
		s.fixed = true
		for _, name := range names {
			s.topics[name] = true
		}
	}
}

// SinkAddress is where clients are told to connect, in place of the address that they arrived at.
func SinkAddress(host string, port int32) SinkOption {
	return func(s *sink) { s.self.Host, s.self.Port = host, port }
}

type sink struct {
	receive     func(context.Context, string, []records.Record) error
	memory      *semaphore.Weighted
	seed        maphash.Seed
	self        topicapi.Node
	fixed       bool // topics does not change
	producerIDs atomic.Int64

	mu        sync.Mutex
	topics    map[string]bool
	producers producers.Table         // by a hash of the producer's id and the topic
	busy      map[int64]chan struct{} // those of them with a batch in hand
	end       int64                   // all topics share one run of offsets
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
	stamp := producers.StampOf(b)
	if stamp.ID >= 0 {
		type writer struct {
			topic string
			id    int64
		}
		stamp.ID = int64(maphash.Comparable(s.seed, writer{topic, stamp.ID}) >> 1)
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
