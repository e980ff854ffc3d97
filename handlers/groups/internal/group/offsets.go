package group

import (
	"cmp"
	"maps"
	"slices"
	"time"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/journal"
)

type topicPartition struct {
	topic     string
	partition int32
}

type offset struct {
	offset      int64
	leaderEpoch int32
	metadata    string
	committed   int64    // Unix milliseconds
	expires     int64    // likewise; zero unless the commit chose its own retention
	topicID     [16]byte // so that it does not pass to a new topic of the same name
}

func offsetSize(at topicPartition, o offset) int { return offsetCost + len(at.topic) + len(o.metadata) }

// growth is how much more memory the group needs to hold an offset.
func (g *group) growth(at topicPartition, o offset) int {
	if old, exists := g.offsets[at]; exists {
		return len(o.metadata) - len(old.metadata)
	}
	return offsetSize(at, o)
}

func (s *Shard) setOffset(g *group, at topicPartition, o offset) {
	if g.offsets == nil {
		g.offsets = map[topicPartition]offset{}
	}
	s.chargeOffsets(g, g.growth(at, o))
	g.offsets[at] = o
	s.supersedePending(g.id, at)
}

func (s *Shard) dropOffset(g *group, at topicPartition) {
	if o, exists := g.offsets[at]; exists {
		s.chargeOffsets(g, -offsetSize(at, o))
		delete(g.offsets, at)
	}
}

func (s *Shard) chargeOffsets(g *group, bytes int) {
	g.offsetBytes += bytes
	s.Budget.used.Add(int64(bytes))
}

// Commit stores offsets. The answers mirror req's topics and partitions. One that has an error
// already is skipped, and one whose partition is refused is given the reason. If Commit fails, none is stored.
func (s *Shard) Commit(
	now time.Time, req *kmsg.OffsetCommitRequest, answers []kmsg.OffsetCommitResponseTopic,
) *kerr.Error {
	g := cmp.Or(s.groups[req.Group], &group{})
	if err := s.checkCommitter(now, req); err != nil {
		return err
	}
	accepted, pairs, err := s.acceptOffsets(now, req, answers)
	if err != nil || len(pairs) == 0 {
		return err
	}
	growth := s.costOfNew(req.Group)
	for at, o := range accepted { // which has a repeated partition once
		growth += g.growth(at, o)
	}
	if !s.Budget.allows(growth) {
		return kerr.InvalidCommitOffsetSize
	}
	if err := s.store(pairs); err != nil {
		return err
	}
	g = s.groupOrNew(req.Group, now)
	for at, o := range accepted {
		s.setOffset(g, at, o)
	}
	return nil
}

// acceptOffsets returns the offsets of a commit that may be stored, and their records. It refuses the rest in answers.
func (s *Shard) acceptOffsets(now time.Time, req *kmsg.OffsetCommitRequest, answers []kmsg.OffsetCommitResponseTopic,
) (accepted map[topicPartition]offset, pairs []journal.Record, _ *kerr.Error) {
	accepted = map[topicPartition]offset{}
	var stored int
	for i, t := range req.Topics {
		topicID, partitions := s.Topics.Named(t.Topic)
		for j, p := range t.Partitions {
			at := topicPartition{t.Topic, p.Partition}
			o := offset{
				offset: p.Offset, leaderEpoch: p.LeaderEpoch, metadata: *cmp.Or(p.Metadata, new("")),
				committed: now.UnixMilli(), expires: expiryOf(req, now), topicID: topicID,
			}
			switch answer := &answers[i].Partitions[j]; {
			case answer.ErrorCode != 0:
			case p.Partition < 0 || int(p.Partition) >= partitions:
				answer.ErrorCode = kerr.UnknownTopicOrPartition.Code
			case isTooLong(o.metadata, s.MaxMetadataBytes):
				answer.ErrorCode = kerr.OffsetMetadataTooLarge.Code
			default:
				stored += len(req.Group) + offsetSize(at, o)
				if stored > maxStoredBytes {
					return nil, nil, kerr.InvalidCommitOffsetSize
				}
				accepted[at], pairs = o, append(pairs, s.offsetRecord(req.Group, at, o))
			}
		}
	}
	return accepted, pairs, nil
}

// isTooLong counts UTF-16 units, as Kafka does whatever its setting is called.
func isTooLong(metadata string, limit int) bool {
	return len(metadata) > limit && (len(metadata) > maxNameBytes || len(utf16.Encode([]rune(metadata))) > limit)
}

// Fetch returns a group's offsets, or all that it has if asked is nil. A repeated partition is answered once.
func (s *Shard) Fetch(id string, asked []kmsg.OffsetFetchRequestGroupTopic) []kmsg.OffsetFetchResponseGroupTopic {
	g := cmp.Or(s.groups[id], &group{})
	if asked == nil {
		asked = s.committedPartitions(g)
	}
	answers, seen := make([]kmsg.OffsetFetchResponseGroupTopic, len(asked)), map[topicPartition]bool{}
	for i, t := range asked {
		answers[i] = kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, partition := range t.Partitions {
			at := topicPartition{t.Topic, partition}
			o, exists := g.offsets[at]
			if !exists || s.orphaned(at, o) {
				o = offset{offset: -1, leaderEpoch: -1}
			} else if seen[at] {
				continue
			}
			seen[at] = true
			answers[i].Partitions = append(answers[i].Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
				Partition: partition, Offset: o.offset, LeaderEpoch: o.leaderEpoch, Metadata: &o.metadata,
			})
		}
	}
	return answers
}

func (s *Shard) committedPartitions(g *group) (topics []kmsg.OffsetFetchRequestGroupTopic) {
	for _, at := range g.sortedPartitions() {
		o := g.offsets[at]
		if s.orphaned(at, o) {
			continue
		}
		if len(topics) == 0 || topics[len(topics)-1].Topic != at.topic {
			topics = append(topics, kmsg.OffsetFetchRequestGroupTopic{Topic: at.topic, TopicID: o.topicID})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, at.partition)
	}
	return topics
}

func (g *group) sortedPartitions() []topicPartition {
	return slices.SortedFunc(maps.Keys(g.offsets), func(a, b topicPartition) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
	})
}

// orphaned reports whether an offset's topic has been deleted.
func (s *Shard) orphaned(at topicPartition, o offset) bool {
	id, _ := s.Topics.Named(at.topic)
	return id != o.topicID
}

// DeleteOffsets forgets offsets of topics that no member subscribes to.
func (s *Shard) DeleteOffsets(req *kmsg.OffsetDeleteRequest) ([]kmsg.OffsetDeleteResponseTopic, *kerr.Error) {
	g := s.groups[req.Group]
	switch {
	case g == nil:
		return nil, kerr.GroupIDNotFound
	case g.state != empty && g.protocolType != consumerProtocol:
		return nil, kerr.NonEmptyGroup
	}
	var doomed []topicPartition
	answers, subscribes := make([]kmsg.OffsetDeleteResponseTopic, len(req.Topics)), g.subscriptions()
	for i, t := range req.Topics {
		answers[i].Topic = t.Topic
		_, partitions := s.Topics.Named(t.Topic)
		for _, p := range t.Partitions {
			at := topicPartition{t.Topic, p.Partition}
			answer := kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition}
			switch _, exists := g.offsets[at]; {
			case p.Partition < 0 || int(p.Partition) >= partitions:
				answer.ErrorCode = kerr.UnknownTopicOrPartition.Code
			case subscribes(t.Topic):
				answer.ErrorCode = kerr.GroupSubscribedToTopic.Code
			case exists, len(s.pending[g.id][at]) > 0:
				doomed = append(doomed, at)
			}
			answers[i].Partitions = append(answers[i].Partitions, answer)
		}
	}
	if err := s.eraseOffsets(g, doomed); err != nil {
		return nil, err
	}
	return answers, nil
}

func (s *Shard) eraseOffsets(g *group, doomed []topicPartition) *kerr.Error {
	if err := s.erasePending(g.id, doomed); err != nil {
		return err
	}
	const smallestSegmentBytes, keyBytes = 1 << 20, 512 // each key also repeats the group's id
	for chunk := range slices.Chunk(doomed, smallestSegmentBytes/(len(g.id)+keyBytes)) {
		tombstones := make([]journal.Record, len(chunk))
		for i, at := range chunk {
			tombstones[i].Key = offsetKey(g.id, at)
		}
		if err := s.store(tombstones); err != nil {
			return err
		}
		for _, at := range chunk {
			s.dropOffset(g, at)
		}
	}
	return nil
}

// subscriptions returns a test for the topics that members may be reading. If their metadata
// cannot be understood, that is all of them.
func (g *group) subscriptions() func(topic string) bool {
	if g.consumer != nil {
		return g.consumer.Subscribes
	}
	topics, understood := map[string]bool{}, g.state == empty || g.protocolType == consumerProtocol
	for _, m := range g.members {
		metadata, _ := m.metadata(g.protocol)
		r := kbin.Reader{Src: metadata}
		r.Int16() // every version starts with the topics
		for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
			topics[r.String()] = true
		}
		understood = understood && r.Ok()
	}
	return func(topic string) bool { return !understood || topics[topic] }
}
