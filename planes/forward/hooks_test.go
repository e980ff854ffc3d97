package forward

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/proxytest"
	"github.com/sluice/sluice/protocol/records"
)

// stamp adds a header that tells where it ran, and rewrites the values that have any letters.
func stamp(header string) Hook {
	return func(_ context.Context, at Passage, r *records.Record) error {
		where := fmt.Appendf(nil, "%s %d %s", at.Topic, at.Partition, at.Principal.Name)
		r.Headers = r.Headers.With(header, where)
		if len(r.Value) > 0 {
			r.Value = fmt.Appendf(nil, "%s(%s)", header, r.Value)
		}
		return nil
	}
}

func refuseBad(_ context.Context, _ Passage, r *records.Record) error {
	if string(r.Value) == "bad" {
		return errors.New("it is bad")
	}
	r.Value = bytes.ToUpper(r.Value)
	return nil
}

func batchOf(t *testing.T, values ...string) []byte {
	var rs []records.Record
	for i, value := range values {
		rs = append(rs, records.Record{Offset: int64(i), Value: []byte(value)})
	}
	batch, err := records.Build(records.None, rs...)
	require.NoError(t, err)
	return batch
}

func TestHooksRewriteBothWaysAndKeepNullApartFromEmpty(t *testing.T) {
	cluster := proxytest.StartCluster(t, kfake.NumBrokers(2), kfake.SeedTopics(2, "t"))
	p := startProxy(t, cluster.ListenAddrs()[0], Options{Produced: stamp("in"), Fetched: stamp("out")})
	codecs := []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	}
	long := bytes.Repeat([]byte("x"), 1000) // so that compressing pays
	for _, codec := range codecs {
		producer := proxytest.Connect(t, p.addr, kgo.ProducerBatchCompression(codec), kgo.TransactionalID("txn"),
			kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic("t"))
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(proxytest.Patience(t),
			&kgo.Record{Partition: 1, Key: nil, Value: long},
			&kgo.Record{Partition: 1, Key: []byte{}, Value: nil},
			&kgo.Record{Partition: 1, Key: nil, Value: []byte{}},
		).FirstErr())
		require.NoError(t, producer.EndTransaction(proxytest.Patience(t), kgo.TryCommit))
	}

	read := func(addr string) (got []*kgo.Record) {
		consumer := proxytest.Connect(t, addr, kgo.ConsumeTopics("t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		for ctx := proxytest.Patience(t); len(got) < 3*len(codecs); {
			fetches := consumer.PollFetches(ctx)
			require.NoError(t, fetches.Err())
			got = append(got, fetches.Records()...)
		}
		return got
	}
	stored, fetched := read(cluster.ListenAddrs()[0]), read(p.addr)
	where := []byte("t 1 ANONYMOUS")
	for i, r := range fetched {
		assert.Equal(t, [][]byte{nil, {}, nil}[i%3], r.Key)
		assert.Equal(t, [][]byte{fmt.Appendf(nil, "in(%s)", long), nil, {}}[i%3], stored[i].Value)
		assert.Equal(t, [][]byte{fmt.Appendf(nil, "out(in(%s))", long), nil, {}}[i%3], r.Value)
		assert.Equal(t, []kgo.RecordHeader{{Key: "in", Value: where}, {Key: "out", Value: where}}, r.Headers)
		assert.Equal(t, stored[i].Offset, r.Offset)
		if i%3 == 0 {
			assert.EqualValues(t, i/3, r.Attrs.CompressionType())
		}
	}
}

func TestARefusedRecordFailsOnlyItsOwnBatch(t *testing.T) {
	broker := proxytest.StartScripted(t)
	producer := proxytest.Dial(t, startProxy(t, broker.Addr, Options{Produced: refuseBad}).addr)
	req := proxytest.Write(1, "t", 0, 0)
	req.Topics[0].Partitions = []kmsg.ProduceRequestTopicPartition{
		{Partition: 0, Records: batchOf(t, "good", "bad")},
		{Partition: 1, Records: batchOf(t, "good")},
		{Partition: 2, Records: []byte("not a batch")},
	}
	proxytest.Send(t, producer, req, 1)

	link := broker.Accept(t)
	passed := link.Next(t)
	assert.Equal(t, []kmsg.ProduceRequestTopicPartition{{Partition: 1, Records: batchOf(t, "GOOD")}},
		passed.Request.(*kmsg.ProduceRequest).Topics[0].Partitions)
	link.Reply(t, passed, &kmsg.ProduceResponse{Topics: []kmsg.ProduceResponseTopic{{
		Topic: "t", Partitions: []kmsg.ProduceResponseTopicPartition{{Partition: 1, BaseOffset: 7}},
	}}})

	resp := kmsg.ProduceResponse{Version: 8}
	proxytest.Receive(t, producer, &resp)
	answers := resp.Topics[0].Partitions
	require.Len(t, answers, 3)
	assert.EqualValues(t, 7, answers[0].BaseOffset)
	assert.Equal(t, kerr.InvalidRecord.Code, answers[1].ErrorCode)
	assert.Equal(t, []kmsg.ProduceResponseTopicPartitionErrorRecord{{RelativeOffset: 1, ErrorMessage: new("it is bad")}},
		answers[1].ErrorRecords)
	assert.NotZero(t, answers[2].ErrorCode)
}

func TestNothingUnseenReachesAConsumer(t *testing.T) {
	broker := proxytest.StartScripted(t)
	consumer := proxytest.Dial(t, startProxy(t, broker.Addr, Options{Fetched: refuseBad}).addr)
	good, bad, masked := batchOf(t, "good"), batchOf(t, "bad"), batchOf(t, "GOOD")
	corrupt := bytes.Clone(good)
	corrupt[len(corrupt)-2]++
	cases := []struct {
		sent [][]byte
		want []byte
		code int16
	}{
		{[][]byte{good, good[:len(good)-1]}, masked, 0},
		{[][]byte{good, bad, good}, masked, 0},
		{[][]byte{bad, good}, []byte{}, kerr.CorruptMessage.Code},
		{[][]byte{corrupt}, []byte{}, kerr.CorruptMessage.Code},
	}
	topic := kmsg.FetchResponseTopic{Topic: "t"}
	for _, c := range cases {
		topic.Partitions = append(topic.Partitions, kmsg.FetchResponseTopicPartition{RecordBatches: bytes.Join(c.sent, nil)})
	}
	proxytest.Send(t, consumer, &kmsg.FetchRequest{Version: 4}, 1)
	link := broker.Accept(t)
	link.Reply(t, link.Next(t), &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{topic}})

	resp := kmsg.FetchResponse{Version: 4}
	proxytest.Receive(t, consumer, &resp)
	for i, c := range cases {
		assert.Equal(t, c.want, resp.Topics[0].Partitions[i].RecordBatches, i)
		assert.Equal(t, c.code, resp.Topics[0].Partitions[i].ErrorCode, i)
	}
}

func TestRecordsOfAnUnknownTopicIDDoNotPassTheHooks(t *testing.T) {
	direct := proxytest.StartCluster(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "t")).ListenAddrs()[0]
	p := startProxy(t, direct, Options{Produced: refuseBad, Fetched: refuseBad})
	id := proxytest.IDOf(t, direct, "t")
	produce := proxytest.Write(1, "", 0, 0)
	produce.Version, produce.Topics[0].TopicID, produce.Topics[0].Partitions[0].Records = 13, id, batchOf(t, "a")
	require.Zero(t, proxytest.Ask(t, direct, produce).Topics[0].Partitions[0].ErrorCode)
	fetch := kmsg.NewPtrFetchRequest()
	fetch.Version = 13
	fetch.Topics = []kmsg.FetchRequestTopic{{
		TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{{CurrentLeaderEpoch: -1, PartitionMaxBytes: 1000}},
	}}

	assert.Equal(t, kerr.UnknownTopicID.Code, proxytest.Ask(t, p.addr, produce).Topics[0].Partitions[0].ErrorCode)
	fetched := proxytest.Ask(t, p.addr, fetch).Topics[0].Partitions[0]
	assert.Equal(t, kerr.UnknownTopicID.Code, fetched.ErrorCode)
	assert.Empty(t, fetched.RecordBatches)

	proxytest.IDOf(t, p.addr, "t")
	assert.EqualValues(t, 1, proxytest.Ask(t, p.addr, produce).Topics[0].Partitions[0].BaseOffset)
	assert.NotEmpty(t, proxytest.Ask(t, p.addr, fetch).Topics[0].Partitions[0].RecordBatches)
}

func TestATopicIDThatIsLearntDuringARequestIsStillRefusedAsUnknown(t *testing.T) {
	direct := proxytest.StartCluster(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "late", "known")).ListenAddrs()[0]
	late := proxytest.IDOf(t, direct, "late")
	var running atomic.Pointer[runningProxy]
	p := startProxy(t, direct, Options{Produced: func(context.Context, Passage, *records.Record) error {
		// This is what another client's Metadata would do.
		running.Load().names.learn([]kmsg.MetadataResponseTopic{{Topic: new("late"), TopicID: late}})
		return nil
	}})
	running.Store(p)
	req := &kmsg.ProduceRequest{Version: 13, Acks: 1}
	for _, id := range []topicID{late, proxytest.IDOf(t, p.addr, "known")} {
		req.Topics = append(req.Topics, kmsg.ProduceRequestTopic{
			TopicID: id, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchOf(t, "a")}},
		})
	}
	codes := map[topicID]int16{}
	for _, topic := range proxytest.Ask(t, p.addr, req).Topics {
		codes[topic.TopicID] = topic.Partitions[0].ErrorCode
	}
	assert.Equal(t, map[topicID]int16{late: kerr.UnknownTopicID.Code, req.Topics[1].TopicID: 0}, codes)
}

func TestHooksInflateOnlySoMuchForOneMessage(t *testing.T) {
	const inflated, fitting = 1 << 20, 3
	bomb, err := records.Build(records.Zstd, records.Record{Value: make([]byte, inflated)})
	require.NoError(t, err)
	bombs := slices.Repeat([][]byte{bomb}, fitting+2)
	broker := proxytest.StartScripted(t)
	p := startProxy(t, broker.Addr, Options{Produced: refuseBad, Fetched: refuseBad})
	p.hookBudget = fitting * inflated
	client := proxytest.Dial(t, p.addr)
	req := proxytest.Write(1, "t", 0, 0)
	req.Topics[0].Partitions = nil
	for i, bomb := range bombs {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions,
			kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: bomb})
	}
	proxytest.Send(t, client, req, 1)
	link := broker.Accept(t)
	passed := link.Next(t)
	partitionsPassed := len(passed.Request.(*kmsg.ProduceRequest).Topics[0].Partitions)
	require.Equal(t, fitting, partitionsPassed)
	link.Reply(t, passed, new(kmsg.ProduceResponse))
	produced := kmsg.ProduceResponse{Version: 8}
	proxytest.Receive(t, client, &produced)
	assert.Equal(t, kerr.RequestTimedOut.Code, produced.Topics[0].Partitions[0].ErrorCode, "the rest can be sent again")

	proxytest.Send(t, client, &kmsg.FetchRequest{Version: 4}, 2)
	link.Reply(t, link.Next(t), &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{
		Topic:      "t",
		Partitions: []kmsg.FetchResponseTopicPartition{{RecordBatches: bytes.Join(bombs, nil)}, {RecordBatches: bombs[0]}},
	}}})
	fetched := kmsg.FetchResponse{Version: 4}
	proxytest.Receive(t, client, &fetched)
	first, second := fetched.Topics[0].Partitions[0], fetched.Topics[0].Partitions[1]
	assert.Len(t, slices.Collect(records.Batches(first.RecordBatches)), fitting)
	assert.Empty(t, second.RecordBatches)
	assert.Zero(t, second.ErrorCode, "it is left for the next fetch")
}
