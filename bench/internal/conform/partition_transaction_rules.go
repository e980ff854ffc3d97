package conform

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/records"
)

var partitionTransactionUses = map[kmsg.Key]func(*trial){
	kmsg.DescribeProducers: func(t *trial) { t.newProducer().expectDescribed(1, 5, -1, -1) },
	kmsg.WriteTxnMarkers: func(t *trial) {
		x := t.openTransaction()
		t.code("WriteTxnMarkers", x.abortByHand(nil), nil)
		equal(t, "the last stable offset", x.stableOffset(latest), 5)
		x.expectAborted(x.fetch(x.committedRequest(0)), 1)
	},
}

func whileOpen(name, text string, run func(*trial, *openTransaction)) Case {
	return rule(name, text, func(t *trial) { run(t, t.openTransaction()) })
}

var partitionTransactionRules = []Case{
	whileOpen("Fetch/open-transaction", "read_committed stops at an open transaction, and read_uncommitted does not", func(t *trial, x *openTransaction) {
		answer := x.fetch(x.committedRequest(0))
		t.expectBatches(answer, 0)
		equal(t, "the last stable offset and high watermark", []int64{answer.LastStableOffset, answer.HighWatermark}, []int64{1, 4})
		t.expectBatches(x.fetch(x.committedRequest(3)))
		answer = x.fetch(x.fetchRequest(0))
		t.expectBatches(answer, 0, 1, 2, 3)
		equal(t, "the last stable offset for read_uncommitted", answer.LastStableOffset, 1)
	}),
	whileOpen("Fetch/committed-transaction", "a commit wakes a waiting read_committed fetch, which gets the records and a marker", func(t *trial, x *openTransaction) {
		req := x.committedRequest(1)
		req.MaxWaitMillis = waitMillis
		wait := start(t.dial(x.leader), req)
		x.finish(true)
		answer := t.fetched(wait())
		t.expectBatches(answer, 1, 2, 3, 4)
		x.expectAborted(answer)
		marker := t.batches(answer)[3]
		equal(t, "the marker's attributes", marker.Attributes, transactionalBit|controlBit)
		equal(t, "the marker's producer and sequence", []int64{marker.ProducerID, int64(marker.FirstSequence)}, []int64{x.id, -1})
	}),
	whileOpen("Fetch/aborted-transaction", "read_committed is told of an aborted transaction up to its marker, and read_uncommitted never", func(_ *trial, x *openTransaction) {
		x.finish(false)
		x.append(5, batchOf("later"))
		x.expectAborted(x.fetch(x.committedRequest(0)), 1)
		x.expectAborted(x.fetch(x.committedRequest(4)), 1)
		x.expectAborted(x.fetch(x.committedRequest(5)))
		x.expectAborted(x.fetch(x.fetchRequest(0)))
	}),
	whileOpen("ListOffsets/read-committed", "with read_committed the log ends at an open transaction, also for a search by time", func(t *trial, x *openTransaction) {
		equal(t, "the latest offset", x.stableOffset(latest), 1)
		x.expectEnd(4)
		late := batchOf("late")
		late.FirstTimestamp += 60_000
		late.MaxTimestamp = late.FirstTimestamp
		x.append(4, late)
		equal(t, "the offset for a time", x.stableOffset(late.MaxTimestamp), -1)
		x.expectOffset("the same with read_uncommitted", late.MaxTimestamp, 4)
	}),
	whileOpen("DeleteRecords/open-transaction", "a transaction outlasts its records, and the last stable offset is then the log's start", func(t *trial, x *openTransaction) {
		t.code("DeleteRecords", x.deleteRecords(3).ErrorCode, nil)
		equal(t, "the last stable offset", x.stableOffset(latest), 3)
		x.finish(true)
	}),
	whileOpen("Produce/after-transaction", "a batch that comes after its transaction has ended is refused, and opens nothing", func(t *trial, x *openTransaction) {
		x.finish(true)
		t.use(kmsg.Produce, min(t.version(kmsg.Produce), 10))
		t.code("Produce", x.write(2).ErrorCode, kerr.InvalidTxnState)
		x.expectEnd(5)
		x.join()
		x.expectStoredAt(x.write(2), 5)
	}),
	whileOpen("Produce/outside-transaction", "a plain batch from a producer with an open transaction gets INVALID_TXN_STATE", func(t *trial, x *openTransaction) {
		t.code("Produce", x.produce(records.Encode(x.batch(x.epoch, 2))).ErrorCode, kerr.InvalidTxnState)
	}),
	whileOpen("Produce/no-transactional-id", "a transactional batch in a request with no transactional id gets TRANSACTIONAL_ID_AUTHORIZATION_FAILED", func(t *trial, x *openTransaction) {
		req := x.writeRequest(2)
		req.TransactionID = nil
		t.code("Produce", t.produced(call(x.conn(), req)).ErrorCode, kerr.TransactionalIDAuthorizationFailed)
	}),
	whileOpen("WriteTxnMarkers/fenced", "a marker from an earlier producer epoch, or an earlier coordinator, is refused", func(t *trial, x *openTransaction) {
		x.epoch++
		t.code("the first marker", x.abortByHand(nil), nil)
		earlier := func(m *kmsg.WriteTxnMarkersRequestMarker) { m.CoordinatorEpoch = -1 }
		t.code("an earlier coordinator's", x.abortByHand(earlier), kerr.TransactionCoordinatorFenced)
		x.epoch--
		t.code("an earlier epoch's", x.abortByHand(nil), kerr.InvalidProducerEpoch)
		t.code("a batch of that epoch", x.write(2).ErrorCode, kerr.InvalidProducerEpoch)
	}),
	whileOpen("WriteTxnMarkers/version-2", "under transaction version 2 a marker needs a higher epoch than its transaction, and may be repeated", func(t *trial, x *openTransaction) {
		t.need(kmsg.WriteTxnMarkers, 2)
		version2 := func(m *kmsg.WriteTxnMarkersRequestMarker) { m.TransactionVersion = 2 }
		t.code("the transaction's own epoch", x.abortByHand(version2), kerr.InvalidProducerEpoch)
		x.epoch++
		t.code("the next", x.abortByHand(version2), nil)
		t.code("its repeat", x.abortByHand(version2), nil)
		x.expectDescribed(x.epoch, -1, 0, -1)
	}),
	whileOpen("WriteTxnMarkers/unknown-partition", "a marker for no partition gets UNKNOWN_TOPIC_OR_PARTITION", func(t *trial, x *openTransaction) {
		code := x.abortByHand(func(m *kmsg.WriteTxnMarkersRequestMarker) { m.Topics[0].Partitions[0] = 1 })
		t.code("WriteTxnMarkers", code, kerr.UnknownTopicOrPartition)
	}),
	whileOpen("DescribeProducers/open-transaction", "a producer shows where its open transaction starts, and then its coordinator's epoch", func(t *trial, x *openTransaction) {
		x.expectDescribed(x.epoch, 1, -1, 1)
		t.code("WriteTxnMarkers", x.abortByHand(nil), nil)
		x.expectDescribed(x.epoch, 1, 0, -1)
	}),
	rule("DescribeProducers/unknown-topic", "an unknown topic gets UNKNOWN_TOPIC_OR_PARTITION", func(t *trial) {
		t.code("DescribeProducers", t.absentTopic().describeProducers().ErrorCode, kerr.UnknownTopicOrPartition)
	}),
}
