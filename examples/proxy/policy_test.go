package main

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/proxytest"
	"github.com/sluice/sluice/planes/planestest"
)

const ours, theirs = "ours.t", "theirs.t"

var forbidden = kerr.TopicAuthorizationFailed.Code

func startGuarded(t *testing.T) (cluster *kfake.Cluster, direct, guarded string) {
	cluster = proxytest.StartCluster(t, kfake.NumBrokers(1), kfake.SeedTopics(1, ours, theirs), kfake.AllowAutoTopicCreation())
	direct = cluster.ListenAddrs()[0]
	return cluster, direct, startProxy(t, direct, "--policy", writeFile(t, "ANONYMOUS: [ours.]")).addr
}

func listed(t *testing.T, addr string, version int16) (names []string) {
	for _, topic := range proxytest.Ask(t, addr, &kmsg.MetadataRequest{Version: version}).Topics {
		names = append(names, *topic.Topic)
	}
	return names
}

// nameTopics fills in every list of topics in a request, whatever its API, with one entry for each of ids.
func nameTopics(v reflect.Value, ids map[string][16]byte) {
	if names := v.FieldByName("TopicNames"); names.IsValid() {
		names.Set(reflect.ValueOf([]string{ours, theirs}))
	}
	if groups := v.FieldByName("Groups"); groups.IsValid() {
		nameTopics(grow(groups), ids)
	}
	if resources := v.FieldByName("Resources"); resources.IsValid() {
		resources.Set(reflect.ValueOf([]kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: ours}, {ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: theirs},
		}))
		return
	}
	for name, id := range ids {
		entry := grow(v.FieldByName("Topics"))
		if field := entry.FieldByName("Topic"); field.Kind() == reflect.Pointer {
			field.Set(reflect.ValueOf(&name))
		} else {
			field.SetString(name)
		}
		if field := entry.FieldByName("TopicID"); field.IsValid() {
			field.Set(reflect.ValueOf(id))
		}
		if field := entry.FieldByName("Partitions"); field.IsValid() {
			grow(field)
		}
	}
}

func grow(slice reflect.Value) reflect.Value {
	slice.Set(reflect.Append(slice, reflect.Zero(slice.Type().Elem())))
	return slice.Index(slice.Len() - 1)
}

func countCode(v reflect.Value, code int16) (count int) {
	switch v.Kind() {
	case reflect.Struct:
		if field := v.FieldByName("ErrorCode"); field.IsValid() && field.Int() == int64(code) {
			count++
		}
		for _, field := range v.Fields() {
			count += countCode(field, code)
		}
	case reflect.Slice:
		for _, element := range v.Seq2() {
			count += countCode(element, code)
		}
	}
	return count
}

func TestForbiddenTopicNeverReachesUpstreamInAnyVersion(t *testing.T) {
	cluster, direct, guarded := startGuarded(t)
	ids := map[string][16]byte{ours: proxytest.IDOf(t, direct, ours), theirs: proxytest.IDOf(t, direct, theirs)}
	listed(t, guarded, 12) // from which the policy learns both ids
	seen := make(chan string, 1)
	cluster.Control(func(req kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		seen <- string(req.AppendTo(nil))
		resp := req.ResponseKind()
		if offsets, ok := resp.(*kmsg.OffsetFetchResponse); ok {
			offsets.Groups = make([]kmsg.OffsetFetchResponseGroup, 1)
		}
		return resp, nil, true
	})

	client, tried := planestest.NewClient(proxytest.Dial(t, guarded)), 0
	for key, versions := range proxytest.Advertised(t, guarded) {
		for version := versions[0]; version <= versions[1]; version++ {
			req := key.Request()
			fields := reflect.ValueOf(req).Elem()
			if !fields.FieldByName("Topics").IsValid() && key != kmsg.DescribeConfigs || key == kmsg.Produce && version < 3 {
				continue
			}
			req.SetVersion(version)
			nameTopics(fields, ids)
			if produce, ok := req.(*kmsg.ProduceRequest); ok {
				produce.Acks = 1
			}
			resp, err := client.Request(t.Context(), req)
			require.NoError(t, err, "%s v%d", key.Name(), version)
			assert.Equal(t, 1, countCode(reflect.ValueOf(resp).Elem(), forbidden), "%s v%d", key.Name(), version)
			if tried++; key == kmsg.AddPartitionsToTxn { // all or nothing
				require.Empty(t, seen)
				continue
			}
			require.Len(t, seen, 1, "%s v%d should pass on the allowed topic", key.Name(), version)
			passed, theirID := <-seen, ids[theirs]
			assert.NotContains(t, passed, theirs, "%s v%d", key.Name(), version)
			assert.NotContains(t, passed, string(theirID[:]), "%s v%d", key.Name(), version)
		}
	}
	assert.Greater(t, tried, 100)
}

func TestListingsShowOnlyAllowedTopics(t *testing.T) {
	_, direct, guarded := startGuarded(t)
	for version := int16(1); version <= 13; version++ {
		assert.Equal(t, []string{ours}, listed(t, guarded, version))
		named := proxytest.Ask(t, guarded, &kmsg.MetadataRequest{
			Version: version, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("theirs.new")}},
		})
		require.Len(t, named.Topics, 1)
		assert.Equal(t, forbidden, named.Topics[0].ErrorCode)
		assert.Len(t, named.Brokers, 1)
	}
	assert.ElementsMatch(t, []string{ours, theirs}, listed(t, direct, 12), "nothing was created")

	commit := &kmsg.OffsetCommitRequest{Version: 8, Group: "g", Generation: -1}
	nameTopics(reflect.ValueOf(commit).Elem(), map[string][16]byte{ours: {}, theirs: {}})
	proxytest.Ask(t, direct, commit)
	all := &kmsg.OffsetFetchRequest{Version: 7, Group: "g", Groups: []kmsg.OffsetFetchRequestGroup{{Group: "g"}}}
	require.Len(t, proxytest.Ask(t, direct, all).Topics, 2)
	single := proxytest.Ask(t, guarded, all).Topics
	require.Len(t, single, 1)
	assert.Equal(t, ours, single[0].Topic)
	all.Version = 8
	batched := proxytest.Ask(t, guarded, all).Groups[0].Topics
	require.Len(t, batched, 1)
	assert.Equal(t, ours, batched[0].Topic)
}

// Metadata v0 asks for every topic with an empty list, which is also what a refusal can leave.
func TestMetadataVersionZeroIsFiltered(t *testing.T) {
	cluster, _, guarded := startGuarded(t)
	cluster.ControlKey(kmsg.Metadata.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		everything := &kmsg.MetadataResponse{Topics: []kmsg.MetadataResponseTopic{{Topic: new(ours)}, {Topic: new(theirs)}}}
		return everything, nil, req.GetVersion() == 0 // as Kafka answers, and kfake does not
	})
	assert.Equal(t, []string{ours}, listed(t, guarded, 0))
	named := proxytest.Ask(t, guarded, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new(theirs)}}}).Topics
	require.Len(t, named, 1)
	assert.Equal(t, forbidden, named[0].ErrorCode)
}

func TestTopicIDsAreJudgedByTheirNames(t *testing.T) {
	_, direct, guarded := startGuarded(t)
	fetch := func(id [16]byte) int16 {
		req := kmsg.NewPtrFetchRequest()
		req.Version, req.Topics = 13, []kmsg.FetchRequestTopic{{TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{{CurrentLeaderEpoch: -1}}}}
		return proxytest.Ask(t, guarded, req).Topics[0].Partitions[0].ErrorCode
	}
	ourID, theirID := proxytest.IDOf(t, direct, ours), proxytest.IDOf(t, direct, theirs)
	assert.Equal(t, kerr.UnknownTopicID.Code, fetch(ourID), "not yet seen in Metadata")
	proxytest.IDOf(t, guarded, ours)
	assert.Zero(t, fetch(ourID))

	byID := proxytest.Ask(t, guarded, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{TopicID: theirID}}}).Topics
	require.Len(t, byID, 1)
	assert.Equal(t, forbidden, byID[0].ErrorCode)
	assert.Nil(t, byID[0].Topic)
	assert.Equal(t, forbidden, fetch(theirID))

	disguised := &kmsg.DeleteTopicsRequest{Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new(ours), TopicID: theirID}}}
	assert.Equal(t, forbidden, proxytest.Ask(t, guarded, disguised).Topics[0].ErrorCode)
}

func TestFetchSessionsAreDeclined(t *testing.T) {
	_, direct, guarded := startGuarded(t)
	open := func(addr, topic string) int32 {
		return proxytest.Ask(t, addr, &kmsg.FetchRequest{Version: 11, ReplicaID: -1, Topics: []kmsg.FetchRequestTopic{{
			Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{{CurrentLeaderEpoch: -1}},
		}}}).SessionID
	}
	assert.Zero(t, open(guarded, ours))
	someoneElses := open(direct, theirs)
	require.NotZero(t, someoneElses)
	resumed := proxytest.Ask(t, guarded, &kmsg.FetchRequest{Version: 11, ReplicaID: -1, SessionID: someoneElses, SessionEpoch: 1})
	assert.Equal(t, kerr.FetchSessionIDNotFound.Code, resumed.ErrorCode)
}

func TestUninspectableAPIIsNeitherAdvertisedNorServed(t *testing.T) {
	_, direct, guarded := startGuarded(t)
	assert.Contains(t, proxytest.Advertised(t, startProxy(t, direct).addr), kmsg.DescribeGroups)
	assert.NotContains(t, proxytest.Advertised(t, guarded), kmsg.DescribeGroups)
	client := proxytest.Dial(t, guarded)
	proxytest.Send(t, client, &kmsg.DescribeGroupsRequest{}, 1)
	proxytest.RequireClosed(t, client)
}

func TestForbiddenAcksZeroWriteClosesAfterTheAllowedPart(t *testing.T) {
	broker := proxytest.StartScripted(t)
	client := proxytest.Dial(t, startProxy(t, broker.Addr, "--policy", writeFile(t, "ANONYMOUS: [ours.]")).addr)
	mixed := proxytest.Write(0, theirs, 0, 10)
	mixed.Topics = append(mixed.Topics, proxytest.Write(0, ours, 7, 10).Topics...)
	proxytest.Send(t, client, mixed, 1)
	proxytest.RequireClosed(t, client)
	assert.Equal(t, mixed.Topics[1:], broker.Accept(t).Next(t).Request.(*kmsg.ProduceRequest).Topics)
}

func TestTransactionsAndGroupsWorkUnderThePolicy(t *testing.T) {
	cluster := proxytest.StartCluster(t, kfake.NumBrokers(3), kfake.SeedTopics(6, "ours.t"))
	p := startProxy(t, cluster.ListenAddrs()[0], "--policy", writeFile(t, "ANONYMOUS: [ours.]"))
	producer := proxytest.Connect(t, p.addr, kgo.TransactionalID("txn"))
	var committed []string
	for count, end := range map[int]kgo.TransactionEndTry{70: kgo.TryAbort, 50: kgo.TryCommit} {
		require.NoError(t, producer.BeginTransaction())
		if values := proxytest.ProduceValues(t, producer, "ours.t", count); end == kgo.TryCommit {
			committed = values
		}
		require.NoError(t, producer.EndTransaction(proxytest.Patience(t), end))
	}
	consumer := proxytest.Connect(t, p.addr, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("ours.t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	assert.ElementsMatch(t, committed, proxytest.ConsumeValues(t, consumer, len(committed)))
	require.NoError(t, consumer.CommitUncommittedOffsets(proxytest.Patience(t)))
	consumer.Close()

	later := proxytest.ProduceValues(t, proxytest.Connect(t, p.addr), "ours.t", 3)
	successor := proxytest.Connect(t, p.addr, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("ours.t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	assert.ElementsMatch(t, later, proxytest.ConsumeValues(t, successor, len(later)))
}
