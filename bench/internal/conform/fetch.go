package conform

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func useFetch(t *trial) {
	tp := t.filledTopic()
	answer := tp.fetch(tp.fetchRequest(0))
	t.expectBatches(answer, 0, 2)
	equal(t, "the high watermark", answer.HighWatermark, 3)
	equal(t, "the last stable offset", answer.LastStableOffset, 3)
	t.check(t.version(kmsg.Fetch) < 5 || answer.LogStartOffset == 0, "the log starts at %d", answer.LogStartOffset)
	t.expectBatches(tp.fetch(tp.fetchRequest(3)))
}

// fetchRule edits a fetch from offset 0 of a filled topic.
func fetchRule(name, text string, edit func(*topic, *kmsg.FetchRequest, *kmsg.FetchRequestTopicPartition), want *kerr.Error, offsets ...int64) Case {
	return rule("Fetch/"+name, text, func(t *trial) {
		tp := t.filledTopic()
		req := tp.fetchRequest(0)
		edit(tp, req, &req.Topics[0].Partitions[0])
		if answer := tp.fetch(req); want != nil {
			t.code("Fetch", answer.ErrorCode, want)
		} else {
			t.expectBatches(answer, offsets...)
		}
	})
}

func from(offset int64) func(*topic, *kmsg.FetchRequest, *kmsg.FetchRequestTopicPartition) {
	return func(_ *topic, _ *kmsg.FetchRequest, p *kmsg.FetchRequestTopicPartition) { p.FetchOffset = offset }
}

// inEpoch gives a leader epoch relative to the true one.
func inEpoch(ahead int32) func(*topic, *kmsg.FetchRequest, *kmsg.FetchRequestTopicPartition) {
	return func(tp *topic, _ *kmsg.FetchRequest, p *kmsg.FetchRequestTopicPartition) {
		tp.t.need(kmsg.Fetch, 9)
		p.CurrentLeaderEpoch = tp.epoch(ahead)
	}
}

// epoch is the leader epoch plus ahead. It steps over -1, which would ask for no check.
func (tp *topic) epoch(ahead int32) int32 {
	tp.t.need(kmsg.Metadata, 7)
	if epoch := tp.first.LeaderEpoch + ahead; epoch != -1 {
		return epoch
	}
	return -2
}

var fetchRules = []Case{
	fetchRule("mid-batch", "an offset inside a batch gets that whole batch", from(1), nil, 0, 2),
	fetchRule("past-the-end", "an offset past the end gets OFFSET_OUT_OF_RANGE", from(4), kerr.OffsetOutOfRange),
	fetchRule("negative-offset", "a negative offset gets OFFSET_OUT_OF_RANGE", from(-5), kerr.OffsetOutOfRange),
	fetchRule("current-epoch", "the current leader epoch is accepted", inEpoch(0), nil, 0, 2),
	fetchRule("future-epoch", "a later leader epoch gets UNKNOWN_LEADER_EPOCH", inEpoch(100), kerr.UnknownLeaderEpoch),
	fetchRule("small-partition-limit", "the first batch is sent whole though it is over the partition's limit",
		func(_ *topic, _ *kmsg.FetchRequest, p *kmsg.FetchRequestTopicPartition) { p.PartitionMaxBytes = 1 }, nil, 0),
	fetchRule("small-reply-limit", "the first batch is sent whole though it is over the reply's limit",
		func(_ *topic, req *kmsg.FetchRequest, _ *kmsg.FetchRequestTopicPartition) { req.MaxBytes = 1 }, nil, 0),
	fetchRule("read-committed", "read_committed sees records that are in no transaction",
		func(_ *topic, req *kmsg.FetchRequest, _ *kmsg.FetchRequestTopicPartition) { req.IsolationLevel = 1 }, nil, 0, 2),
	fetchRule("unknown-partition", "an unknown partition gets UNKNOWN_TOPIC_OR_PARTITION at once, however long the client would wait",
		func(_ *topic, req *kmsg.FetchRequest, p *kmsg.FetchRequestTopicPartition) {
			p.Partition, req.MaxWaitMillis = 9, forever
		}, kerr.UnknownTopicOrPartition),
	rule("Fetch/unknown-topic", "an unknown topic gets UNKNOWN_TOPIC_OR_PARTITION, with empty records and not null", func(t *trial) {
		t.byName(kmsg.Fetch, 12)
		tp := t.absentTopic()
		t.code("Fetch", tp.fetch(tp.fetchRequest(0)).ErrorCode, kerr.UnknownTopicOrPartition)
	}),
	rule("Fetch/unknown-id", "an unknown topic id gets UNKNOWN_TOPIC_ID", func(t *trial) {
		t.need(kmsg.Fetch, 13)
		tp := t.absentTopic()
		t.code("Fetch", tp.fetch(tp.fetchRequest(0)).ErrorCode, kerr.UnknownTopicID)
	}),
	rule("Fetch/waits", "with too few bytes, a fetch waits until its deadline and then gets what there is", func(t *trial) {
		tp := t.filledTopic()
		req := tp.fetchRequest(2)
		req.MinBytes, req.MaxWaitMillis = 100_000, 400
		sent := time.Now()
		t.expectBatches(tp.fetch(req), 2)
		t.check(time.Since(sent) > 350*time.Millisecond, "it was answered after %v of 400ms", time.Since(sent).Round(time.Millisecond))
	}),
	rule("Fetch/woken", "32 waiting fetches hold up nothing, and a write answers them all", func(t *trial) {
		tp := t.newTopic()
		var last *conn
		var waits []func() *kmsg.FetchResponse
		for range 32 {
			req := tp.fetchRequest(0)
			req.MaxWaitMillis, last = forever, t.dial(tp.leader)
			waits = append(waits, start(last, req))
		}
		last.expectSilence("a fetch from an empty log")
		tp.append(0, batchOf("a"))
		for _, wait := range waits {
			t.expectBatches(t.fetched(wait()), 0)
		}
	}),
	rule("Fetch/diverging-epoch", "a client that has read past the end of its last epoch is told where that epoch ends", func(t *trial) {
		t.need(kmsg.Fetch, 12)
		tp := t.filledTopic()
		req := tp.fetchRequest(10)
		req.Topics[0].Partitions[0].LastFetchedEpoch = tp.epoch(0)
		answer := tp.fetch(req)
		t.expectBatches(answer)
		equal(t, "the diverging epoch's end", answer.DivergingEpoch.EndOffset, 3)
	}),
	rule("Fetch/session", "a fetch that asks for a session gets one, in which later fetches need not name their partitions", func(t *trial) {
		t.need(kmsg.Fetch, 7)
		tp := t.newTopic()
		req := tp.fetchRequest(0)
		req.SessionEpoch = 0
		resp := call(tp.conn(), req)
		if t.expectBatches(t.fetched(resp)); resp.SessionID == 0 {
			t.differs("no session is made, so every fetch names all its partitions")
		}
		tp.append(0, batchOf("a"))
		req.SessionID, req.SessionEpoch, req.Topics = resp.SessionID, 1, nil
		t.expectBatches(tp.fetch(req), 0)
		req.SessionEpoch = -1 // which ends it
		call(tp.conn(), req)
	}),
	rule("Fetch/unknown-session", "an unknown session gets FETCH_SESSION_ID_NOT_FOUND", func(t *trial) {
		t.need(kmsg.Fetch, 7)
		tp := t.newTopic()
		req := tp.fetchRequest(0)
		req.SessionID, req.SessionEpoch = 1, 1
		t.code("Fetch", call(tp.conn(), req).ErrorCode, kerr.FetchSessionIDNotFound)
	}),
}

// forever is a wait, in milliseconds, that outlasts any case.
const forever = 2 * 60 * 60 * 1000
