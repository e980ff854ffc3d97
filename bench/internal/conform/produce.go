package conform

import (
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/records"
)

// Bits of a batch's attributes.
const (
	codecBits     = 0x07
	logAppendTime = 0x08
	controlBatch  = 0x20
)

var recordUses = map[kmsg.Key]func(*trial){
	kmsg.Metadata: useMetadata,
	kmsg.Produce: func(t *trial) {
		tp := t.filledTopic()
		if !t.onlyTakesRecords() {
			t.expectBatches(tp.fetch(tp.fetchRequest(0)), 0, 2)
		}
	},
	kmsg.InitProducerID: func(t *trial) {
		first, second := t.newProducerID(), t.newProducerID()
		t.check(first != second, "two producers were given the id %d", first)
	},
	kmsg.Fetch:                useFetch,
	kmsg.ListOffsets:          useListOffsets,
	kmsg.OffsetForLeaderEpoch: useOffsetForLeaderEpoch,
	kmsg.DeleteRecords:        useDeleteRecords,
}

var produceRules = slices.Concat([]Case{
	rule("Produce/acks-0", "acks=0 stores the records and gets no reply", func(t *trial) {
		tp := t.newTopic()
		start(tp.conn(), tp.produceRequest(0, records.Encode(batchOf("a"))))
		tp.conn().ping()
		tp.append(1, batchOf("b"))
	}),
	rule("Produce/acks-0-failure", "a write with acks=0 that fails closes the connection", func(t *trial) {
		tp := t.absentTopic()
		start(tp.conn(), tp.produceRequest(0, records.Encode(batchOf("a"))))
		tp.conn().expectClose("a failed write with acks=0")
	}),
	rule("Produce/acks-1", "acks=1 is answered with the offset", func(t *trial) {
		tp := t.filledTopic()
		tp.expectStoredAt(t.produced(call(tp.conn(), tp.produceRequest(1, records.Encode(batchOf("d"))))), 3)
	}),
	rule("Produce/bad-acks", "acks=2 gets INVALID_REQUIRED_ACKS", func(t *trial) {
		tp := t.newTopic()
		t.code("Produce", t.produced(call(tp.conn(), tp.produceRequest(2, records.Encode(batchOf("a"))))).ErrorCode, kerr.InvalidRequiredAcks)
	}),
	rule("Produce/unknown-topic", "an unknown topic gets UNKNOWN_TOPIC_OR_PARTITION", func(t *trial) {
		t.byName(kmsg.Produce, 12)
		t.code("Produce", t.absentTopic().produce(records.Encode(batchOf("a"))).ErrorCode, kerr.UnknownTopicOrPartition)
	}),
	rule("Produce/unknown-id", "an unknown topic id gets UNKNOWN_TOPIC_ID", func(t *trial) {
		t.need(kmsg.Produce, 13)
		t.code("Produce", t.absentTopic().produce(records.Encode(batchOf("a"))).ErrorCode, kerr.UnknownTopicID)
	}),
	rule("Produce/unknown-partition", "an unknown partition gets UNKNOWN_TOPIC_OR_PARTITION, and the rest of the request is carried out", func(t *trial) {
		tp, data := t.newTopic(), records.Encode(batchOf("a"))
		req := tp.produceRequest(-1, data)
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: 9, Records: data})
		codes := map[int32]string{}
		for _, p := range one(t, "topics", call(tp.conn(), req).Topics).Partitions {
			codes[p.Partition] = codeName(p.ErrorCode)
		}
		equal(t, "the partitions' errors", codes, map[int32]string{0: codeName(0), 9: kerr.UnknownTopicOrPartition.Message})
		tp.expectEnd(1)
	}),
	rule("Produce/any-leader-epoch", "the leader epoch in a produced batch is ignored, and replaced", func(t *trial) {
		t.need(kmsg.Metadata, 7)
		tp, batch := t.newTopic(), batchOf("a")
		batch.PartitionLeaderEpoch = 12345
		tp.append(0, batch)
		equal(t, "the stored epoch", tp.onlyBatch().PartitionLeaderEpoch, tp.first.LeaderEpoch)
	}),
	rule("Produce/records-unchanged", "keys, headers, null and empty values and timestamps come back as sent", func(t *trial) {
		tp, sent := t.newTopic(), records.New(
			kmsg.Record{Key: []byte("key"), Headers: []kmsg.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}}},
			kmsg.Record{Key: []byte{}, Value: []byte{}, TimestampDelta64: 5},
		)
		tp.append(0, sent)
		got := tp.onlyBatch()
		equal(t, "the records", got.Records, sent.Records)
		equal(t, "the timestamps", [2]int64{got.FirstTimestamp, got.MaxTimestamp}, [2]int64{sent.FirstTimestamp, sent.MaxTimestamp})
	}),
	rule("Produce/log-append-time", "with LogAppendTime, the reply and the stored batch have the broker's time", func(t *trial) {
		tp, batch := t.newTopic("message.timestamp.type=LogAppendTime"), batchOf("a")
		batch.FirstTimestamp, batch.MaxTimestamp = 1000, 1000
		answer := tp.produce(records.Encode(batch))
		t.code("Produce", answer.ErrorCode, nil)
		stored := tp.onlyBatch()
		t.check(answer.LogAppendTime > 1000 && stored.Attributes&logAppendTime != 0, "the batch kept the client's time")
		equal(t, "the stored time", stored.MaxTimestamp, answer.LogAppendTime)
	}),
	rule("Produce/zstd-before-v7", "zstd in v6 gets UNSUPPORTED_COMPRESSION_TYPE", func(t *trial) {
		t.use(kmsg.Produce, 6)
		t.newTopic().expectRefusal(records.Encode(t.compressed(kgo.ZstdCompression())), kerr.UnsupportedCompressionType)
	}),
	codecRule("gzip", kgo.GzipCompression()), codecRule("snappy", kgo.SnappyCompression()),
	codecRule("lz4", kgo.Lz4Compression()), codecRule("zstd", kgo.ZstdCompression()),
}, refusalRules, sequenceRules)

func (tp *topic) onlyBatch() kmsg.RecordBatch {
	return one(tp.t, "batches", tp.t.batches(tp.fetch(tp.fetchRequest(0))))
}

func (t *trial) compressed(codec kgo.CompressionCodec) kmsg.RecordBatch {
	batch := batchOf(strings.Repeat("a", 1000), strings.Repeat("b", 1000))
	t.must("compress", records.Compress(&batch, codec))
	return batch
}

func codecRule(name string, codec kgo.CompressionCodec) Case {
	return rule("Produce/"+name, "a batch compressed with "+name+" is stored and served with that codec", func(t *trial) {
		if name == "zstd" {
			t.need(kmsg.Produce, 7)
			t.need(kmsg.Fetch, 10)
		}
		if t.onlyTakesRecords() {
			t.newTopic().append(0, t.compressed(codec))
			return
		}
		tp, sent := t.newTopic("compression.type=producer"), t.compressed(codec)
		tp.append(0, sent)
		tp.expectEnd(2)
		got := tp.onlyBatch()
		equal(t, "the codec", got.Attributes&codecBits, sent.Attributes)
		equal(t, "the compressed records", got.Records, sent.Records)
	})
}

func (tp *topic) expectRefusal(data []byte, want *kerr.Error) {
	tp.t.code("Produce", tp.produce(data).ErrorCode, want)
	tp.expectEnd(0)
}

// refusal sends what spoil makes of a good batch, to a topic with the given settings.
func refusal(name, what string, want *kerr.Error, spoil func(kmsg.RecordBatch) []byte, settings ...string) Case {
	return rule("Produce/"+name, what+" gets "+want.Message+", and nothing is stored", func(t *trial) {
		t.need(kmsg.Produce, 8) // which brought INVALID_RECORD
		t.newTopic(settings...).expectRefusal(spoil(batchOf("a", "b")), want)
	})
}

// edited makes a change, after which the length and the CRC are right again.
func edited(change func(*kmsg.RecordBatch)) func(kmsg.RecordBatch) []byte {
	return func(b kmsg.RecordBatch) []byte {
		change(&b)
		return records.Encode(b)
	}
}

var refusalRules = []Case{
	refusal("bad-crc", "a wrong CRC", kerr.CorruptMessage, func(b kmsg.RecordBatch) []byte {
		data := records.Encode(b)
		data[len(data)-2]++
		return data
	}),
	refusal("two-batches", "a second batch for one partition", kerr.InvalidRecord, func(b kmsg.RecordBatch) []byte {
		return slices.Concat(records.Encode(b), records.Encode(b))
	}),
	refusal("no-batch", "a partition with no batch", kerr.InvalidRecord, func(kmsg.RecordBatch) []byte { return []byte{} }),
	refusal("base-offset", "a base offset other than 0", kerr.InvalidRecord, edited(func(b *kmsg.RecordBatch) { b.FirstOffset = 5 })),
	refusal("wrong-count", "a count that disagrees with the last offset", kerr.InvalidRecord, edited(func(b *kmsg.RecordBatch) { b.NumRecords++ })),
	refusal("missing-record", "a batch with fewer records than it claims", kerr.InvalidRecord, edited(func(b *kmsg.RecordBatch) {
		b.NumRecords++
		b.LastOffsetDelta++
	})),
	refusal("control-batch", "a control batch from a client", kerr.InvalidRecord, edited(func(b *kmsg.RecordBatch) { b.Attributes = controlBatch })),
	refusal("no-sequence", "a producer id with no sequence", kerr.InvalidRecord, edited(func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch = 1, 0 })),
	refusal("keyless-compacted", "a record with no key, in a compacted topic,", kerr.InvalidRecord, edited(func(*kmsg.RecordBatch) {}), "cleanup.policy=compact"),
	refusal("too-large", "a batch over max.message.bytes", kerr.MessageTooLarge, edited(func(b *kmsg.RecordBatch) {
		*b = batchOf(strings.Repeat("a", 2000))
	}), "max.message.bytes=1000"),
	refusal("future-timestamp", "a timestamp beyond message.timestamp.after.max.ms", kerr.InvalidTimestamp, edited(func(b *kmsg.RecordBatch) {
		b.FirstTimestamp = time.Now().Add(48 * time.Hour).UnixMilli()
		b.MaxTimestamp = b.FirstTimestamp
	}), "message.timestamp.after.max.ms=3600000"),
}
