package load

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// retryPause replaces franz-go's back-off, which would otherwise be what is measured on a broker that says to retry.
const retryPause = time.Millisecond

// Transactors are franz-go producers that each commit one small transaction after another. A transaction
// has one record of 100 bytes, and they go to a topic's partitions in turn.
type Transactors struct {
	addr, topic string
	partitions  int
	clients     []*kgo.Client
	committed   []int // by each
}

// NewTransactors needs an empty topic, and returns once each producer has committed to each partition.
// The caller must call Close.
func NewTransactors(ctx context.Context, addr, topic string, partitions, producers int) (*Transactors, error) {
	t := &Transactors{addr: addr, topic: topic, partitions: partitions, committed: make([]int, producers)}
	for i := range producers {
		client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.TransactionalID(fmt.Sprint(topic, "-", i)),
			kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
			kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ConcurrentTransactionsBackoff(retryPause),
			kgo.MetadataMinAge(10*retryPause))
		if err != nil {
			t.Close()
			return nil, err
		}
		t.clients = append(t.clients, client)
	}
	for range partitions {
		if _, err := t.Run(ctx, 0); err != nil {
			t.Close()
			return nil, err
		}
	}
	return t, nil
}

// Run has each producer commit for d, and at least once. Each transaction counts as a request.
func (t *Transactors) Run(ctx context.Context, d time.Duration) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, d+replyTimeout)
	defer cancel()
	producers, ctx := errgroup.WithContext(ctx)
	latencies, start := newRecorder(), time.Now()
	for i := range t.clients {
		producers.Go(func() error {
			for more := true; more; more = time.Since(start) < d {
				began := time.Now()
				if err := t.commit(ctx, i); err != nil {
					return fmt.Errorf("transaction %d of producer %d: %w", t.committed[i], i, err)
				}
				latencies.add(time.Since(began))
			}
			return nil
		})
	}
	err := producers.Wait()
	elapsed := time.Since(start)
	latency, transactions := latencies.summary()
	return Result{Requests: transactions, Elapsed: elapsed, Latency: latency}, err
}

// number names a producer's nth transaction.
func (t *Transactors) number(producer, n int) int { return n*len(t.clients) + producer }

func (t *Transactors) commit(ctx context.Context, producer int) error {
	client, n := t.clients[producer], t.committed[producer]
	record := &kgo.Record{
		Partition: int32((producer + n) % t.partitions), Value: fmt.Appendf(nil, "%0100d", t.number(producer, n)),
	}
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	if err := client.ProduceSync(ctx, record).FirstErr(); err != nil {
		return err
	}
	if err := client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return err
	}
	t.committed[producer]++
	return nil
}

// Verify requires a read_committed consumer to get the record of every transaction that was counted, and on its way
// no other, and none twice.
func (t *Transactors) Verify(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	consumer, err := kgo.NewClient(kgo.SeedBrokers(t.addr), kgo.ConsumeTopics(t.topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return err
	}
	defer consumer.Close()
	awaited := map[int]bool{}
	for producer, count := range t.committed {
		for n := range count {
			awaited[t.number(producer, n)] = true
		}
	}
	for len(awaited) > 0 {
		fetches := consumer.PollFetches(ctx)
		if err := errors.Join(fetches.Err(), ctx.Err()); err != nil {
			return fmt.Errorf("%d committed transactions cannot be read: %w", len(awaited), err)
		}
		for record := range fetches.RecordsAll() {
			number, err := strconv.Atoi(string(record.Value))
			if err != nil || !awaited[number] {
				return fmt.Errorf("%w: an unexpected record in partition %d", ErrWrongReply, record.Partition)
			}
			delete(awaited, number)
		}
	}
	return nil
}

// Close closes the producers.
func (t *Transactors) Close() {
	for _, client := range t.clients {
		client.Close()
	}
}
