package acl_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/internal/batchtest"
	"github.com/sluice/sluice/planes/brokertest"
	"github.com/sluice/sluice/planes/planestest"
)

func clientOf(t *testing.T, addr, user string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(addr), kgo.DefaultProduceTopic("orders"),
		kgo.SASL(plain.Auth{User: user, Pass: "any"}.AsMechanism()), kgo.FetchMaxWait(50*time.Millisecond))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func TestRealClientsUnderACLs(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartWith(t, logs.Options{ACLs: &acl.Policy{SuperUsers: []string{"User:admin"}}})
	broker.Seed("orders", 0, "first")
	as := func(user string, options ...kgo.Opt) *kgo.Client {
		return clientOf(t, broker.Bootstrap(), user, options...)
	}
	require.ErrorIs(t, as("alice").ProduceSync(t.Context(), kgo.StringRecord("no")).FirstErr(),
		kerr.TopicAuthorizationFailed)

	admin := kadm.NewClient(as("admin"))
	for _, acls := range []*kadm.ACLBuilder{
		kadm.NewACLs().Allow("User:alice").Topics("ord").TransactionalIDs("alice").Operations(kadm.OpWrite),
		kadm.NewACLs().Allow("User:bob").Topics("ord").Groups("bob").Operations(kadm.OpRead),
	} {
		_, err := admin.CreateACLs(t.Context(), acls.AllowHosts().ResourcePatternType(kadm.ACLPatternPrefixed))
		require.NoError(t, err)
	}
	require.NoError(t, as("alice").ProduceSync(t.Context(), kgo.StringRecord("idempotent")).FirstErr())
	transactional := as("alice", kgo.TransactionalID("alice-1"))
	require.NoError(t, transactional.BeginTransaction())
	require.NoError(t, transactional.ProduceSync(t.Context(), kgo.StringRecord("committed")).FirstErr())
	require.NoError(t, transactional.EndTransaction(t.Context(), kgo.TryCommit))

	bob := as("bob", kgo.ConsumerGroup("bob-1"), kgo.ConsumeTopics("orders"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	var values []string
	for len(values) < 3 {
		fetches := bob.PollFetches(t.Context())
		require.NoError(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	assert.Equal(t, []string{"first", "idempotent", "committed"}, values)
	assert.NoError(t, bob.CommitUncommittedOffsets(t.Context()))
}

func TestAPatternStandsOnlyForTopicsThatItsSubscriberMayDescribe(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartWith(t, logs.Options{ACLs: &acl.Policy{SuperUsers: []string{"User:admin"}}})
	broker.Seed("orders", 0, "first")
	broker.Seed("ordnance", 0, "secret")
	admin, bob := clientOf(t, broker.Bootstrap(), "admin"), clientOf(t, broker.Bootstrap(), "bob")
	_, err := kadm.NewClient(admin).CreateACLs(t.Context(), kadm.NewACLs().Allow("User:bob").AllowHosts().
		Topics("orders").Groups("*").Operations(kadm.OpRead).ResourcePatternType(kadm.ACLPatternLiteral))
	require.NoError(t, err)

	join := func(client *kgo.Client, group string, topics ...string) *kmsg.ConsumerGroupHeartbeatResponse {
		resp, err := (&kmsg.ConsumerGroupHeartbeatRequest{
			Group: group, MemberID: "m", RebalanceTimeoutMillis: 1000, SubscribedTopicNames: topics,
			SubscribedTopicRegex: new("ord.*"), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		}).RequestWith(t.Context(), client)
		require.NoError(t, err)
		return resp
	}
	describe := func(group string) kmsg.ConsumerGroupDescribeResponseGroup {
		resp, err := (&kmsg.ConsumerGroupDescribeRequest{Groups: []string{group}}).RequestWith(t.Context(), bob)
		require.NoError(t, err)
		return resp.Groups[0]
	}
	require.Len(t, join(bob, "own").Assignment.Topics, 1)
	assert.Equal(t, "orders", describe("own").Members[0].Assignment.TopicPartitions[0].Topic)

	require.Len(t, join(admin, "other").Assignment.Topics, 2)
	assert.Equal(t, kerr.TopicAuthorizationFailed.Code, describe("other").ErrorCode)
	assert.Empty(t, describe("other").Members)

	hidden := join(bob, "named", "ordnance")
	assert.Equal(t, kerr.TopicAuthorizationFailed.Code, hidden.ErrorCode)
	assert.Equal(t, hidden, join(bob, "named", "absent"))
}

// manyACLs are for other users and topics, in each kind of pattern, but for the last, which lets anyone write to orders.
func manyACLs(count int) *kmsg.CreateACLsRequest {
	req := &kmsg.CreateACLsRequest{Version: 3}
	for i := range count {
		b := kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			ResourceName: []string{"orders", "*", fmt.Sprint("order", i), fmt.Sprint("orders.", i), "ord"}[i%5],
			Principal:    fmt.Sprint("User:service-", i), Host: "*",
			Operation: kmsg.ACLOperationWrite, PermissionType: kmsg.ACLPermissionTypeAllow,
		}
		if i%5 >= 3 {
			b.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
		}
		req.Creations = append(req.Creations, b)
	}
	last := &req.Creations[count-1]
	last.ResourceName, last.Principal = "orders", "User:ANONYMOUS"
	return req
}

// startOpen serves a store on which anyone may do anything until an ACL says otherwise, and creates orders.
func startOpen(t testing.TB, store logs.Store, policy *acl.Policy) (*planestest.Server, *kmsg.ProduceRequest) {
	srv := planestest.Start(t, handlers.NewMux(open(t, store, logs.Options{ACLs: policy}).Routes()...))
	create := metadataOf("orders")
	create.Version, create.AllowAutoTopicCreation = 12, true
	created, err := create.RequestWith(t.Context(), srv)
	require.NoError(t, err)
	return srv, &kmsg.ProduceRequest{Version: 13, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
		TopicID:    created.Topics[0].TopicID,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchtest.Plain(t, time.Now().UnixMilli(), "value")}},
	}}}
}

func createAll(t testing.TB, srv *planestest.Server, req *kmsg.CreateACLsRequest) {
	resp, err := req.RequestWith(t.Context(), srv)
	require.NoError(t, err)
	require.Zero(t, resp.Results[0].ErrorCode)
}

func TestACLsOutliveTheProcess(t *testing.T) {
	t.Parallel()
	store, policy := new(logs.Memory), &acl.Policy{AllowIfNoACL: true}
	list := func(srv *planestest.Server) []kmsg.DescribeACLsResponseResource {
		resp, err := (&kmsg.DescribeACLsRequest{
			Version: 3, ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
			Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
		}).RequestWith(t.Context(), srv)
		require.NoError(t, err)
		return resp.Resources
	}
	var before []kmsg.DescribeACLsResponseResource
	t.Run("first", func(t *testing.T) {
		srv, _ := startOpen(t, store, policy)
		createAll(t, srv, manyACLs(20))
		deleted, err := (&kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{{
			ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
			Principal: new("User:service-2"), Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
		}}}).RequestWith(t.Context(), srv)
		require.NoError(t, err)
		require.Len(t, deleted.Results[0].MatchingACLs, 1)
		before = list(srv)
	})
	srv, _ := startOpen(t, store, policy)
	require.NotEmpty(t, before)
	assert.Equal(t, before, list(srv))
	hidden, err := metadataOf("ordinary").RequestWith(t.Context(), srv)
	require.NoError(t, err)
	assert.Equal(t, kerr.TopicAuthorizationFailed.Code, hidden.Topics[0].ErrorCode)
}

// producers returns a write to a server with no authorizer, and one to a server with so many ACLs.
func producers(t testing.TB, acls int) (writes [2]func()) {
	for i, policy := range []*acl.Policy{nil, {AllowIfNoACL: true}} {
		srv, req := startOpen(t, new(logs.Memory), policy)
		if policy != nil {
			createAll(t, srv, manyACLs(acls))
		}
		client := srv.Dial()
		writes[i] = func() {
			resp, err := req.RequestWith(t.Context(), client)
			if err != nil || resp.Topics[0].Partitions[0].ErrorCode != 0 {
				t.Fatalf("the write failed: %v, %+v", err, resp)
			}
		}
	}
	return writes
}

func TestAnAllowedProduceAllocatesNoMore(t *testing.T) {
	writes := producers(t, 100)
	assert.LessOrEqual(t, testing.AllocsPerRun(500, writes[1]), testing.AllocsPerRun(500, writes[0]))
}

// BenchmarkProduceUnder10000ACLs takes turns between the two servers, so that both meet the same noise. Its write is
// the cheapest there is, of one record to memory, and matches three patterns that have 2,000 ACLs each.
func BenchmarkProduceUnder10000ACLs(b *testing.B) {
	writes := producers(b, 10_000)
	var times [2][]time.Duration
	for b.Loop() {
		for i, write := range writes {
			began := time.Now()
			write()
			times[i] = append(times[i], time.Since(began))
		}
	}
	median := func(all []time.Duration) float64 {
		slices.Sort(all)
		return float64(all[len(all)/2])
	}
	b.ReportMetric(median(times[0]), "ns/plain-produce")
	b.ReportMetric(median(times[1])/median(times[0]), "ratio")
}
