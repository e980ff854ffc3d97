package group

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups/internal/consumer"
	"github.com/sluice/sluice/handlers/journal"
)

// The records are Kafka's, so its formatters read them. A key's version tells its kind.
const (
	offsetKeyVersion, offsetValueVersion = 1, 4
	groupKeyVersion, groupValueVersion   = 2, 3
)

// Kafka stores a commit's own expiry in version 1 of the value, which has no room for the topic's id.
// Here it is a tagged field, numbered far from Kafka's, and written from levelWithExpiry.
const (
	expiryTag       = 10_000
	levelWithExpiry = 2
)

func offsetKey(id string, at topicPartition) []byte {
	return (&kmsg.OffsetCommitKey{
		Version: offsetKeyVersion, Group: id, Topic: at.topic, Partition: at.partition,
	}).AppendTo(nil)
}

func (s *Shard) offsetRecord(id string, at topicPartition, o offset) journal.Record {
	value := kmsg.OffsetCommitValue{
		Version: offsetValueVersion, Offset: o.offset, LeaderEpoch: o.leaderEpoch, Metadata: o.metadata,
		CommitTimestamp: o.committed, TopicID: o.topicID,
	}
	if o.expires != 0 && s.Level() >= levelWithExpiry {
		value.UnknownTags.Set(expiryTag, binary.BigEndian.AppendUint64(nil, uint64(o.expires)))
	}
	return journal.Record{Key: offsetKey(id, at), Value: value.AppendTo(nil)}
}

func groupKey(id string) []byte {
	return (&kmsg.GroupMetadataKey{Version: groupKeyVersion, Group: id}).AppendTo(nil)
}

// record holds a generation that is complete: empty, or with every member's assignment.
func (g *group) record() []journal.Record {
	value := kmsg.GroupMetadataValue{
		Version: groupValueVersion, ProtocolType: g.protocolType, Generation: g.generation,
		CurrentStateTimestamp: g.since.UnixMilli(),
	}
	if len(g.members) > 0 {
		value.Protocol = &g.protocol
	}
	if g.leader != nil {
		value.Leader = &g.leader.id
	}
	for _, m := range g.members {
		subscription, _ := m.metadata(g.protocol)
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID: m.id, InstanceID: m.instanceID, ClientID: m.client.ID, ClientHost: m.client.Host,
			RebalanceTimeoutMillis: int32(m.rebalanceTimeout.Milliseconds()),
			SessionTimeoutMillis:   int32(m.session.Milliseconds()),
			Subscription:           subscription, Assignment: m.assignment,
		})
	}
	return []journal.Record{{Key: groupKey(g.id), Value: value.AppendTo(nil)}}
}

// Replay applies one record of the journal. Call [Shard.Resume] after the last.
func (s *Shard) Replay(record journal.Record) error {
	if len(record.Key) < 2 {
		return errors.New("a record has no key")
	}
	switch version := binary.BigEndian.Uint16(record.Key); version {
	case offsetKeyVersion:
		return s.replayOffset(record)
	case groupKeyVersion:
		return s.replayGroup(record)
	case pendingKeyVersion:
		return s.replayPending(record)
	case producerKeyVersion:
		return s.replayProducer(record)
	default:
		if consumer.IsKind(version) {
			return s.loader.Replay(record)
		}
		return fmt.Errorf("a record's key has the unknown version %d", version)
	}
}

// Resume gives the members that were replayed a whole session in which to find this coordinator.
func (s *Shard) Resume(now time.Time) {
	s.resumeConsumerGroups(now)
	for _, g := range s.groups {
		for _, m := range g.members {
			m.heard(now)
		}
		if g.state == stable && g.leader == nil { // it has just left the consumer protocol
			g.rebalance(now)
		}
		s.settle(g, now)
	}
}

func (s *Shard) replayOffset(record journal.Record) error {
	var key kmsg.OffsetCommitKey
	if err := key.ReadFrom(record.Key); err != nil {
		return fmt.Errorf("an offset's key: %w", err)
	}
	at := topicPartition{key.Topic, key.Partition}
	if record.Value == nil {
		if g := s.groups[key.Group]; g != nil {
			s.dropOffset(g, at)
		}
		return nil
	}
	var v kmsg.OffsetCommitValue
	if err := v.ReadFrom(record.Value); err != nil {
		return fmt.Errorf("an offset of group %.64q: %w", key.Group, err)
	}
	o := offset{
		offset: v.Offset, leaderEpoch: v.LeaderEpoch, metadata: v.Metadata,
		committed: v.CommitTimestamp, topicID: v.TopicID,
	}
	v.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == expiryTag && len(field) == 8 {
			o.expires = int64(binary.BigEndian.Uint64(field))
		}
	})
	s.setOffset(s.groupOrNew(key.Group, time.UnixMilli(v.CommitTimestamp)), at, o)
	return nil
}

func (s *Shard) replayGroup(record journal.Record) error {
	var key kmsg.GroupMetadataKey
	if err := key.ReadFrom(record.Key); err != nil {
		return fmt.Errorf("a group's key: %w", err)
	}
	if record.Value == nil {
		if g := s.groups[key.Group]; g != nil && len(g.offsets)+len(s.pending[g.id]) > 0 {
			g.reset(nil) // it has moved to the consumer protocol
		} else if g != nil {
			s.forget(g)
		}
		return nil
	}
	var v kmsg.GroupMetadataValue
	if err := v.ReadFrom(record.Value); err != nil {
		return fmt.Errorf("group %.64q: %w", key.Group, err)
	}
	g := s.groupOrNew(key.Group, time.Time{})
	g.state, g.since, g.generation = empty, time.UnixMilli(v.CurrentStateTimestamp), v.Generation
	g.protocolType, g.protocol = v.ProtocolType, *cmp.Or(v.Protocol, new(""))
	g.members, g.byID, g.static = nil, nil, nil
	for _, m := range v.Members {
		g.state = stable
		g.add(&member{
			id: m.MemberID, instanceID: m.InstanceID, client: Client{ID: m.ClientID, Host: m.ClientHost},
			session: millis(m.SessionTimeoutMillis), rebalanceTimeout: millis(m.RebalanceTimeoutMillis),
			protocols:  []kmsg.JoinGroupRequestProtocol{{Name: g.protocol, Metadata: bytes.Clone(m.Subscription)}},
			assignment: bytes.Clone(m.Assignment),
		})
	}
	g.leader = g.byID[*cmp.Or(v.Leader, new(""))]
	if g.leader == nil && v.Leader != nil && g.state == stable {
		return fmt.Errorf("the leader of group %.64q is not among its members", key.Group)
	}
	return nil
}
