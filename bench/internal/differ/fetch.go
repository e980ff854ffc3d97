package differ

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var recordMoves = []move{
	{kmsg.Produce, 16, writes, (*sequence).produce},
	{kmsg.Fetch, 12, reads, (*sequence).fetch},
	{kmsg.ListOffsets, 8, reads, (*sequence).listOffsets},
	{kmsg.OffsetForLeaderEpoch, 2, reads, (*sequence).offsetForLeaderEpoch},
	{kmsg.DeleteRecords, 2, writes, (*sequence).deleteRecords},
	{kmsg.DescribeProducers, 2, reads, (*sequence).describeProducers},
}

type fetchSession struct {
	id, epoch int32
	version   int16
}

func (s *sequence) offset(t *topic, partition int32) int64 {
	end := t.ends[partition]
	return mostly(s, pick(s, 0, s.Int64N(end+1)), end, end+100, -1, -2, math.MaxInt64)
}

func (s *sequence) leaderEpoch() int32 { return mostly(s, pick[int32](s, -1, 0), 1, -2) }

func (s *sequence) fetch() {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.IsolationLevel = s.version(kmsg.Fetch), -1, int8(s.IntN(2))
	req.MaxWaitMillis, req.MinBytes = mostly[int32](s, 0, -1, 5), mostly[int32](s, 1, 0, -1, math.MaxInt32)
	req.SessionEpoch, req.Rack = pick[int32](s, -1, -1, 0), mostly(s, "", "rack")
	if s.session.id != 0 && s.chance(50) {
		req.Version = mostly(s, s.session.version, req.Version)
		req.SessionID, req.SessionEpoch = mostly(s, s.session.id, 12345), mostly(s, s.session.epoch, s.session.epoch+1, 0, -1)
		if t := s.topic(); s.chance(30) {
			req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: t.name, TopicID: t.id, Partitions: s.partitions(t)}}
		}
	}
	limit := func() int32 {
		if req.SessionEpoch != -1 { // in a session, it is the server's choice which partition gets scarce room
			return 1 << 20
		}
		return mostly[int32](s, 1<<20, 0, 1, -1, math.MaxInt32)
	}
	req.MaxBytes = limit()
	req.Topics = some(s, func() kmsg.FetchRequestTopic {
		t := s.topic()
		entry := kmsg.FetchRequestTopic{Topic: t.name, TopicID: t.id}
		entry.Partitions = some(s, func() kmsg.FetchRequestTopicPartition {
			p := kmsg.NewFetchRequestTopicPartition()
			p.Partition = s.partition(t)
			p.FetchOffset, p.CurrentLeaderEpoch = s.offset(t, p.Partition), s.leaderEpoch()
			if p.PartitionMaxBytes = limit(); req.SessionEpoch == -1 { // a session would repeat a listed difference
				p.LastFetchedEpoch = mostly[int32](s, -1, 0, 1)
			}
			return p
		})
		return entry
	})
	switch resp, _ := send(s, req); {
	case resp.SessionID != 0 && req.SessionEpoch == 0:
		s.session = fetchSession{resp.SessionID, 1, req.Version}
	case resp.SessionID != 0:
		s.session.epoch++
	case req.SessionID == s.session.id && req.SessionEpoch <= 0:
		s.session = fetchSession{}
	}
}

func (s *sequence) listOffsets() {
	req := &kmsg.ListOffsetsRequest{
		Version: s.version(kmsg.ListOffsets), ReplicaID: mostly[int32](s, -1, -2), IsolationLevel: int8(s.IntN(2)), TimeoutMillis: s.timeout(),
	}
	req.Topics = some(s, func() kmsg.ListOffsetsRequestTopic {
		t := s.topic()
		entry := kmsg.ListOffsetsRequestTopic{Topic: t.name}
		for _, partition := range s.partitions(t) {
			when := mostly(s, pick(s, -1, -2, s.timestamp(), 0), -3, -3, -4, -5, -6, -7, math.MaxInt64)
			entry.Partitions = append(entry.Partitions, kmsg.ListOffsetsRequestTopicPartition{
				Partition: partition, CurrentLeaderEpoch: s.leaderEpoch(), Timestamp: when,
			})
		}
		return entry
	})
	send(s, req)
}

func (s *sequence) offsetForLeaderEpoch() {
	req := &kmsg.OffsetForLeaderEpochRequest{Version: s.version(kmsg.OffsetForLeaderEpoch), ReplicaID: mostly[int32](s, -1, -2)}
	req.Topics = some(s, func() kmsg.OffsetForLeaderEpochRequestTopic {
		t := s.topic()
		entry := kmsg.OffsetForLeaderEpochRequestTopic{Topic: t.name}
		for _, partition := range s.partitions(t) {
			entry.Partitions = append(entry.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
				Partition: partition, CurrentLeaderEpoch: s.leaderEpoch(), LeaderEpoch: s.leaderEpoch(),
			})
		}
		return entry
	})
	send(s, req)
}

func (s *sequence) deleteRecords() {
	req := &kmsg.DeleteRecordsRequest{Version: s.version(kmsg.DeleteRecords), TimeoutMillis: s.timeout()}
	req.Topics = some(s, func() kmsg.DeleteRecordsRequestTopic {
		t := s.topic()
		entry := kmsg.DeleteRecordsRequestTopic{Topic: t.name}
		entry.Partitions = some(s, func() kmsg.DeleteRecordsRequestTopicPartition {
			partition := s.partition(t)
			return kmsg.DeleteRecordsRequestTopicPartition{Partition: partition, Offset: s.offset(t, partition)}
		})
		return entry
	})
	send(s, req)
}

func (s *sequence) describeProducers() {
	topics := some(s, func() kmsg.DescribeProducersRequestTopic {
		t := s.topic()
		return kmsg.DescribeProducersRequestTopic{Topic: t.name, Partitions: s.partitions(t)}
	})
	send(s, &kmsg.DescribeProducersRequest{Version: s.version(kmsg.DescribeProducers), Topics: topics})
}
