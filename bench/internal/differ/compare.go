package differ

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// mismatch is one place where two replies differ.
type mismatch struct {
	req     kmsg.Request
	field   string              // such as Topics.Partitions.ErrorCode
	where   string              // the same, with each entry's name
	values  pair[reflect.Value] // not valid where an entry is absent
	holders pair[reflect.Value] // the structs that have the field
	several bool                // whether the servers are clusters
}

// comparison walks two replies to one request.
type comparison struct {
	req   kmsg.Request
	ids   ids
	began time.Time // a time since then is from a server's clock, for generated ones are earlier
	found []mismatch
}

// naming are the fields that say what an entry of a list is about. Entries are paired by them, since Kafka's
// order is often that of a hash table. Entries that have none, or the same, are paired in order.
var naming = []string{
	"Topic", "TopicID", "Partition", "Group", "MemberID", "TransactionalID", "ProducerID", "Name", "Key", "User",
	"ResourceType", "ResourceName", "ResourcePatternType", "Principal", "Operation", "PermissionType", "Type",
	"Entity", "Mechanism", "NodeID", "ReplicaID", "ApiKey", "Feature",
}

// sets are the lists of plain values whose order means nothing.
var sets = []string{"Partitions", "SubscribedTopics", "UnknownStateFilters", "SupportedMechanisms"}

var clocks = []string{
	"Timestamp", "LogAppendTime", "FirstTimestamp", "MaxTimestamp", "LastTimestamp", "StartTimestamp",
	"LastFetchTimestamp", "LastCaughtUpTimestamp",
}

func (c *comparison) replies(replies pair[kmsg.Response]) {
	if (replies[0] == nil) != (replies[1] == nil) {
		outcome := func(resp kmsg.Response) reflect.Value {
			if resp == nil {
				return reflect.ValueOf("closed")
			}
			return reflect.ValueOf(fmt.Sprint("answered, with codes ", slices.Compact(codes(resp))))
		}
		c.note(mismatch{field: connection, where: connection}, outcome(replies[0]), outcome(replies[1]))
	} else if replies[0] != nil {
		c.values(mismatch{}, "", reflect.ValueOf(replies[0]), reflect.ValueOf(replies[1]))
	}
}

// connection stands for a field when only one server hangs up.
const connection = "connection"

func (c *comparison) note(at mismatch, a, b reflect.Value) {
	at.req, at.values = c.req, pair[reflect.Value]{a, b}
	c.found = append(c.found, at)
}

func (c *comparison) values(at mismatch, name string, a, b reflect.Value) {
	nullable := a.Kind() == reflect.Pointer || a.Kind() == reflect.Slice
	switch {
	case nullable && a.IsNil() != b.IsNil() && (!isList(a) || a.Len()+b.Len() == 0):
		c.note(at, a, b)
	case nullable && a.IsNil() && b.IsNil():
	case a.Kind() == reflect.Pointer:
		c.values(at, name, a.Elem(), b.Elem())
	case name == "RecordBatches" && a.Kind() == reflect.Slice:
		c.lists(at, name, reflect.ValueOf(unpack(a.Bytes())), reflect.ValueOf(unpack(b.Bytes())))
	case a.Kind() == reflect.Struct && name != "UnknownTags":
		c.structs(at, a, b)
	case isList(a):
		c.lists(at, name, a, b)
	case !c.same(name, a, b):
		c.note(at, a, b)
	}
}

func (c *comparison) same(name string, a, b reflect.Value) bool {
	if k := kindOf(name, a); k != "" {
		return c.ids.match(k, a, b)
	}
	if slices.Contains(clocks, name) && c.isNow(a.Int()) && c.isNow(b.Int()) {
		return true
	}
	return reflect.DeepEqual(a.Interface(), b.Interface())
}

func (c *comparison) isNow(millis int64) bool {
	const skew = 5 * time.Minute
	return millis > c.began.Add(-skew).UnixMilli() && millis < time.Now().Add(skew).UnixMilli()
}

func (c *comparison) structs(at mismatch, a, b reflect.Value) {
	code := a.FieldByName("ErrorCode")
	codesDiffer := code.IsValid() && !code.Equal(b.FieldByName("ErrorCode"))
	for field, value := range a.Fields() {
		if codesDiffer && field.Name != "ErrorCode" {
			continue // the rest follows from the code
		}
		inner := mismatch{
			field:   strings.TrimPrefix(at.field+"."+field.Name, "."),
			where:   strings.TrimPrefix(at.where+"."+field.Name, "."),
			holders: pair[reflect.Value]{a, b},
		}
		c.values(inner, field.Name, value, b.FieldByIndex(field.Index))
	}
}

func (c *comparison) lists(at mismatch, name string, a, b reflect.Value) {
	entries := map[string]pair[reflect.Value]{}
	for side, list := range []reflect.Value{a, b} {
		seen := map[string]int{}
		for i := range list.Len() {
			label := c.label(side, name, list.Index(i))
			if seen[label]++; label == "" || seen[label] > 1 {
				label = fmt.Sprint(label, "#", seen[label])
			}
			entry := entries[label]
			entry[side] = list.Index(i)
			entries[label] = entry
		}
	}
	for _, label := range slices.Sorted(maps.Keys(entries)) {
		entry, inner := entries[label], at
		inner.where += "[" + label + "]"
		if entry[0].IsValid() && entry[1].IsValid() {
			c.values(inner, name, entry[0], entry[1])
		} else {
			c.note(inner, entry[0], entry[1])
		}
	}
}

func (c *comparison) label(side int, list string, entry reflect.Value) string {
	if entry.Kind() != reflect.Struct {
		if slices.Contains(sets, list) {
			return show(entry)
		}
		return ""
	}
	if list == "Records" || list == "Headers" || list == "ConfigSynonyms" { // whose order matters
		return ""
	}
	var parts []string
	for _, name := range naming {
		v := entry.FieldByName(name)
		if !v.IsValid() || name == "TopicID" && len(parts) > 0 && parts[0] != `""` && parts[0] != "null" {
			continue
		}
		if k := kindOf(name, v); k != "" {
			v = c.ids.inKafkasTerms(side, k, v)
		}
		if isList(v) { // a quota's entity, whose parts are in any order
			for i := range v.Len() {
				parts = append(parts, show(v.Index(i)))
			}
			slices.Sort(parts)
		} else if v.IsValid() {
			parts = append(parts, show(v))
		}
	}
	return strings.Join(parts, " ")
}
