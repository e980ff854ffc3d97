package conform

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A fetchSession is a client's side of one (KIP-227), over topics that have the same leader.
type fetchSession struct {
	t         *trial
	conn      *conn
	id, epoch int32
}

// openSession reads each topic from an offset.
func (t *trial) openSession(offset int64, topics ...*topic) *fetchSession {
	t.need(kmsg.Fetch, 7)
	s := &fetchSession{t: t, conn: t.dial(topics[0].leader)}
	req := s.next()
	for _, tp := range topics {
		req.Topics = append(req.Topics, tp.fetchRequest(offset).Topics...)
	}
	resp := call(s.conn, req)
	t.code("Fetch as a whole", resp.ErrorCode, nil)
	if s.id = resp.SessionID; s.id == 0 {
		t.differs("no session is made, so every fetch names all its partitions")
	}
	equal(t, "the topics in the reply to a full fetch", len(resp.Topics), len(topics))
	return s
}

// next returns a request that changes nothing, and does not wait.
func (s *fetchSession) next() *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.MinBytes, req.SessionID, req.SessionEpoch = 1, s.id, s.epoch
	s.epoch++
	return req
}

func (s *fetchSession) move(tp *topic, offset int64) *kmsg.FetchRequest {
	req := s.next()
	req.Topics = tp.fetchRequest(offset).Topics
	return req
}

func (s *fetchSession) forget(tp *topic) *kmsg.FetchRequest {
	req := s.next()
	req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: tp.name, TopicID: tp.id, Partitions: []int32{0}}}
	return req
}

// only requires a reply to be about one topic.
func (s *fetchSession) only(tp *topic, resp *kmsg.FetchResponse) kmsg.FetchResponseTopicPartition {
	answer := s.t.fetched(resp)
	equal(s.t, "the session's id", resp.SessionID, s.id)
	s.t.check(resp.Topics[0].Topic == tp.name || resp.Topics[0].TopicID == tp.id, "the reply is about another topic")
	return answer
}

func (s *fetchSession) expectNoNews(req *kmsg.FetchRequest) {
	resp := call(s.conn, req)
	s.t.code("Fetch as a whole", resp.ErrorCode, nil)
	equal(s.t, "the session's id", resp.SessionID, s.id)
	equal(s.t, "the topics in a reply with no news", len(resp.Topics), 0)
}

func (s *fetchSession) expectRefusal(req *kmsg.FetchRequest, want *kerr.Error) {
	resp := call(s.conn, req)
	s.t.code("Fetch as a whole", resp.ErrorCode, want)
	equal(s.t, "the topics in a refusal", len(resp.Topics), 0)
}

// neighbour makes another empty topic that has the same leader.
func (tp *topic) neighbour() *topic {
	wanted := tp.t.wantedTopic(-1)
	wanted.ReplicationFactor = -1
	wanted.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{tp.first.Leader}}}
	tp.t.code("CreateTopics", tp.t.createTopic(wanted).ErrorCode, nil)
	return tp.t.awaitTopic(wanted.Topic, 1)
}

// sessionRule runs in a session that holds two empty topics.
func sessionRule(name, text string, run func(t *trial, s *fetchSession, first, second *topic)) Case {
	return rule("Fetch/session-"+name, text, func(t *trial) {
		t.need(kmsg.Fetch, 7)
		t.need(kmsg.CreateTopics, 2)
		first := t.newTopic()
		second := first.neighbour()
		run(t, t.openSession(0, first, second), first, second)
	})
}

var fetchSessionRules = []Case{
	sessionRule("news", "a reply holds only the partitions with news, and the same records until the client moves on",
		func(t *trial, s *fetchSession, _, second *topic) {
			s.expectNoNews(s.next())
			second.append(0, batchOf("a"))
			t.expectBatches(s.only(second, call(s.conn, s.next())), 0)
			t.expectBatches(s.only(second, call(s.conn, s.next())), 0)
			s.expectNoNews(s.move(second, 1))
			t.expectBatches(s.only(second, call(s.conn, s.move(second, 0))), 0)
		}),
	sessionRule("woken", "a write to a partition that the request does not name answers a waiting fetch",
		func(t *trial, s *fetchSession, first, _ *topic) {
			req := s.next()
			req.MaxWaitMillis = forever
			wait := start(s.conn, req)
			s.conn.expectSilence("a fetch from empty logs")
			first.append(0, batchOf("a"))
			t.expectBatches(s.only(first, wait()), 0)
		}),
	sessionRule("forget", "a forgotten partition is not served, one that is added is answered, and forgetting all ends the session",
		func(t *trial, s *fetchSession, first, second *topic) {
			first.append(0, batchOf("a"))
			s.expectNoNews(s.forget(first))
			equal(t, "the high watermark", s.only(first, call(s.conn, s.move(first, 1))).HighWatermark, 1)
			s.expectNoNews(s.forget(first))
			equal(t, "the id of an emptied session", call(s.conn, s.forget(second)).SessionID, 0)
			s.expectRefusal(s.next(), kerr.FetchSessionIDNotFound)
		}),
	sessionRule("epoch", "a wrong epoch gets INVALID_FETCH_SESSION_EPOCH, and the session goes on",
		func(_ *trial, s *fetchSession, _, _ *topic) {
			used := s.next()
			s.expectNoNews(used)
			s.expectRefusal(used, kerr.InvalidFetchSessionEpoch)
			used.SessionEpoch += 2
			s.expectRefusal(used, kerr.InvalidFetchSessionEpoch)
			s.expectNoNews(s.next())
		}),
	sessionRule("close", "a full fetch ends the session that it names",
		func(t *trial, s *fetchSession, first, _ *topic) {
			last := first.fetchRequest(0)
			last.SessionID = s.id
			equal(t, "the id after a last fetch", call(s.conn, last).SessionID, 0)
			s.expectRefusal(s.next(), kerr.FetchSessionIDNotFound)
		}),
	sessionRule("topic-ids", "going from topic ids to names within a session gets FETCH_SESSION_TOPIC_ID_ERROR",
		func(t *trial, s *fetchSession, _, _ *topic) {
			t.need(kmsg.Fetch, 13)
			t.byName(kmsg.Fetch, 12)
			s.expectRefusal(s.next(), kerr.FetchSessionTopicIDError)
		}),
	sessionRule("fair", "partitions take turns when a reply has room for only one",
		func(t *trial, s *fetchSession, first, second *topic) {
			first.append(0, batchOf("a"))
			second.append(0, batchOf("b"))
			for _, tp := range []*topic{first, second, first} {
				req := s.next()
				req.MaxBytes = 1
				resp := call(s.conn, req)
				var served []string
				for _, got := range resp.Topics {
					if len(one(t, "partitions", got.Partitions).RecordBatches) > 0 {
						served = append(served, got.Topic)
						t.check(got.Topic == tp.name || got.TopicID == tp.id, "a partition was served out of turn")
					}
				}
				one(t, "partitions with records", served)
			}
		}),
	sessionRule("log-start", "a new start of the log is news, and an error is repeated until the client moves on",
		func(t *trial, s *fetchSession, first, _ *topic) {
			t.need(kmsg.DeleteRecords, 0)
			first.append(0, batchOf("a"))
			s.only(first, call(s.conn, s.move(first, 1)))
			t.code("DeleteRecords", first.deleteRecords(1).ErrorCode, nil)
			equal(t, "the start of the log", s.only(first, call(s.conn, s.next())).LogStartOffset, 1)
			t.code("Fetch", s.only(first, call(s.conn, s.move(first, 0))).ErrorCode, kerr.OffsetOutOfRange)
			t.code("Fetch", s.only(first, call(s.conn, s.next())).ErrorCode, kerr.OffsetOutOfRange)
			t.expectBatches(s.only(first, call(s.conn, s.move(first, 1))))
		}),
	sessionRule("deleted-topic", "a topic that is deleted gets an error, though no request names it",
		func(t *trial, s *fetchSession, _, second *topic) {
			s.expectNoNews(s.next())
			t.code("DeleteTopics", t.deleteTopic(second.name).ErrorCode, nil)
			// Kafka does not wake a fetch that began to wait before the broker learnt of the deletion.
			var resp *kmsg.FetchResponse
			t.eventually("news of the deletion", func() bool {
				resp = call(s.conn, s.next())
				return resp.ErrorCode != 0 || len(resp.Topics) > 0
			})
			t.check(s.only(second, resp).ErrorCode != 0, "a deleted topic was answered without an error")
		}),
}
