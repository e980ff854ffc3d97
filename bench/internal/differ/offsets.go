package differ

import (
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var offsetMoves = []move{
	{kmsg.OffsetCommit, 6, writes, (*sequence).commit},
	{kmsg.OffsetFetch, 6, reads, (*sequence).fetchOffsets},
	{kmsg.OffsetDelete, 1, writes, (*sequence).deleteOffsets},
}

func (s *sequence) committer() identity {
	if s.chance(70) {
		return s.member(pick(s, s.classic...))
	}
	if id, m := s.consumer(); m.epoch > 0 {
		return s.blur(identity{s.consumers.name, id, m.instance, m.epoch})
	}
	return s.blur(identity{group: s.consumers.name, generation: -1})
}

func (s *sequence) commits() kmsg.OffsetCommitRequestTopic {
	t := s.topic()
	entry := kmsg.OffsetCommitRequestTopic{Topic: t.name, TopicID: t.id}
	for _, partition := range s.partitions(t) {
		entry.Partitions = append(entry.Partitions, kmsg.OffsetCommitRequestTopicPartition{
			Partition: partition, Offset: mostly(s, s.Int64N(100), -1, -2, math.MaxInt64), LeaderEpoch: s.leaderEpoch(),
			Metadata: mostly(s, new("note"), nil, new(""), new(strings.Repeat("é", 4096)), new(strings.Repeat("m", 4097))),
		})
	}
	return entry
}

func (s *sequence) commit() {
	who := s.committer()
	send(s, &kmsg.OffsetCommitRequest{
		Version: s.version(kmsg.OffsetCommit), Group: who.group, Generation: who.generation, MemberID: who.id,
		InstanceID: who.instance, RetentionTimeMillis: mostly[int64](s, -1, patient), Topics: some(s, s.commits),
	})
	s.dropPhantom(who.group)
}

func (s *sequence) fetchOffsets() {
	req := &kmsg.OffsetFetchRequest{Version: s.version(kmsg.OffsetFetch), Group: s.group(), RequireStable: s.chance(50)}
	req.Groups = some(s, func() kmsg.OffsetFetchRequestGroup {
		who := s.committer()
		g := kmsg.OffsetFetchRequestGroup{Group: who.group, MemberEpoch: -1}
		if s.chance(40) {
			g.MemberID, g.MemberEpoch = &who.id, who.generation
		}
		if s.chance(60) {
			g.Topics = some(s, func() kmsg.OffsetFetchRequestGroupTopic {
				t := s.topic()
				return kmsg.OffsetFetchRequestGroupTopic{Topic: t.name, TopicID: t.id, Partitions: s.partitions(t)}
			})
		}
		return g
	})
	for _, g := range req.Groups[:min(len(req.Groups), 1)] {
		for _, t := range g.Topics {
			req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: t.Topic, Partitions: t.Partitions})
		}
	}
	send(s, req)
}

func (s *sequence) deleteOffsets() {
	topics := some(s, func() kmsg.OffsetDeleteRequestTopic {
		t := s.topic()
		entry := kmsg.OffsetDeleteRequestTopic{Topic: t.name}
		for _, partition := range s.partitions(t) {
			entry.Partitions = append(entry.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: partition})
		}
		return entry
	})
	send(s, &kmsg.OffsetDeleteRequest{Version: s.version(kmsg.OffsetDelete), Group: s.group(), Topics: topics})
}
