package main

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// sample returns a request that names one of everything: the topic, and the known group and transactional id.
func (g *guarded) sample(key kmsg.Key, version int16, topic, groupSuffix string) kmsg.Request {
	id := g.topicID
	if topic != knownTopic || key == kmsg.DeleteTopics {
		id = [16]byte{}
	}
	group := knownGroup + groupSuffix
	values := map[string]any{
		"Topic": topic, "TopicNames": []string{topic}, "SubscribedTopicNames": []string{topic}, "ResourceName": topic,
		"TopicID": id, "Group": group, "Groups": []string{group}, "CoordinatorKey": group,
		"CoordinatorKeys": []string{group},
		"TransactionalID": knownTransaction, "TransactionalIDs": []string{knownTransaction},
		"TimeoutMillis": int32(30_000), "ValidateOnly": true, "ProducerID": int64(1 << 50),
		"PartitionMaxBytes":  int32(1 << 20),
		"ClientSoftwareName": "test", "ClientSoftwareVersion": "1", "Name": "nobody", "Type": "user",
		"VoterID":      int32(999),
		"ProtocolType": "consumer", "Protocol": "range",
	}
	if key == kmsg.InitProducerID {
		delete(values, "ProducerID")
	}
	req := key.Request()
	fill(reflect.ValueOf(req).Elem(), values)
	req.SetVersion(version)
	return req
}

var listsOfOne = []string{
	"Topics", "Partitions", "Groups", "Markers", "Transactions", "Dirs", "Resources", "Entries", "Entity",
	"Deletions", "Users",
}

func fill(v reflect.Value, values map[string]any) {
	for field, to := range v.Fields() {
		value := reflect.ValueOf(values[field.Name])
		switch {
		case value.IsValid() && value.Type() == to.Type():
			to.Set(value)
		case value.IsValid() && reflect.PointerTo(value.Type()) == to.Type():
			to.Set(reflect.New(value.Type()))
			to.Elem().Set(value)
		case slices.Contains(listsOfOne, field.Name):
			to.Set(reflect.MakeSlice(to.Type(), 1, 1))
			if entry, isStruct := to.Index(0).Addr().Interface().(interface{ Default() }); isStruct {
				entry.Default()
				fill(to.Index(0), values)
			}
		}
	}
}

// codesIn lists a reply's errors, as in ".Topics.Partitions=29".
func codesIn(resp kmsg.Response) string {
	var found []string
	var search func(v reflect.Value, path string)
	search = func(v reflect.Value, path string) {
		for field, value := range v.Fields() {
			switch {
			case field.Name == "ErrorCode" && value.Int() != 0:
				found = append(found, fmt.Sprintf(".%s=%d", strings.TrimPrefix(path, "."), value.Int()))
			case value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Struct:
				for _, entry := range value.Seq2() {
					search(entry, path+"."+field.Name)
				}
			}
		}
	}
	search(reflect.ValueOf(resp).Elem(), "")
	slices.Sort(found)
	return strings.Join(found, " ")
}

// checkTable tries every row in every version that the server advertises, and returns the versions with no row.
func (g *guarded) checkTable() (uncovered []string) {
	table := rightsTable()
	for _, api := range g.ask("admin", &kmsg.ApiVersionsRequest{}).(*kmsg.ApiVersionsResponse).ApiKeys {
		key := kmsg.Key(api.ApiKey)
		if key == kmsg.SASLHandshake || key == kmsg.SASLAuthenticate || key > kmsg.MaxKey {
			continue // every user has logged in, and the keys between nodes have a guard and tests of their own
		}
		if key == kmsg.Produce {
			api.MinVersion = 3 // the others are only advertised
		}
		for version := api.MinVersion; version <= min(api.MaxVersion, key.Request().MaxVersion()); version++ {
			rows := slices.DeleteFunc(slices.Clone(table), func(r rightsRow) bool {
				return r.key != key || version < r.from || version > r.to
			})
			if len(rows) == 0 {
				uncovered = append(uncovered, fmt.Sprintf("%s v%d", key.Name(), version))
			}
			for _, r := range rows {
				g.checkRow(r, version)
			}
		}
	}
	return uncovered
}

func (g *guarded) checkRow(r rightsRow, version int16) {
	request := func(absent ...kmsg.ACLResourceType) kmsg.Request {
		suffix := map[kmsg.ACLResourceType]string{}
		for _, on := range absent {
			suffix[on] = absentSuffix
		}
		req := g.sample(r.key, version, knownTopic+suffix[onTopic], suffix[onGroup])
		if r.tweak != nil {
			r.tweak(g.t, req)
		}
		return req
	}
	harmless := request()
	if r.changes {
		harmless = request(onTopic, onGroup)
	}
	what := fmt.Sprintf("%s v%d with %v", r.key.Name(), version, r.needs)
	served := g.ask(userWith(r.needs), harmless)
	for i, n := range r.needs {
		code, user := deniedOn[n.on], userWith(allBut(r.needs, i))
		if r.code != nil {
			code = r.code
		}
		assert.NotContains(g.t, codesIn(served), fmt.Sprint("=", code.Code), what)

		refused, want := g.ask(user, request()), ""
		what := fmt.Sprintf("%s but without %v", what, n.right)
		if n.at == unlisted {
			assert.True(g.t, g.mentions(served, n.on), "%s: the listing is empty anyway", what)
			assert.False(g.t, g.mentions(refused, n.on), what)
		} else {
			for _, at := range strings.Fields(n.at) {
				want += fmt.Sprintf(" %s=%d", at, code.Code)
			}
		}
		assert.Equal(g.t, strings.TrimSpace(want), codesIn(refused), what)
		if n.at == nowhere {
			assert.Less(g.t, len(refused.AppendTo(nil)), len(served.AppendTo(nil)), what)
		}
		if !bytes.Contains(request().AppendTo(nil), g.topicID[:]) { // an id cannot be guessed
			assert.Equal(g.t, codesIn(refused), codesIn(g.ask(user, request(onTopic, n.on))), "%s shows what exists",
				what)
		}
	}
	if len(r.needs) == 0 {
		assert.Empty(g.t, codesIn(served), what)
	}
}

func (g *guarded) mentions(resp kmsg.Response, on kmsg.ACLResourceType) bool {
	encoded := resp.AppendTo(nil)
	return bytes.Contains(encoded, []byte(knownNames[on])) || on == onTopic && bytes.Contains(encoded, g.topicID[:])
}
