package logs_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/planes/planestest"
)

// A faulty store spoils half of its appends, and a fifth of its reads, in every way that the contract allows.
type faulty struct {
	logs.Store
	dice
	off    atomic.Bool
	faults atomic.Int64
	late   func() // an append that has timed out and is still on its way
}

func (f *faulty) Append(ctx context.Context, epoch int64, chunks []logs.Chunk) error {
	fault := f.roll(14)
	if late := f.late; late != nil && f.roll(2) == 0 {
		f.late = nil
		late()
	}
	if fault >= 7 || f.off.Load() {
		return f.Store.Append(ctx, epoch, chunks)
	}
	f.faults.Add(1)
	switch fault {
	case 0: // it landed
		_ = f.Store.Append(ctx, epoch, chunks)
	case 1: // some of it landed
		_ = f.Store.Append(ctx, epoch, chunks[:f.roll(len(chunks))])
	case 2:
		_ = f.Store.Append(ctx, epoch, chunks)
		panic("after landing")
	case 3:
		panic("before landing")
	case 4:
		kept := append([]logs.Chunk(nil), chunks...)
		f.late = func() { _ = f.Store.Append(context.WithoutCancel(ctx), epoch, kept) }
	case 5:
		<-ctx.Done()
	}
	return errInjected
}

func (f *faulty) Read(ctx context.Context, log string, offset int64, maxBytes int) ([]logs.Chunk, error) {
	switch fault := f.roll(10); {
	case fault == 0 && !f.off.Load():
		return nil, errInjected
	case fault == 1 && !f.off.Load():
		panic("in a read")
	}
	return f.Store.Read(ctx, log, offset, maxBytes)
}

func TestAFaultyStoreLosesDoublesAndReordersNothing(t *testing.T) {
	seeds := 2
	if os.Getenv("SLUICE_FULL") != "" {
		seeds = 40
	}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			runFaults(t, seed)
		})
	}
}

// runFaults has idempotent producers and a consumer work through the faults, while one process after
// another takes the store from the last.
func runFaults(t *testing.T, seed uint64) {
	const producers, partitions, rounds, perRound = 3, 3, 3, 150
	var storage logs.Store = new(logs.Memory)
	if seed%2 == 1 {
		storage = new(distant) // which refuses repeats
	}
	var port atomic.Int32
	var faults []*faulty
	takeOver := func() server {
		store := &faulty{Store: storage, dice: dice{rng: rand.New(rand.NewPCG(seed, uint64(len(faults))))}}
		faults = append(faults, store)
		store.off.Store(true)
		s := serve(t, store, logs.Options{
			StoreTimeout: 150 * time.Millisecond, CacheBytes: 2000, MaxPendingBytes: 1500, RetentionCheck: 20 * time.Millisecond,
			Advertised: func(int32, string) (string, int32) { return "", port.Load() },
		})
		port.Store(portOf(s.Server))
		if len(faults) == 1 {
			require.NoError(t, s.kafka.CreateTopic(t.Context(), orders, partitions, nil))
		}
		store.off.Store(false)
		return s
	}
	s := takeOver()
	consumer := s.client(kgo.ConsumeTopics(orders), kgo.FetchMaxWait(50*time.Millisecond))
	var clients []*kgo.Client
	for range producers {
		clients = append(clients, s.client(kgo.DefaultProduceTopic(orders), kgo.ProducerLinger(0),
			kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(512),
			kgo.ProduceRequestTimeout(100*time.Millisecond)))
	}

	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	var acked sync.Map // the value at each partition and offset
	progress := make(chan error, producers*rounds*perRound)
	for round := range rounds {
		for i := round * perRound; i < (round+1)*perRound; i++ {
			for id, client := range clients {
				record := &kgo.Record{Partition: int32(i % partitions), Key: []byte{byte(id)}, Value: fmt.Appendf(nil, "%050d", i)}
				client.Produce(ctx, record, func(r *kgo.Record, err error) {
					acked.Store([2]int64{int64(r.Partition), r.Offset}, string(r.Key)+string(r.Value))
					progress <- err
				})
			}
		}
		for i := range producers * perRound {
			require.NoError(t, <-progress)
			if i == perRound && round < rounds-1 { // with writes in flight
				takeOver()
			}
		}
	}

	next := map[[2]int]int{} // by producer and partition
	for seen := 0; seen < producers*rounds*perRound; {
		fetches := consumer.PollFetches(ctx)
		require.NoError(t, ctx.Err())
		for _, r := range fetches.Records() {
			i, err := strconv.Atoi(string(r.Value))
			require.NoError(t, err)
			stream := [2]int{int(r.Key[0]), int(r.Partition)}
			require.Equal(t, next[stream]*partitions+int(r.Partition), i, "producer and partition %v", stream)
			value, _ := acked.Load([2]int64{int64(r.Partition), r.Offset})
			require.Equal(t, string(r.Key)+string(r.Value), value, "what was acknowledged at offset %d", r.Offset)
			next[stream]++
			seen++
		}
	}
	final := serve(t, storage, logs.Options{})
	for partition := range int32(partitions) {
		assert.Len(t, final.values(partition), producers*rounds*perRound/partitions)
	}
	var injected int64
	for _, f := range faults {
		injected += f.faults.Load()
	}
	assert.Greater(t, injected, int64(10))
}

func portOf(s *planestest.Server) int32 {
	return int32(s.Addr("data").(*net.TCPAddr).Port)
}

func TestAWriteThatTimesOutLandsOnceWhenItIsRetried(t *testing.T) {
	store := new(distant)
	s := serveOrders(t, store, logs.Options{}, nil)
	_, release := store.hold("Append")
	for range 2 {
		_, err := s.produceWithin(10*time.Millisecond, batchtest.Sequenced(t, 1, 0, 0, "a"))
		require.ErrorIs(t, err, kerr.RequestTimedOut)
	}
	assert.Zero(t, s.offsetAt(latest), "a consumer must not see what is not stored")
	release()
	assert.Zero(t, s.mustProduce(batchtest.Sequenced(t, 1, 0, 0, "a")))
	assert.Equal(t, []string{"a"}, s.values(0))
}

func TestAStoreThatKeepsFailingRefusesWritesUntilItMends(t *testing.T) {
	t.Parallel()
	store := new(distant)
	s := serveOrders(t, store, logs.Options{}, nil)
	store.intercept(func(context.Context, string) error { return errInjected })
	var accepted []string
	var answer kmsg.ProduceResponseTopicPartition
	for i := 0; answer.ErrorCode != kerr.KafkaStorageError.Code; i++ {
		req := produceRequest(0, plain(t, strconv.Itoa(i)), 50*time.Millisecond)
		answer = ask[*kmsg.ProduceResponse](s, req).Topics[0].Partitions[0]
		require.True(t, kerr.IsRetriable(kerr.ErrorForCode(answer.ErrorCode)))
		require.NotContains(t, *answer.ErrorMessage, "secret")
		if answer.ErrorCode == kerr.RequestTimedOut.Code {
			accepted = append(accepted, strconv.Itoa(i))
		}
	}
	store.heal()
	require.Eventually(t, func() bool {
		_, err := s.produceWithin(patience, plain(t, "mended"))
		return err == nil
	}, patience, 10*time.Millisecond)
	assert.Equal(t, append(accepted, "mended"), s.values(0))
}

// serveStalled returns a server that refuses writes until release, as one record waits for its store.
func serveStalled(t *testing.T) (_ server, release func()) {
	store := new(distant)
	s := serveOrders(t, store, logs.Options{MaxPendingBytes: 1}, nil)
	_, release = store.hold("Append")
	_, err := s.produceWithin(time.Millisecond, plain(t, "filler"))
	require.ErrorIs(t, err, kerr.RequestTimedOut)
	return s, release
}

func TestARefusedFirstBatchIsNotOvertaken(t *testing.T) {
	s, release := serveStalled(t)
	_, err := s.produceWithin(patience, batchtest.Sequenced(t, 1, 0, 0, "first"))
	require.ErrorIs(t, err, kerr.KafkaStorageError)
	release()
	require.Eventually(t, func() bool { return s.offsetAt(latest) == 1 }, patience, time.Millisecond)
	_, err = s.produceWithin(patience, batchtest.Sequenced(t, 1, 0, 1, "second"))
	require.ErrorIs(t, err, kerr.OutOfOrderSequenceNumber)
}

func TestASecondProcessFencesTheFirst(t *testing.T) {
	store := new(distant)
	first := serveOrders(t, store, logs.Options{}, nil)
	first.mustProduce(plain(t, "a"))
	second := serve(t, store, logs.Options{})
	second.mustProduce(plain(t, "b"))

	_, err := first.produceWithin(patience, plain(t, "lost"))
	require.ErrorIs(t, err, kerr.NotLeaderForPartition)
	<-first.kafka.Done()
	require.ErrorIs(t, first.kafka.Err(), logs.ErrFenced)
	require.ErrorIs(t, first.kafka.Close(t.Context()), logs.ErrFenced)
	assert.Equal(t, []string{"a", "b"}, serve(t, store, logs.Options{}).values(0))
}

func TestASlowReadHoldsNoWorkerAndAFailedOneIsRetriable(t *testing.T) {
	store := new(distant)
	s := serveOrders(t, store, logs.Options{CacheBytes: 1}, nil)
	s.mustProduce(plain(t, "a"))
	held, release := store.hold("Read")
	var readers sync.WaitGroup
	for range 20 { // more than there are workers
		reader := s.Dial()
		readers.Go(func() {
			_, err := reader.Request(t.Context(), fetchRequest(0))
			assert.NoError(t, err)
		})
		<-held
	}
	s.mustProduce(plain(t, "b"))
	release()
	readers.Wait()

	store.intercept(func(context.Context, string) error { return errInjected })
	_, err := s.fetch(0)
	require.ErrorIs(t, err, kerr.KafkaStorageError)
}

func TestOpenFailsOnAStoreThatItCannotTrust(t *testing.T) {
	t.Parallel()
	for cause, spoil := range map[string]func(d *distant, epoch int64){
		"the store's Append: the secret cause": func(d *distant, _ int64) {
			d.intercept(func(_ context.Context, method string) error { return map[string]error{"Append": errInjected}[method] })
		},
		`has lost the log "catalog"`: func(d *distant, epoch int64) { _ = d.Delete(t.Context(), epoch, "catalog") },
		"lost or damaged offset 0 of log catalog": func(d *distant, epoch int64) {
			_ = d.Trim(t.Context(), epoch, "catalog", 1)
		},
	} {
		store := new(distant)
		serveOrders(t, store, logs.Options{}, nil).mustProduce(plain(t, "a"))
		epoch, _ := store.Own(t.Context())
		spoil(store, epoch)
		_, err := logs.Open(t.Context(), store, logs.Options{})
		require.ErrorContains(t, err, cause)
		assert.Positive(t, store.heldInPartitions(), "nothing may be deleted")
	}
}

// A slowToDelete store needs a while for each Delete.
type slowToDelete struct{ logs.Memory }

func (s *slowToDelete) Delete(ctx context.Context, epoch int64, log string) error {
	select {
	case <-time.After(300 * time.Millisecond):
		return s.Memory.Delete(ctx, epoch, log)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestAPartitionThatIsAddedAgainDoesNotInheritAnUnfinishedLog(t *testing.T) {
	t.Parallel()
	store := new(slowToDelete)
	serveOrders(t, store, logs.Options{}, nil).mustProduce(plain(t, "a"))
	names, _ := store.List(t.Context())
	epoch, _ := store.Own(t.Context())
	for _, name := range names {
		if topic, found := strings.CutSuffix(name, "-0"); found { // as if the catalog's part of an append was lost
			orphan := logs.Chunk{Log: topic + "-1", End: 1, Data: plain(t, "never acknowledged")}
			require.NoError(t, store.Append(t.Context(), epoch, []logs.Chunk{orphan}))
		}
	}

	s := serve(t, store, logs.Options{CacheBytes: 1})
	added := ask[*kmsg.CreatePartitionsResponse](s, &kmsg.CreatePartitionsRequest{
		TimeoutMillis: 60_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: orders, Count: 2}},
	})
	require.Zero(t, added.Topics[0].ErrorCode)
	_, err := s.kafka.Append(t.Context(), orders, 1, plain(t, "acknowledged"))
	require.NoError(t, err)
	assert.Equal(t, []string{"acknowledged"}, s.values(1))
}

// A sorting store puts each append in the order of its logs, as one that writes an object with an index would.
type sorting struct{ distant }

func (s *sorting) Append(ctx context.Context, epoch int64, chunks []logs.Chunk) error {
	slices.SortStableFunc(chunks, func(a, b logs.Chunk) int { return strings.Compare(a.Log, b.Log) })
	return s.distant.Append(ctx, epoch, chunks)
}

func TestAStoreThatSortsItsChunksMixesUpNoPartitions(t *testing.T) {
	store := new(sorting)
	s := serve(t, store, logs.Options{})
	require.NoError(t, s.kafka.CreateTopic(t.Context(), orders, 3, nil))
	abandoned, cancel := context.WithCancel(t.Context())
	cancel()
	accept := func(partition int32, value string) {
		_, err := s.kafka.Append(abandoned, orders, partition, plain(t, value))
		require.ErrorIs(t, err, context.Canceled)
	}
	held, release := store.hold("Append")
	accept(0, "zero")
	<-held // so the next two share an append
	accept(2, "two")
	accept(1, "one")
	release()
	s.mustProduce(plain(t, "after them"))
	assert.Equal(t, []string{"one"}, s.values(1))
	assert.Equal(t, []string{"two"}, s.values(2))
}

func TestChangesToTopicsDoNotPileUpBehindAStalledStore(t *testing.T) {
	s, release := serveStalled(t)
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, s.kafka.CreateTopic(brief, "refused", 1, nil), kerr.RequestTimedOut)
	release()
	require.Eventually(t, func() bool { return s.offsetAt(latest) == 1 }, patience, time.Millisecond)
	require.NoError(t, s.kafka.CreateTopic(t.Context(), "refused", 1, nil), "the first request must have been dropped")
}

func TestAFencedEndpointNoLongerAnswersForGroups(t *testing.T) {
	store := new(distant)
	first := serveOrders(t, store, logs.Options{}, nil)
	committed := func() error {
		answer := ask[*kmsg.OffsetFetchResponse](first, &kmsg.OffsetFetchRequest{Version: 7, Group: "readers"})
		return kerr.ErrorForCode(answer.ErrorCode)
	}
	require.NoError(t, committed())
	serve(t, store, logs.Options{})
	_, err := first.produceWithin(patience, plain(t, "lost"))
	require.ErrorIs(t, err, kerr.NotLeaderForPartition)
	assert.Eventually(t, func() bool { return errors.Is(committed(), kerr.NotCoordinator) }, patience, time.Millisecond,
		"the new owner may have later offsets")
}

// A narrow store cannot take more than so many bytes before a call's time is up, and then keeps none of them.
type narrow struct {
	distant
	bytesInTime, largest atomic.Int64
}

func (n *narrow) Append(ctx context.Context, epoch int64, chunks []logs.Chunk) error {
	var size int64
	for _, c := range chunks {
		size += int64(len(c.Data))
	}
	if size > n.bytesInTime.Load() {
		<-ctx.Done()
		return errInjected
	}
	n.largest.Store(max(size, n.largest.Load()))
	return n.distant.Append(ctx, epoch, chunks)
}

func TestABacklogThatIsTooLargeForOneTimelyAppendIsStoredInSeveral(t *testing.T) {
	t.Parallel()
	const batches, batchBytes = 8, 600 << 10
	store := new(narrow)
	store.bytesInTime.Store(2 << 20)
	s := serveOrders(t, store, logs.Options{StoreTimeout: 200 * time.Millisecond}, nil)
	abandoned, cancel := context.WithCancel(t.Context())
	cancel()
	var sent []string
	storeBacklog := func() {
		_, release := store.hold("Append")
		for range batches {
			value := strconv.Itoa(len(sent)) + strings.Repeat(" ", batchBytes)
			if _, err := s.kafka.Append(abandoned, orders, 0, plain(t, value)); errors.Is(err, context.Canceled) {
				sent = append(sent, strings.TrimSpace(value)) // and not refused, as on a very slow machine
			}
		}
		release()
		require.Eventually(t, func() bool { return s.offsetAt(latest) == int64(len(sent)) }, patience, time.Millisecond)
	}
	storeBacklog()
	require.NotEmpty(t, sent)

	store.bytesInTime.Store(math.MaxInt64)
	for round := 0; store.largest.Load() < batches/2*batchBytes; round++ {
		require.Less(t, round, 10, "appends must grow again once the store is quick")
		storeBacklog()
	}
	stored := s.values(0)
	for i := range stored {
		stored[i] = strings.TrimSpace(stored[i])
	}
	assert.Equal(t, sent, stored)
}
