package logs_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol/records"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

const (
	patience = time.Minute
	orders   = "orders"
)

// A server is an endpoint on a socket.
type server struct {
	*planestest.Server
	t     testing.TB
	kafka *logs.Endpoint
}

func serve(t testing.TB, store logs.Store, opts logs.Options) server {
	kafka, err := logs.Open(t.Context(), store, opts)
	require.NoError(t, err)
	t.Cleanup(func() {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		_ = kafka.Close(ended) // the test may have left the store broken
	})
	return server{planestest.Start(t, handlers.NewMux(kafka.Routes()...)), t, kafka}
}

func serveOrders(t testing.TB, store logs.Store, opts logs.Options, settings map[string]string) server {
	s := serve(t, store, opts)
	require.NoError(t, s.kafka.CreateTopic(t.Context(), orders, 1, settings))
	return s
}

// client returns one that is quick to try again.
func (s server) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(s.Bootstrap()), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 5 * time.Millisecond }))...)
	require.NoError(s.t, err)
	s.t.Cleanup(client.Close)
	return client
}

func ask[Resp kmsg.Response](s server, req kmsg.Request) Resp {
	s.t.Helper()
	resp, err := s.Request(s.t.Context(), req)
	require.NoError(s.t, err)
	return resp.(Resp)
}

func produceRequest(partition int32, batch []byte, timeout time.Duration) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{
		Version: 9, Acks: -1, TimeoutMillis: int32(timeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{
			Topic: orders, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}},
		}},
	}
}

func (s server) produceWithin(timeout time.Duration, batch []byte) (offset int64, _ error) {
	answer := ask[*kmsg.ProduceResponse](s, produceRequest(0, batch, timeout)).Topics[0].Partitions[0]
	return answer.BaseOffset, kerr.ErrorForCode(answer.ErrorCode)
}

func (s server) mustProduce(batch []byte) int64 {
	s.t.Helper()
	offset, err := s.produceWithin(patience, batch)
	require.NoError(s.t, err)
	return offset
}

func fetchRequest(offset int64) *kmsg.FetchRequest {
	part := kmsg.NewFetchRequestTopicPartition()
	part.FetchOffset, part.PartitionMaxBytes = offset, 1<<20
	req := kmsg.NewPtrFetchRequest()
	req.Version = 12
	req.Topics = []kmsg.FetchRequestTopic{{Topic: orders, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	return req
}

func (s server) fetch(offset int64) ([]string, error) {
	answer := ask[*kmsg.FetchResponse](s, fetchRequest(offset)).Topics[0].Partitions[0]
	return batchtest.Values(s.t, answer.RecordBatches), kerr.ErrorForCode(answer.ErrorCode)
}

// The timestamps that ask ListOffsets for something else.
const latest, earliest, largest = -1, -2, -3

func (s server) offsetAt(timestamp int64) int64 {
	part := kmsg.ListOffsetsRequestTopicPartition{CurrentLeaderEpoch: -1, Timestamp: timestamp}
	answer := ask[*kmsg.ListOffsetsResponse](s, &kmsg.ListOffsetsRequest{
		Version: 7, ReplicaID: -1,
		Topics: []kmsg.ListOffsetsRequestTopic{{Topic: orders, Partitions: []kmsg.ListOffsetsRequestTopicPartition{part}}},
	}).Topics[0].Partitions[0]
	require.NoError(s.t, kerr.ErrorForCode(answer.ErrorCode))
	return answer.Offset
}

// values returns all of a partition's.
func (s server) values(partition int32) (values []string) {
	for offset := int64(-1); ; {
		batches, err := s.kafka.Read(s.t.Context(), orders, partition, offset)
		require.NoError(s.t, err)
		if len(batches) == 0 {
			return values
		}
		for _, b := range batches {
			values, offset = append(values, batchtest.Values(s.t, b)...), b.LastOffset()+1
		}
	}
}

func plain(t testing.TB, values ...string) records.Batch {
	return batchtest.Plain(t, time.Now().UnixMilli(), values...)
}

var errInjected = errors.New("the secret cause")

// A distant store is treated as slow. It counts its use, and refuses a repeated chunk.
type distant struct {
	logs.Memory
	appends, reads, bytesRead atomic.Int64

	// before, if set, runs first in each call, which it may delay or fail.
	before atomic.Pointer[func(ctx context.Context, method string) error]
}

func (d *distant) intercept(f func(ctx context.Context, method string) error) { d.before.Store(&f) }

func (d *distant) heal() { d.before.Store(nil) }

func (d *distant) enter(ctx context.Context, method string) error {
	if f := d.before.Load(); f != nil {
		return (*f)(ctx, method)
	}
	return nil
}

// hold makes calls of a method wait. It returns a channel that gets a value as each begins.
func (d *distant) hold(method string) (held <-chan struct{}, release func()) {
	entered, gate := make(chan struct{}, 1000), make(chan struct{})
	d.intercept(func(ctx context.Context, called string) error {
		if called == method {
			entered <- struct{}{}
			select {
			case <-gate:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	return entered, func() {
		d.heal()
		close(gate)
	}
}

func (d *distant) Append(ctx context.Context, epoch int64, chunks []logs.Chunk) error {
	if err := d.enter(ctx, "Append"); err != nil {
		return err
	}
	d.appends.Add(1)
	for _, c := range chunks {
		if held, _ := d.Memory.Read(ctx, c.Log, c.Offset, 1); len(held) > 0 {
			return errors.Join(d.Memory.Append(ctx, epoch, nil), errors.New("duplicate key"))
		}
	}
	return d.Memory.Append(ctx, epoch, chunks)
}

func (d *distant) Read(ctx context.Context, log string, offset int64, maxBytes int) ([]logs.Chunk, error) {
	if err := d.enter(ctx, "Read"); err != nil {
		return nil, err
	}
	chunks, err := d.Memory.Read(ctx, log, offset, maxBytes)
	d.reads.Add(1)
	for _, c := range chunks {
		d.bytesRead.Add(int64(len(c.Data)))
	}
	return chunks, err
}

func (d *distant) Trim(ctx context.Context, epoch int64, log string, offset int64) error {
	if err := d.enter(ctx, "Trim"); err != nil {
		return err
	}
	return d.Memory.Trim(ctx, epoch, log, offset)
}

// held returns the bytes in each log.
func (d *distant) held() map[string]int {
	sizes := map[string]int{}
	names, _ := d.List(context.Background())
	for _, name := range names {
		chunks, _ := d.Memory.Read(context.Background(), name, 0, 1<<40)
		for _, c := range chunks {
			sizes[name] += len(c.Data)
		}
	}
	return sizes
}

// heldInPartitions leaves out the library's own logs.
func (d *distant) heldInPartitions() (bytes int) {
	for name, size := range d.held() {
		if name != "catalog" && name != "groups" && name != "transactions" {
			bytes += size
		}
	}
	return bytes
}

// dice are seeded, and safe for concurrent use.
type dice struct {
	mu  sync.Mutex
	rng *rand.Rand
}

func (d *dice) roll(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rng.IntN(n)
}
