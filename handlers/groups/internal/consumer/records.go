package consumer

import (
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups/internal/assign"
	"github.com/sluice/sluice/handlers/journal"
)

// The records are Kafka's, so its formatters read them. A key starts with its kind and the group's id.
const (
	epochKind       = 3  // ConsumerGroupMetadata
	profileKind     = 5  // ConsumerGroupMemberMetadata
	targetEpochKind = 6  // ConsumerGroupTargetAssignmentMetadata
	targetKind      = 7  // ConsumerGroupTargetAssignmentMember
	progressKind    = 8  // ConsumerGroupCurrentMemberAssignment
	patternKind     = 16 // ConsumerGroupRegularExpression
)

const (
	valueVersion = 0

	// kafkaTag is the one tagged field that Kafka has in any of these structures.
	kafkaTag = 0
	// changedTag holds when a group last changed, so that its offsets outlast its members. Kafka has no such field.
	changedTag = 10_000

	// An absent nullable structure and a present one start with these.
	absent, present = 0, 1
)

func (g *Group) key(kind int16, name ...string) []byte {
	key := kbin.AppendString(kbin.AppendInt16(nil, kind), g.id)
	for _, part := range name {
		key = kbin.AppendString(key, part)
	}
	return key
}

func newValue() []byte { return kbin.AppendInt16(nil, valueVersion) }

// endWith closes a structure with Kafka's tagged field, or with none if that is nil.
func endWith(dst, field []byte) []byte {
	var tags kmsg.Tags
	if field != nil {
		tags.Set(kafkaTag, field)
	}
	return appendTags(dst, tags)
}

func appendTags(dst []byte, tags kmsg.Tags) []byte {
	return tags.AppendEach(binary.AppendUvarint(dst, uint64(tags.Len())))
}

func appendArray[T any](dst []byte, items []T, appendItem func([]byte, T) []byte) []byte {
	dst = kbin.AppendCompactArrayLen(dst, len(items))
	for _, item := range items {
		dst = appendItem(dst, item)
	}
	return dst
}

func (g *Group) epochRecord(epoch int32, topicsHash int64, changed time.Time) journal.Record {
	var tags kmsg.Tags
	tags.Set(kafkaTag, kbin.AppendInt64(nil, topicsHash))
	tags.Set(changedTag, kbin.AppendInt64(nil, changed.UnixMilli()))
	return journal.Record{Key: g.key(epochKind), Value: appendTags(kbin.AppendInt32(newValue(), epoch), tags)}
}

func (g *Group) targetEpochRecord(epoch int32, at time.Time) journal.Record {
	value := endWith(kbin.AppendInt32(newValue(), epoch), kbin.AppendInt64(nil, at.UnixMilli()))
	return journal.Record{Key: g.key(targetEpochKind), Value: value}
}

func (g *Group) patternRecord(expression string, p *pattern) journal.Record {
	value := appendArray(newValue(), p.topics, kbin.AppendCompactString)
	value = kbin.AppendInt64(value, p.revision)
	value = kbin.AppendInt64(value, p.matched.UnixMilli())
	return journal.Record{Key: g.key(patternKind, expression), Value: endWith(value, nil)}
}

func (g *Group) profileRecord(m *member) journal.Record {
	value := kbin.AppendCompactNullableString(newValue(), nullable(m.instanceID))
	value = kbin.AppendCompactNullableString(value, nullable(m.rack))
	value = kbin.AppendCompactString(value, m.client.ID)
	value = kbin.AppendCompactString(value, m.client.Host)
	value = appendArray(value, m.topics, kbin.AppendCompactString)
	value = kbin.AppendCompactString(value, m.pattern)
	value = kbin.AppendInt32(value, int32(m.rebalanceTimeout.Milliseconds()))
	value = kbin.AppendCompactNullableString(value, nullable(m.assignor))

	classic := []byte{absent} // to leave the field out would mean a classic member with no protocols
	if m.classic != nil {
		classic = kbin.AppendInt32([]byte{present}, int32(m.classic.session.Milliseconds()))
		classic = appendArray(classic, m.classic.protocols, func(dst []byte, p kmsg.JoinGroupRequestProtocol) []byte {
			return endWith(kbin.AppendCompactBytes(kbin.AppendCompactString(dst, p.Name), p.Metadata), nil)
		})
		classic = endWith(classic, nil)
	}
	return journal.Record{Key: g.key(profileKind, m.id), Value: endWith(value, classic)}
}

func (g *Group) targetRecord(id string, target []assign.Partition) journal.Record {
	return journal.Record{Key: g.key(targetKind, id), Value: endWith(appendPartitions(newValue(), target, nil), nil)}
}

func (g *Group) progressRecord(id string, p progress) journal.Record {
	value := kbin.AppendInt32(newValue(), p.epoch)
	value = kbin.AppendInt32(value, p.previousEpoch)
	value = kbin.AppendInt8(value, int8(p.state))
	value = appendPartitions(value, p.assigned.sorted(), p.assigned)
	value = appendPartitions(value, p.revoking.sorted(), p.revoking)
	return journal.Record{Key: g.key(progressKind, id), Value: endWith(value, nil)}
}

// appendPartitions adds their epochs too, unless those are nil.
func appendPartitions(dst []byte, sorted []assign.Partition, epochs held) []byte {
	var topics []byte
	count := 0
	for id, indexes := range byTopic(sorted) {
		var since []byte
		if epochs != nil {
			since = appendArray(nil, indexes, func(dst []byte, index int32) []byte {
				return kbin.AppendInt32(dst, epochs[assign.Partition{Topic: id, Index: index}])
			})
		}
		topics = endWith(appendArray(kbin.AppendUuid(topics, id), indexes, kbin.AppendInt32), since)
		count++
	}
	return append(kbin.AppendCompactArrayLen(dst, count), topics...)
}

func (g *Group) memberRecords(m *member) []journal.Record {
	return []journal.Record{g.profileRecord(m), g.targetRecord(m.id, m.target), g.progressRecord(m.id, m.progress)}
}

func (g *Group) memberTombstones(id string) []journal.Record {
	return []journal.Record{{Key: g.key(progressKind, id)}, {Key: g.key(targetKind, id)}, {Key: g.key(profileKind, id)}}
}

// Tombstones returns the records that erase the group.
func (g *Group) Tombstones() (records []journal.Record) {
	for id := range g.members {
		records = append(records, g.memberTombstones(id)...)
	}
	for expression := range g.patterns {
		records = append(records, journal.Record{Key: g.key(patternKind, expression)})
	}
	return append(records, journal.Record{Key: g.key(targetEpochKind)}, journal.Record{Key: g.key(epochKind)})
}
