package differ

import (
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var addedThoughRefused = listing{
	"Produce", "ErrorCode", "a transactional batch is refused, from v12",
	"The code is the same, but Kafka has added the partition to the transaction.", never,
}

var abortedThoughFenced = listing{
	"InitProducerId", "ErrorCode", "it names a wrong epoch while a transaction is open",
	"Kafka aborts the transaction. Sluice only refuses.",
	all(kafka(nil), sluice(kerr.ProducerFenced, kerr.InvalidProducerEpoch), asked("ProducerID", func(v reflect.Value) bool { return v.Int() >= 0 })),
}

var listedForRecords = []listing{
	addedThoughRefused,
	abortedThoughFenced,
	{
		"Produce, Fetch", "CurrentLeader.LeaderID, CurrentLeader.LeaderEpoch, Brokers", "another node leads the partition",
		"Sluice gives no hint of which (KIP-951), so the client asks Metadata.", either(shown("", "-1"), missing),
	},
	{
		"WriteTxnMarkers", "ErrorCode", "only other nodes hold the partition", "Kafka calls it unknown.",
		all(kafka(kerr.UnknownTopicOrPartition), sluice(kerr.NotLeaderForPartition)),
	},
	{
		"Fetch", "Records.Value, Records.Length", "the record is a marker",
		"It holds each server's own coordinator epoch, and Sluice's may be longer. Consumers read only its key.",
		either(beside("Key", `"\x00\x00\x00\x00"`), beside("Key", `"\x00\x00\x00\x01"`)),
	},
	{
		"DescribeProducers", "CoordinatorEpoch", "the producer has had a marker", "A store's first epoch is 1.",
		shown("0", "1"),
	},
	{
		"DescribeTransactions", "Topics.Partitions", "the topic is __consumer_offsets", "A store has only one partition of it.",
		all(within(`"__consumer_offsets"`), either(missing, shown("absent", "0"))),
	},
	{
		"Fetch", "RecordBatches", "a limit is negative", "Kafka fails a partition that Sluice serves, and serves the next instead.",
		either(askedFor("MaxBytes", -1), askedFor("PartitionMaxBytes", -1)),
	},
	{
		"Fetch", "LastStableOffset", "an open transaction's first records were deleted", "Kafka's is below the start of the log.",
		func(m mismatch) bool { return m.values[0].Int() < m.kafkas("LogStartOffset") },
	},
	{
		"Fetch", "AbortedTransactions", "one starts beyond the last stable offset, or there is no room for records", "Kafka may list it all the same.",
		func(m mismatch) bool {
			isEmpty := len(unpack(m.holders[0].FieldByName("RecordBatches").Bytes())) == 0
			return missing(m) && (isEmpty || m.values[0].FieldByName("FirstOffset").Int() >= m.kafkas("LastStableOffset"))
		},
	},
	{"Produce", "LogStartOffset", "the batch is refused", "Sluice gives -1. Kafka does for some codes.", refused},
	{
		"Produce", "LogAppendTime", "a batch is repeated", "Kafka gives the batch's own time, even with CreateTime.",
		all(shown("", "-1"), sent(func(b kmsg.RecordBatch) bool { return b.ProducerID >= 0 })),
	},
	{
		"Produce", "ErrorCode, connection", "a batch claims log-append time", "Each refuses it on the kind of topic where the other does not.",
		sent(func(b kmsg.RecordBatch) bool { return b.Attributes&logAppendTimeBit != 0 }),
	},
	{
		"Produce", "ErrorCode", "a producer's first batch is not at sequence 0",
		"Sluice refuses it, or a second batch could overtake a refused first one, which would be lost.",
		all(kafka(nil), sluice(kerr.OutOfOrderSequenceNumber), sent(func(b kmsg.RecordBatch) bool { return b.FirstSequence > 0 })),
	},
	{
		"Produce", "ErrorCode", "a transactional batch has a negative epoch", "Sluice calls the batch invalid, and Kafka the epoch.",
		all(sluice(kerr.InvalidRecord), sent(func(b kmsg.RecordBatch) bool { return b.Attributes&transactionalBit != 0 && b.ProducerEpoch < 0 })),
	},
	{
		"Produce", "ErrorCode", "the partition is not in the transaction, before v11",
		"Kafka may say TRANSACTION_ABORTABLE, which those clients do not know.",
		all(versions(3, 10), kafka(kerr.TransactionAbortable), sluice(kerr.InvalidTxnState)),
	},
	{
		"Fetch", "TimestampDelta, TimestampDelta64, Records.Length", "a batch with log-append time was compressed again",
		"Readers ignore its records' own times.", hasOwnTimeRewritten,
	},
	{"Fetch", "AbortedTransactions", "the partition is refused", "Sluice gives null. Kafka does for some codes.", refused},
	{
		"Fetch", "ErrorCode", "the last fetched epoch is unknown", "Kafka says OFFSET_OUT_OF_RANGE. Sluice judges the offset alone.",
		all(askedFor("LastFetchedEpoch", 0, 1), kafka(kerr.OffsetOutOfRange), sluice(nil)),
	},
	{
		"Fetch", "ErrorCode", "a session's topic has been deleted", "Sluice says that the id is unknown. Kafka goes by the name.",
		all(kafka(kerr.UnknownTopicOrPartition, kerr.InconsistentTopicID), sluice(kerr.UnknownTopicID)),
	},
	{
		"Fetch", "Header.Attributes", "a marker is in a topic with LogAppendTime", "Sluice does not flag its time, which is the broker's anyway.",
		shown("56", "48"),
	},
	{
		"Fetch", "Topics, Partitions", "one request names a topic and forgets it", "Sluice forgets last.",
		all(missing, namesWhatItForgets),
	},
	{
		"ListOffsets", "Offset, Timestamp, LeaderEpoch", "the replica id is -2, for debugging", "Sluice answers as to a consumer.",
		askedFor("ReplicaID", -2),
	},
	{
		"OffsetForLeaderEpoch", "EndOffset, LeaderEpoch", "the epoch is below -1", "Sluice takes it for unknown.",
		all(askedFor("LeaderEpoch", -2), shown("", "-1")),
	},
	{
		"EndTxn", "ErrorCode", "a commit follows an abort, in v5", "Sluice says PRODUCER_FENCED, as after a time-out.",
		all(versions(5, 5), kafka(kerr.InvalidTxnState), sluice(kerr.ProducerFenced)),
	},
	{
		"EndTxn", "ErrorCode", "the epoch is -1, in v5", "Kafka takes it for a retry of the request that led to epoch 0.",
		all(versions(5, 5), askedFor("ProducerEpoch", -1), kafka(nil), sluice(kerr.ProducerFenced)),
	},
}

func namesWhatItForgets(m mismatch) bool {
	req := m.req.(*kmsg.FetchRequest)
	return slices.ContainsFunc(req.ForgottenTopics, func(f kmsg.FetchRequestForgottenTopic) bool {
		return slices.ContainsFunc(req.Topics, func(t kmsg.FetchRequestTopic) bool { return t.Topic == f.Topic && t.TopicID == f.TopicID })
	})
}

// hasOwnTimeRewritten relies on the records of a generated batch being milliseconds apart.
func hasOwnTimeRewritten(m mismatch) bool {
	delta := m.holders[1].FieldByName("TimestampDelta64").Int()
	return max(delta, -delta) > 60_000
}
