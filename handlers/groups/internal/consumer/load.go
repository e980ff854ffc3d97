package consumer

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/groups/internal/assign"
	"github.com/sluice/sluice/handlers/journal"
)

// A Loader rebuilds groups from a journal. Compaction can leave a group's records in any order, so
// each only sets or clears its own part, and the parts are joined at the end. The zero value is ready.
type Loader struct {
	groups map[string]*parts
}

type parts struct {
	epochs   map[int16]stampedEpoch // by kind
	profiles map[string]profile
	targets  map[string]held
	progress map[string]progress
	patterns map[string]Match
}

type stampedEpoch struct {
	epoch int32
	tags  tagged
}

// IsKind reports whether a key's first field is that of a record for [Loader.Replay].
func IsKind(kind uint16) bool {
	return kind == epochKind || kind >= profileKind && kind <= progressKind || kind == patternKind
}

// Replay takes in one record.
func (l *Loader) Replay(record journal.Record) error {
	key := kbin.Reader{Src: record.Key}
	kind, id, name := key.Int16(), key.String(), ""
	if kind != epochKind && kind != targetEpochKind {
		name = key.String()
	}
	if !key.Ok() {
		return fmt.Errorf("a consumer group's key of kind %d is cut short", kind)
	}
	if l.groups == nil {
		l.groups = map[string]*parts{}
	}
	p := l.groups[id]
	if p == nil {
		p = &parts{
			map[int16]stampedEpoch{}, map[string]profile{}, map[string]held{},
			map[string]progress{}, map[string]Match{},
		}
		l.groups[id] = p
	}
	var err error
	switch kind {
	case epochKind, targetEpochKind:
		err = replay(p.epochs, kind, record.Value, readEpoch)
	case profileKind:
		err = replay(p.profiles, name, record.Value, readProfile)
	case targetKind:
		err = replay(p.targets, name, record.Value, func(r *kbin.Reader) held { return readPartitions(r, 0) })
	case progressKind:
		err = replay(p.progress, name, record.Value, readProgress)
	case patternKind:
		err = replay(p.patterns, name, record.Value, readMatch)
	}
	if len(p.epochs)+len(p.profiles)+len(p.targets)+len(p.progress)+len(p.patterns) == 0 {
		delete(l.groups, id)
	}
	if err != nil {
		return fmt.Errorf("a record of kind %d of consumer group %.64q: %w", kind, id, err)
	}
	return nil
}

func replay[K comparable, V any](into map[K]V, key K, value []byte, read func(*kbin.Reader) V) error {
	if value == nil {
		delete(into, key)
		return nil
	}
	r := kbin.Reader{Src: value}
	if version := r.Int16(); version != valueVersion {
		return fmt.Errorf("it has the unknown version %d", version)
	}
	into[key] = read(&r)
	if !r.Ok() {
		return errors.New("it is malformed")
	}
	return nil
}

// Groups yields the groups that the records leave, by id. Each must then be given to [Group.Resume].
func (l *Loader) Groups() iter.Seq2[string, *Group] {
	return func(yield func(string, *Group) bool) {
		for id, p := range l.groups {
			if _, exists := p.epochs[epochKind]; exists && !yield(id, p.join(id)) {
				return
			}
		}
	}
}

func (p *parts) join(id string) *Group {
	g := newGroup(id)
	own, target := p.epochs[epochKind], p.epochs[targetEpochKind]
	g.epoch, g.topicsHash, g.changed = own.epoch, own.tags.field(kafkaTag).Int64(), own.tags.time(changedTag)
	g.targetEpoch, g.targeted = max(target.epoch, firstEpoch), target.tags.time(kafkaTag)
	for id, profile := range p.profiles {
		g.add(&member{id: id, profile: profile, target: p.targets[id].sorted(), progress: p.progress[id]})
	}
	for expression, match := range p.patterns {
		match.Pattern = expression
		g.patterns[expression] = newPattern(match, time.Time{}) // so that it is matched again at once
	}
	return g
}

// Resume puts a group that has been loaded to work.
func (g *Group) Resume(host Host, now time.Time) {
	g.host = host
	g.resume(now)
}

// tagged is a structure's tagged fields.
type tagged map[uint32][]byte

func readTags(r *kbin.Reader) tagged {
	fields := tagged{}
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		tag := r.Uvarint()
		fields[tag] = bytes.Clone(r.Span(int(r.Uvarint())))
	}
	return fields
}

// field reads zeros if the field is absent.
func (t tagged) field(tag uint32) *kbin.Reader { return &kbin.Reader{Src: t[tag]} }

func (t tagged) time(tag uint32) time.Time { return time.UnixMilli(t.field(tag).Int64()) }

func readArray[T any](r *kbin.Reader, readItem func(*kbin.Reader) T) (items []T) {
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		items = append(items, readItem(r))
	}
	return items
}

func readNames(r *kbin.Reader) []string { return sortedSet(readArray(r, (*kbin.Reader).CompactString)) }

func readEpoch(r *kbin.Reader) stampedEpoch { return stampedEpoch{r.Int32(), readTags(r)} }

func readMatch(r *kbin.Reader) Match { return Match{Topics: readNames(r), Revision: r.Int64()} }

func readProfile(r *kbin.Reader) profile {
	p := profile{
		instanceID: text(r.CompactNullableString()), rack: text(r.CompactNullableString()),
		client: Client{r.CompactString(), r.CompactString()}, topics: readNames(r),
		pattern: text(r.CompactNullableString()), rebalanceTimeout: millis(r.Int32()),
		assignor: text(r.CompactNullableString()),
	}
	field := readTags(r).field(kafkaTag)
	if field.Int8() != present {
		return p
	}
	p.classic = &classicProfile{session: millis(field.Int32()), protocols: readArray(field, readProtocol)}
	if !field.Ok() || len(p.classic.protocols) == 0 {
		r.Span(-1) // fails the reader
	}
	return p
}

func readProtocol(r *kbin.Reader) kmsg.JoinGroupRequestProtocol {
	p := kmsg.JoinGroupRequestProtocol{Name: r.CompactString(), Metadata: r.CompactBytes()}
	readTags(r)
	return p
}

func readProgress(r *kbin.Reader) progress {
	p := progress{epoch: r.Int32(), previousEpoch: r.Int32(), state: state(r.Int8())}
	p.assigned = readPartitions(r, p.epoch)
	p.revoking = readPartitions(r, p.epoch)
	return p
}

// readPartitions gives the member's epoch to those that have none of their own.
func readPartitions(r *kbin.Reader, memberEpoch int32) held {
	partitions := held{}
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		id, indexes := r.Uuid(), readArray(r, (*kbin.Reader).Int32)
		epochs := readArray(readTags(r).field(kafkaTag), (*kbin.Reader).Int32)
		for i, index := range indexes {
			since := max(memberEpoch, 0)
			if i < len(epochs) {
				since = epochs[i]
			}
			partitions[assign.Partition{Topic: id, Index: index}] = since
		}
	}
	return partitions
}
