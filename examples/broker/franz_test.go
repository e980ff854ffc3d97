package main

import (
	"bytes"
	"context"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/protocol/records"
)

const partitions = 3

// nth is the record that belongs at offset n/partitions of partition n%partitions.
func nth(topic string, n int) *kgo.Record {
	r := &kgo.Record{Topic: topic, Partition: int32(n % partitions), Key: strconv.AppendInt(nil, int64(n), 10)}
	if n%1000 != 0 { // leave some null
		r.Value = strconv.AppendUint([]byte("a value that compresses, then "), uint64(n)*0x9e3779b97f4a7c15, 36)
	}
	if n%7 == 0 {
		r.Headers = []kgo.RecordHeader{{Key: "n", Value: r.Key}}
	}
	return r
}

func sameContent(a, b *kgo.Record) bool {
	return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) && (a.Value == nil) == (b.Value == nil) &&
		len(a.Headers) == len(b.Headers) && (len(a.Headers) == 0 || assert.ObjectsAreEqual(a.Headers, b.Headers))
}

// createTopic uses the smallest segments, so that reads and recovery cross many.
func createTopic(t *testing.T, addr, topic string) {
	_, err := kadm.NewClient(connect(t, addr)).CreateTopic(patience(t), partitions, 1,
		map[string]*string{"segment.bytes": new("1048576")}, topic)
	require.NoError(t, err)
}

func producer(t *testing.T, addr string, codec records.Codec) *kgo.Client {
	return connect(t, addr, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(batchtest.Codecs[codec]))
}

// readBack checks every record in the topic and returns how many each partition has.
func readBack(t *testing.T, addr, topic string) (counts [partitions]int64) {
	ctx := patience(t)
	client := connect(t, addr, kgo.ConsumeTopics(topic))
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	require.NoError(t, err)
	require.NoError(t, ends.Error())
	var want [partitions]int64
	ends.Each(func(end kadm.ListedOffset) { want[end.Partition] = end.Offset })

	for counts != want {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for got := range fetches.RecordsAll() {
			next := &counts[got.Partition]
			if sent := nth(topic, int(*next)*partitions+int(got.Partition)); got.Offset != *next || !sameContent(sent, got) {
				require.Failf(t, "wrong record", "offset %d: sent %+v, got %+v", *next, sent, got)
			}
			*next++
		}
	}
	return counts
}

func TestFranzGoRoundTripWithEveryCodecAndAfterKill(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	broker := start(t, dir)
	requireAll := func(topic string) {
		counts := readBack(t, broker.data, topic)
		require.EqualValues(t, recordCount(), counts[0]+counts[1]+counts[2], topic)
	}
	for codec := range records.Zstd + 1 {
		topic := codec.String()
		createTopic(t, broker.control, topic)
		ctx, client := patience(t), producer(t, broker.data, codec)
		outcome := kgo.AbortingFirstErrPromise(client)
		for n := range recordCount() {
			client.Produce(ctx, nth(topic, n), outcome.Promise())
		}
		require.NoError(t, outcome.Err())
		requireStoredAs(t, dir, topic, codec)
		requireAll(topic)
	}

	broker.kill(t)
	broker = start(t, dir)
	for codec := range records.Zstd + 1 {
		requireAll(codec.String())
	}
}

func TestKillInMidStreamLosesNothingAcknowledged(t *testing.T) {
	const topic, killAfter = "orders", 30_000
	dir := t.TempDir()
	broker := start(t, dir)
	createTopic(t, broker.data, topic)
	client := producer(t, broker.data, records.None)

	var (
		acknowledged [partitions]int64 // promises run one at a time
		pending      sync.WaitGroup
		enough       = make(chan struct{})
	)
	ctx, stopProducing := context.WithCancel(patience(t))
	pending.Go(func() {
		for n := 0; n < 100*killAfter && ctx.Err() == nil; n++ {
			pending.Add(1)
			client.Produce(ctx, nth(topic, n), func(r *kgo.Record, err error) {
				defer pending.Done()
				if err == nil {
					acknowledged[r.Partition]++
				}
				if n == killAfter {
					close(enough)
				}
			})
		}
	})
	<-enough
	broker.kill(t)
	stopProducing()
	client.Close()
	pending.Wait()

	for partition, stored := range readBack(t, start(t, dir).data, topic) {
		assert.Positive(t, acknowledged[partition])
		assert.GreaterOrEqual(t, stored, acknowledged[partition])
	}
}
