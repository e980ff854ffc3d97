package load

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Relay passes one record at a time from a franz-go producer to a consumer that follows every
// partition of a topic. The records go to the partitions in turn.
type Relay struct {
	producer, consumer *kgo.Client
	polling            polling
	partitions         int
	sent               int
}

// NewRelay returns once a record has passed through every partition. The caller must call Close.
func NewRelay(ctx context.Context, addr, topic string) (*Relay, error) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	r := &Relay{polling: make(polling, 1)}
	if err := r.open(ctx, addr, topic); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Relay) open(ctx context.Context, addr, topic string) (err error) {
	r.producer, err = kgo.NewClient(kgo.SeedBrokers(addr), kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	ends, err := kadm.NewClient(r.producer).ListEndOffsets(ctx, topic)
	if err = cmp.Or(err, ends.Error()); err != nil {
		return err
	}
	r.partitions = len(ends[topic])
	r.consumer, err = kgo.NewClient(kgo.SeedBrokers(addr), kgo.ConsumePartitions(ends.KOffsets()), kgo.WithHooks(r.polling))
	if err != nil {
		return err
	}
	_, err = r.pass(ctx, r.partitions)
	return err
}

// Run passes records for d. Each is sent once the consumer has asked for more: a client is slower
// to ask about many partitions, and a record that came first would spare the broker a wake-up.
func (r *Relay) Run(ctx context.Context, d time.Duration) (Result, error) {
	return Repeat(ctx, d, math.MaxInt, func(ctx context.Context) (time.Duration, error) {
		select {
		case <-r.polling:
			return r.pass(ctx, 1)
		case <-ctx.Done():
			return 0, fmt.Errorf("the consumer sent no Fetch: %w", ctx.Err())
		}
	})
}

// pass sends a record to each of the next n partitions, and returns the time until all were consumed.
func (r *Relay) pass(ctx context.Context, n int) (time.Duration, error) {
	awaited := make(map[int32][]byte, n)
	acks := kgo.AbortingFirstErrPromise(r.producer)
	start := time.Now()
	for range n {
		record := &kgo.Record{Partition: int32(r.sent % r.partitions), Value: fmt.Appendf(nil, "%0100d", r.sent)}
		awaited[record.Partition] = record.Value
		r.producer.Produce(ctx, record, acks.Promise())
		r.sent++
	}
	for len(awaited) > 0 {
		fetches := r.consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return 0, fmt.Errorf("%d records did not arrive: %w", len(awaited), err)
		}
		for record := range fetches.RecordsAll() {
			if want, ok := awaited[record.Partition]; !ok || !bytes.Equal(record.Value, want) {
				return 0, fmt.Errorf("%w: an unexpected record in partition %d", ErrWrongReply, record.Partition)
			}
			delete(awaited, record.Partition)
		}
	}
	took := time.Since(start)
	return took, acks.Err()
}

// Close closes both clients.
func (r *Relay) Close() {
	for _, client := range []*kgo.Client{r.producer, r.consumer} {
		if client != nil {
			client.Close()
		}
	}
}

// polling is a franz-go hook that holds a token while a Fetch is unanswered.
type polling chan struct{}

func (p polling) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Fetch.Int16() {
		select {
		case p <- struct{}{}:
		default:
		}
	}
}

func (p polling) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Fetch.Int16() {
		select {
		case <-p:
		default:
		}
	}
}
