package main

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sluice/sluice/reactor/client"
)

const (
	withAuthorizer = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"

	// Rights are given on each of these names as a prefix, so they hold with absentSuffix too.
	knownTopic, knownGroup, knownTransaction = "orders", "readers", "payments"
	absentSuffix                             = "-absent"
)

// userWith names the user who has just these rights.
func userWith(needs []need) string {
	name := "user"
	for _, n := range needs {
		name += fmt.Sprintf("x%dx%d", n.on, n.operation)
	}
	return name
}

func allBut(needs []need, lacking int) []need {
	return slices.Delete(slices.Clone(needs), lacking, lacking+1)
}

// tableUsers returns the rights of all who take part in the table, by name.
func tableUsers() map[string][]need {
	users := map[string][]need{}
	for _, r := range rightsTable() {
		users[userWith(r.needs)] = r.needs
		for i := range r.needs {
			users[userWith(allBut(r.needs, i))] = allBut(r.needs, i)
		}
	}
	return users
}

// rightsUsers all have the password "secret".
func rightsUsers() []string { return append(slices.Sorted(maps.Keys(tableUsers())), "admin", "alice") }

func allowed(user string, r right, prefix string) kmsg.CreateACLsRequestCreation {
	b := kmsg.CreateACLsRequestCreation{
		ResourceType: r.on, ResourceName: prefix, ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed,
		Principal: "User:" + user, Host: "*", Operation: r.operation, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
	if r.on == onCluster {
		b.ResourceName, b.ResourcePatternType = "kafka-cluster", kmsg.ACLResourcePatternTypeLiteral
	}
	return b
}

func aclsOf(user string) kmsg.DeleteACLsRequestFilter {
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Principal: new("User:" + user), Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

var knownNames = map[kmsg.ACLResourceType]string{onTopic: knownTopic, onGroup: knownGroup, onTransaction: knownTransaction}

// A guarded server has an authorizer, and is either Sluice or Kafka.
type guarded struct {
	t       *testing.T
	addr    string
	conns   map[string]*client.Conn // by user
	topicID [16]byte
}

func newGuarded(t *testing.T, addr string) *guarded {
	return &guarded{t: t, addr: addr, conns: map[string]*client.Conn{}}
}

func (g *guarded) dial(user string) (*client.Conn, error) {
	login := func() sasl.Mechanism { return plain.Auth{User: user, Pass: "secret"}.AsMechanism() }
	return client.Dialer{SASL: login, ClientID: "test"}.Dial(patience(g.t), g.addr)
}

func (g *guarded) as(user string) *client.Conn {
	if g.conns[user] == nil {
		conn, err := g.dial(user)
		require.NoError(g.t, err)
		g.t.Cleanup(conn.Close)
		g.conns[user] = conn
	}
	return g.conns[user]
}

func (g *guarded) ask(user string, req kmsg.Request) kmsg.Response {
	resp, err := g.as(user).Request(g.t.Context(), req)
	require.NoError(g.t, err, "%s v%d as %s", kmsg.NameForKey(req.Key()), req.GetVersion(), user)
	return resp
}

func (g *guarded) until(what string, done func() bool) {
	for ctx := patience(g.t); !done(); time.Sleep(20 * time.Millisecond) {
		require.NoError(g.t, ctx.Err(), "waiting for %s", what)
	}
}

// succeed repeats an administrator's request until its reply has no error.
func (g *guarded) succeed(req kmsg.Request) (resp kmsg.Response) {
	g.until(kmsg.NameForKey(req.Key()), func() bool {
		resp = g.ask("admin", req)
		return codesIn(resp) == ""
	})
	return resp
}

// grant and revoke wait for Kafka's broker to hear from its controller.
func (g *guarded) grant(bindings ...kmsg.CreateACLsRequestCreation) {
	g.succeed(&kmsg.CreateACLsRequest{Version: 3, Creations: bindings})
	for _, b := range bindings {
		g.until("an ACL", func() bool { return g.hasACL(b.Principal, &b.ResourceName, b.Operation) })
	}
}

func (g *guarded) revoke(user string) {
	g.succeed(&kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{aclsOf(user)}})
	g.until("no ACL", func() bool { return !g.hasACL("User:"+user, nil, kmsg.ACLOperationAny) })
}

func (g *guarded) hasACL(principal string, name *string, operation kmsg.ACLOperation) bool {
	resp := g.succeed(&kmsg.DescribeACLsRequest{
		Version: 3, ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		ResourceName: name, Principal: &principal, Operation: operation, PermissionType: kmsg.ACLPermissionTypeAny,
	})
	return len(resp.(*kmsg.DescribeACLsResponse).Resources) > 0
}

func (g *guarded) createTopic(name string) (id [16]byte) {
	created := g.succeed(&kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: name, NumPartitions: 1, ReplicationFactor: 1},
	}})
	g.succeed(g.sample(kmsg.ListOffsets, 7, name, ""))
	return created.(*kmsg.CreateTopicsResponse).Topics[0].TopicID
}

// furnish makes the known topic, group and transactional id, and gives the table's users their rights.
func (g *guarded) furnish() {
	g.topicID = g.createTopic(knownTopic)
	find := g.sample(kmsg.FindCoordinator, 3, knownTopic, "")
	g.succeed(find)
	g.succeed(g.sample(kmsg.OffsetCommit, 8, knownTopic, ""))
	findTransactions(g.t, find.(*kmsg.FindCoordinatorRequest))
	g.succeed(find)
	g.succeed(&kmsg.InitProducerIDRequest{Version: 2, TransactionalID: new(knownTransaction), TransactionTimeoutMillis: 60_000})
	var bindings []kmsg.CreateACLsRequestCreation
	for user, needs := range tableUsers() {
		for _, n := range needs {
			bindings = append(bindings, allowed(user, n.right, knownNames[n.on]))
		}
	}
	g.grant(bindings...)
}

// sample returns a request that names one of everything: the topic, and the known group and transactional id.
func (g *guarded) sample(key kmsg.Key, version int16, topic, groupSuffix string) kmsg.Request {
	id := g.topicID
	if topic != knownTopic || key == kmsg.DeleteTopics {
		id = [16]byte{}
	}
	group := knownGroup + groupSuffix
	values := map[string]any{
		"Topic": topic, "TopicNames": []string{topic}, "SubscribedTopicNames": []string{topic}, "ResourceName": topic,
		"TopicID": id, "Group": group, "Groups": []string{group}, "CoordinatorKey": group, "CoordinatorKeys": []string{group},
		"TransactionalID": knownTransaction, "TransactionalIDs": []string{knownTransaction},
		"TimeoutMillis": int32(30_000), "ValidateOnly": true, "ProducerID": int64(1 << 50), "PartitionMaxBytes": int32(1 << 20),
		"ClientSoftwareName": "test", "ClientSoftwareVersion": "1", "Name": "nobody", "Type": "user", "VoterID": int32(999),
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
	"Topics", "Partitions", "Groups", "Markers", "Transactions", "Dirs", "Resources", "Entries", "Entity", "Deletions", "Users",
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
			assert.Equal(g.t, codesIn(refused), codesIn(g.ask(user, request(onTopic, n.on))), "%s shows what exists", what)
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
