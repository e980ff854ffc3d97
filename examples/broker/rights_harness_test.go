package main

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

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

var knownNames = map[kmsg.ACLResourceType]string{onTopic: knownTopic, onGroup: knownGroup,
	onTransaction: knownTransaction}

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
	g.succeed(&kmsg.InitProducerIDRequest{Version: 2, TransactionalID: new(knownTransaction),
		TransactionTimeoutMillis: 60_000})
	var bindings []kmsg.CreateACLsRequestCreation
	for user, needs := range tableUsers() {
		for _, n := range needs {
			bindings = append(bindings, allowed(user, n.right, knownNames[n.on]))
		}
	}
	g.grant(bindings...)
}
