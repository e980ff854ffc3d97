// Package refusal builds error replies for every Kafka API. Nearly every response repeats the lists
// of its request under the same names, so the two are paired by reflection, once for each API.
package refusal

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A field is an index into a struct, or absent.
type field int

const absent field = -1

func fieldOf(t reflect.Type, names ...string) field {
	if t == nil || t.Kind() != reflect.Struct {
		return absent
	}
	for _, name := range names {
		if f, ok := t.FieldByName(name); ok {
			return field(f.Index[0])
		}
	}
	return absent
}

func (f field) in(v reflect.Value) reflect.Value { return v.Field(int(f)) }

// A shape pairs an entry of a request, or the request itself, with the struct that answers it.
// An entry may be a bare name or number.
type shape struct {
	answer        reflect.Type // nil if the response has no place for the entry
	code, message field        // of the answer
	echoes        []echo
	unknowns      []field // of the answer, which are -1 when there is no result
	lists         []list

	isTopic, isPartition    bool
	name, id, kind, ordinal field // of the entry

	hasTopics bool // here or below
	hasCode   bool // likewise
}

// An echo is a field by which a client matches an answer to its entry. From is absent for a bare entry.
type echo struct{ from, to field }

// A list is a field that holds entries. To is absent if their answers have no list of their own.
type list struct {
	from, to field
	entry    *shape
}

// identities are the fields that answers echo, each with the names that it may have in a request.
var identities = map[string][]string{
	"Topic": {"Topic"}, "TopicID": {"TopicID"}, "TopidID": {"TopicID"}, "Partition": {"Partition"},
	"Group": {"Group"}, "GroupID": {"GroupID"}, "MemberID": {"MemberID"}, "InstanceID": {"InstanceID"},
	"TransactionalID": {"TransactionalID"}, "ResourceType": {"ResourceType"}, "ResourceName": {"ResourceName"},
	"Key": nil, "User": {"Name"}, "Feature": {"Feature"}, "ID": {"ID"}, "Type": {"Type"}, "Name": {"Name"},
}

var unknownWithoutResult = []string{
	"BaseOffset", "ControllerID", "EndOffset", "Generation", "HighWatermark", "LastStableOffset", "LeaderEpoch",
	"LogAppendTime", "LogStartOffset", "LowWatermark", "NodeID", "Offset", "Port", "ProducerEpoch", "ProducerID",
	"Timestamp",
}

// answeredIn gives the response's name for each list of a request that it does not name alike.
var answeredIn = map[string]string{
	"FindCoordinatorRequest.CoordinatorKeys":       "Coordinators",
	"DeleteTopicsRequest.TopicNames":               "Topics",
	"CreateACLsRequest.Creations":                  "Results",
	"DeleteACLsRequest.Filters":                    "Results",
	"DescribeUserSCRAMCredentialsRequest.Users":    "Results",
	"AlterUserSCRAMCredentialsRequest.Deletions":   "Results",
	"AlterUserSCRAMCredentialsRequest.Upsertions":  "Results",
	"UpdateFeaturesRequest.FeatureUpdates":         "Results",
	"DescribeTransactionsRequest.TransactionalIDs": "TransactionStates",
	"ShareGroupDescribeRequest.GroupIDs":           "Groups",
}

// topicNameLists are the lists of bare names that name topics.
var topicNameLists = []string{"TopicNames", "SubscribedTopicNames", "SourceTopics", "RepartitionSinkTopics"}

// ignored are the fields that mention topics and ask nothing of them.
var ignored = []string{
	"FetchRequest.ForgottenTopics", "ShareFetchRequest.ForgottenTopicsData", "DescribeTopicPartitionsRequest.Cursor",
	"ConsumerGroupHeartbeatRequest.Topics", "StreamsGroupTopologyDescriptionUpdateRequest.TopologyDescription",
}

// An api is the shapes of one key.
type api struct {
	request *shape
	listing *shape // of the response, if it can list topics that the request did not name
	// answersTopics is whether the response has a code for each topic.
	answersTopics bool
}

var listsAllTopics = []kmsg.Key{
	kmsg.Metadata, kmsg.OffsetFetch, kmsg.DescribeLogDirs, kmsg.ElectLeaders, kmsg.ListPartitionReassignments,
	kmsg.DescribeTopicPartitions, kmsg.DescribeShareGroupOffsets,
}

var apis = sync.OnceValue(func() []api {
	all := make([]api, kmsg.MaxKey+1)
	for key := range int16(len(all)) {
		req := kmsg.RequestForKey(key)
		if req == nil {
			continue
		}
		response := reflect.TypeOf(req.ResponseKind()).Elem()
		all[key].request = newShape(reflect.TypeOf(req).Elem(), response, "")
		all[key].answersTopics = all[key].request.answersTopics()
		if slices.Contains(listsAllTopics, kmsg.Key(key)) {
			all[key].listing = newShape(response, nil, "")
		}
	}
	return all
})

// newShape pairs an entry of the named list with its answer.
func newShape(entry, answer reflect.Type, listName string) *shape {
	s := &shape{
		answer: answer, code: fieldOf(answer, "ErrorCode"), message: fieldOf(answer, "ErrorMessage"),
		name: fieldOf(entry, "Topic"), id: fieldOf(entry, "TopicID"), ordinal: fieldOf(entry, "Partition"),
		kind: absent,
	}
	if kind := fieldOf(entry, "ResourceType"); kind != absent && listName == "Resources" {
		s.kind, s.name = kind, fieldOf(entry, "ResourceName")
	}
	isName := entry.Kind() == reflect.String && slices.Contains(topicNameLists, listName)
	s.isTopic = isName || s.name != absent || s.id != absent
	s.isPartition = listName == "Partitions"
	s.hasTopics, s.hasCode = s.isTopic, s.code != absent
	if answer != nil {
		s.pairFields(entry)
	}
	if entry.Kind() == reflect.Struct {
		for f := range entry.Fields() {
			s.addList(entry, f)
		}
	}
	return s
}

func (s *shape) pairFields(entry reflect.Type) {
	bare := entry.Kind() != reflect.Struct
	for f := range s.answer.Fields() {
		to := field(f.Index[0])
		sources, identifies := identities[f.Name]
		if f.Name == "ProducerID" && strings.HasPrefix(s.answer.Name(), "WriteTxnMarkers") {
			sources, identifies = []string{f.Name}, true
		}
		switch from := fieldOf(entry, sources...); {
		case identifies && (from != absent || bare && len(s.echoes) == 0):
			s.echoes = append(s.echoes, echo{from, to})
		case slices.Contains(unknownWithoutResult, f.Name):
			s.unknowns = append(s.unknowns, to)
		}
	}
}

func (s *shape) addList(entry reflect.Type, f reflect.StructField) {
	path := entry.Name() + "." + f.Name
	isList := f.Type.Kind() == reflect.Slice && f.Type.Elem().Kind() != reflect.Uint8
	isOptional := f.Type.Kind() == reflect.Pointer && f.Type.Elem().Kind() == reflect.Struct
	if !isList && !isOptional || slices.Contains(ignored, path) {
		return
	}
	l := list{from: field(f.Index[0]), to: fieldOf(s.answer, f.Name, answeredIn[path])}
	var answer reflect.Type
	if path == "AlterReplicaLogDirsRequest.Dirs" { // whose topics are answered in one list
		answer = s.answer
	} else if l.to != absent {
		answer = listedStruct(s.answer.Field(int(l.to)).Type)
	}
	l.entry = newShape(f.Type.Elem(), answer, f.Name)
	if answer != nil && !l.entry.hasCode && f.Name != "Entity" { // Entity is how a quota's answer is known
		l.to, l.entry = absent, newShape(f.Type.Elem(), nil, f.Name)
	}
	if l.entry.answer != nil || l.entry.hasTopics {
		s.lists = append(s.lists, l)
		s.hasTopics = s.hasTopics || l.entry.hasTopics
		s.hasCode = s.hasCode || l.entry.hasCode
	}
}

func listedStruct(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct {
		return t.Elem()
	}
	return nil
}

func (s *shape) answersTopics() bool {
	if s.isTopic {
		return s.hasCode
	}
	return !slices.ContainsFunc(s.lists, func(l list) bool { return l.entry.hasTopics && !l.entry.answersTopics() })
}
