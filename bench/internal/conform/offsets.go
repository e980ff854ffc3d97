package conform

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/records"
)

func useListOffsets(t *trial) {
	tp := t.filledTopic()
	tp.expectOffset("the earliest offset", earliest, 0)
	tp.expectEnd(3)
}

func useOffsetForLeaderEpoch(t *trial) {
	tp := t.filledTopic()
	answer := tp.endOfEpoch(-1, tp.epoch(0))
	t.code("OffsetForLeaderEpoch", answer.ErrorCode, nil)
	equal(t, "the end of the current epoch", answer.EndOffset, 3)
}

func useDeleteRecords(t *trial) {
	tp := t.filledTopic()
	answer := tp.deleteRecords(2)
	t.code("DeleteRecords", answer.ErrorCode, nil)
	equal(t, "the low watermark", answer.LowWatermark, 2)
	tp.expectOffset("the earliest offset", earliest, 2)
	t.code("a Fetch from before it", tp.fetch(tp.fetchRequest(1)).ErrorCode, kerr.OffsetOutOfRange)
	t.expectBatches(tp.fetch(tp.fetchRequest(2)), 2)
}

func (tp *topic) endOfEpoch(current, asked int32) kmsg.OffsetForLeaderEpochResponseTopicPartition {
	req := &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: tp.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: current, LeaderEpoch: asked}},
	}}}
	return one(tp.t, "partitions", one(tp.t, "topics", call(tp.conn(), req).Topics).Partitions)
}

func (tp *topic) deleteRecords(before int64) kmsg.DeleteRecordsResponseTopicPartition {
	req := &kmsg.DeleteRecordsRequest{TimeoutMillis: waitMillis, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: tp.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: before}},
	}}}
	return one(tp.t, "partitions", one(tp.t, "topics", call(tp.conn(), req).Topics).Partitions)
}

// timedTopic has records at 0, 30 and 20 ms after the time that it returns.
func (t *trial) timedTopic() (*topic, int64) {
	t.need(kmsg.ListOffsets, 1)
	tp, batch := t.newTopic(), records.New(kmsg.Record{}, kmsg.Record{TimestampDelta64: 30}, kmsg.Record{TimestampDelta64: 20})
	tp.append(0, batch)
	return tp, batch.FirstTimestamp
}

var offsetRules = []Case{
	rule("ListOffsets/by-time", "a time gets the first record at or after it, or -1 if there is none", func(t *trial) {
		tp, base := t.timedTopic()
		tp.expectOffset("the offset for a time before all", base-1, 0)
		tp.expectOffset("the offset for a time inside a batch", base+10, 1)
		equal(t, "that record's time", tp.listOffsets(base+10).Timestamp, base+30)
		tp.expectOffset("the offset for a time after all", base+31, -1)
	}),
	rule("ListOffsets/largest-timestamp", "-3 gets the record with the largest timestamp", func(t *trial) {
		t.need(kmsg.ListOffsets, 7)
		tp, _ := t.timedTopic()
		tp.expectOffset("its offset", -3, 1)
	}),
	rule("ListOffsets/unknown-topic", "an unknown topic gets UNKNOWN_TOPIC_OR_PARTITION", func(t *trial) {
		t.code("ListOffsets", t.absentTopic().listOffsets(latest).ErrorCode, kerr.UnknownTopicOrPartition)
	}),
	rule("ListOffsets/wrong-epoch", "an earlier leader epoch gets FENCED_LEADER_EPOCH, and a later one UNKNOWN_LEADER_EPOCH", func(t *trial) {
		t.need(kmsg.ListOffsets, 4)
		tp := t.newTopic()
		req := tp.listOffsetsRequest(latest)
		req.Topics[0].Partitions[0].CurrentLeaderEpoch = tp.epoch(-1)
		t.code("an earlier epoch", tp.list(req).ErrorCode, kerr.FencedLeaderEpoch)
		req.Topics[0].Partitions[0].CurrentLeaderEpoch = tp.epoch(100)
		t.code("a later epoch", tp.list(req).ErrorCode, kerr.UnknownLeaderEpoch)
	}),
	rule("OffsetForLeaderEpoch/future-epoch", "an epoch that has not begun ends at -1", func(t *trial) {
		tp := t.filledTopic()
		answer := tp.endOfEpoch(-1, tp.epoch(100))
		t.code("OffsetForLeaderEpoch", answer.ErrorCode, nil)
		equal(t, "its end", answer.EndOffset, -1)
	}),
	rule("OffsetForLeaderEpoch/wrong-epoch", "an earlier current epoch gets FENCED_LEADER_EPOCH, and a later one UNKNOWN_LEADER_EPOCH", func(t *trial) {
		t.need(kmsg.OffsetForLeaderEpoch, 2)
		tp := t.newTopic()
		t.code("an earlier epoch", tp.endOfEpoch(tp.epoch(-1), 0).ErrorCode, kerr.FencedLeaderEpoch)
		t.code("a later epoch", tp.endOfEpoch(tp.epoch(100), 0).ErrorCode, kerr.UnknownLeaderEpoch)
	}),
	rule("DeleteRecords/all", "-1 deletes every record, and the offsets go on from where they were", func(t *trial) {
		tp := t.filledTopic()
		equal(t, "the low watermark", tp.deleteRecords(-1).LowWatermark, 3)
		tp.append(3, batchOf("d"))
	}),
	rule("DeleteRecords/backwards", "the start of the log never moves back", func(t *trial) {
		tp := t.filledTopic()
		t.code("DeleteRecords", tp.deleteRecords(2).ErrorCode, nil)
		equal(t, "the low watermark", tp.deleteRecords(1).LowWatermark, 2)
	}),
	rule("DeleteRecords/past-the-end", "an offset past the end gets OFFSET_OUT_OF_RANGE", func(t *trial) {
		t.code("DeleteRecords", t.filledTopic().deleteRecords(4).ErrorCode, kerr.OffsetOutOfRange)
	}),
	rule("DeleteRecords/compacted", "a topic that is only compacted gets POLICY_VIOLATION", func(t *trial) {
		t.code("DeleteRecords", t.newTopic("cleanup.policy=compact").deleteRecords(0).ErrorCode, kerr.PolicyViolation)
	}),
	rule("DeleteRecords/unknown-topic", "an unknown topic gets UNKNOWN_TOPIC_OR_PARTITION", func(t *trial) {
		t.code("DeleteRecords", t.absentTopic().deleteRecords(0).ErrorCode, kerr.UnknownTopicOrPartition)
	}),
}
