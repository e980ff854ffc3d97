package clustertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/examples/broker/internal/testkit/history"
	"github.com/sluice/sluice/internal/batchtest"
)

const (
	producers, readers = 2, 2

	// sendInterval paces each producer, which sends one record to every partition each time.
	sendInterval = 10 * time.Millisecond
)

// Workload is idempotent acks=all producers and readers on every partition of a topic,
// with a record of all that they were told.
type Workload struct {
	cluster    *Cluster
	topic      string
	assignment [][]int32
	stop       func()
	copies     *copying // nil before StartCopying

	mu         sync.Mutex
	partitions []history.Partition
	sent       [producers]int // to each partition
	complaints []error        // from clients, of what a sound cluster never causes
}

// StartWorkload runs until Finish.
func (c *Cluster) StartWorkload(topic string, assignment [][]int32) *Workload {
	w := &Workload{cluster: c, topic: topic, assignment: assignment, partitions: make([]history.Partition, len(assignment))}
	for i := range w.partitions {
		w.partitions[i].Read = make([][]history.Record, readers)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	w.stop = func() {
		cancel()
		running.Wait()
	}
	c.t.Cleanup(w.stop)
	for id := range producers {
		client := c.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()),
			kgo.ProduceRequestTimeout(time.Second), kgo.UnknownTopicRetries(-1),
			kgo.ProducerOnDataLossDetected(func(_ string, partition int32) {
				w.complain(fmt.Errorf("producer %d was told that partition %d lost its records", id, partition))
			}))
		running.Go(func() { w.produce(ctx, id, client) })
	}
	for id := range readers {
		client := c.Client(kgo.ConsumeTopics(topic), kgo.FetchMaxWait(200*time.Millisecond))
		running.Go(func() { w.read(ctx, id, client) })
	}
	return w
}

// Client returns a franz-go client that is quick to give up on a node and look for another.
// The relay of a dead node accepts and then closes, which the client must not take for a need of TLS.
func (c *Cluster) Client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.Bootstrap()...), kgo.AlwaysRetryEOF(), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RequestTimeoutOverhead(time.Second), kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }))...)
	require.NoError(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

func (w *Workload) produce(ctx context.Context, id int, client *kgo.Client) {
	defer client.Close()
	interval := sendInterval * time.Duration(max(w.cluster.config.Lighter, 1))
	for sequence, tick := 0, time.Tick(interval); ctx.Err() == nil; sequence++ {
		w.mu.Lock()
		w.sent[id] = sequence + 1
		w.mu.Unlock()
		value := fmt.Appendf(nil, "%d %d", id, sequence)
		for partition := range w.partitions {
			client.Produce(ctx, &kgo.Record{Topic: w.topic, Partition: int32(partition), Value: value}, func(r *kgo.Record, err error) {
				if err != nil {
					if ctx.Err() == nil {
						w.complain(fmt.Errorf("producer %d, partition %d: %w", id, partition, err))
					}
					return
				}
				w.mu.Lock()
				defer w.mu.Unlock()
				w.partitions[partition].Acknowledged = append(w.partitions[partition].Acknowledged, parse(r))
			})
		}
		<-tick
	}
}

func (w *Workload) read(ctx context.Context, id int, client *kgo.Client) {
	defer client.Close()
	for ctx.Err() == nil {
		fetches := w.poll(ctx, client, fmt.Sprint("reader ", id))
		w.mu.Lock()
		for r := range fetches.RecordsAll() {
			w.partitions[r.Partition].Read[id] = append(w.partitions[r.Partition].Read[id], parse(r))
		}
		w.mu.Unlock()
	}
}

func (w *Workload) poll(ctx context.Context, client *kgo.Client, reader string) kgo.Fetches {
	fetches := client.PollFetches(ctx)
	fetches.EachError(func(_ string, partition int32, err error) {
		if _, truncated := errors.AsType[*kgo.ErrDataLoss](err); truncated || errors.Is(err, kerr.OffsetOutOfRange) {
			w.complain(fmt.Errorf("%s, partition %d: %w", reader, partition, err))
		}
	})
	return fetches
}

func parse(r *kgo.Record) history.Record {
	parsed := history.Record{Offset: r.Offset}
	if _, err := fmt.Sscan(string(r.Value), &parsed.Producer, &parsed.Sequence); err != nil {
		panic(fmt.Sprintf("offset %d holds %q, which no producer sent", r.Offset, r.Value))
	}
	return parsed
}

func (w *Workload) complain(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.complaints) < 10 {
		w.complaints = append(w.complaints, err)
	}
}

func (w *Workload) hasComplaints() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.complaints) > 0
}

// AwaitProgress waits until, on every partition, each producer has had a record acknowledged that it
// sent after this call began, and each reader has read one. Any copiers must have moved on too.
func (w *Workload) AwaitProgress() {
	w.cluster.t.Helper()
	w.mu.Lock()
	before, copied := w.sent, func() error { return nil }
	if w.copies != nil {
		copied = w.copies.progress()
	}
	w.mu.Unlock()
	hasNew := func(records []history.Record, producer int) bool {
		for _, r := range slices.Backward(records) {
			if r.Producer == producer {
				return r.Sequence >= before[producer]
			}
		}
		return false
	}
	w.cluster.Await(func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		for i, p := range w.partitions {
			for producer := range producers {
				if !hasNew(p.Acknowledged, producer) {
					return errors.Join(fmt.Errorf("partition %d acknowledges nothing new from producer %d", i, producer), errors.Join(w.complaints...))
				}
				if reader := slices.IndexFunc(p.Read, func(read []history.Record) bool { return !hasNew(read, producer) }); reader >= 0 {
					return errors.Join(fmt.Errorf("partition %d gives reader %d nothing new", i, reader), errors.Join(w.complaints...))
				}
			}
		}
		if err := copied(); err != nil {
			return errors.Join(err, errors.Join(w.complaints...))
		}
		return nil
	})
}

// Finish stops the clients, lets the replicas catch up, and checks the history. All nodes must be running.
func (w *Workload) Finish() (acknowledged int, err error) {
	c := w.cluster
	c.t.Helper()
	if w.copies != nil {
		err = w.copies.finish()
	}
	w.stop()
	c.AwaitInSync(w.topic, len(w.assignment[0]))
	w.mu.Lock()
	defer w.mu.Unlock()
	breaches := append(slices.Clone(w.complaints), err)
	for i := range w.partitions {
		p := &w.partitions[i]
		p.Replicas = w.settledReplicas(w.topic, int32(i))
		for _, r := range batchtest.Decode(c.t, p.Replicas[0]) {
			p.Final = append(p.Final, parse(r))
		}
		if err := p.Check(); err != nil {
			breaches = append(breaches, fmt.Errorf("partition %d: %w", i, err))
		}
		acknowledged += len(p.Acknowledged)
	}
	return acknowledged, errors.Join(breaches...)
}

// settledReplicas allows for the last unacknowledged writes, which may still be on their way to the followers.
func (w *Workload) settledReplicas(topic string, partition int32) [][]byte {
	for deadline := time.Now().Add(patience); ; time.Sleep(pollInterval) {
		var replicas [][]byte
		for _, id := range w.assignment[partition] {
			replicas = append(replicas, w.cluster.Node(id).Stored(topic, partition))
		}
		differ := slices.ContainsFunc(replicas, func(replica []byte) bool { return !bytes.Equal(replica, replicas[0]) })
		if !differ || time.Now().After(deadline) {
			return replicas
		}
	}
}
