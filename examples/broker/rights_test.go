package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func startGuarded(t *testing.T) *process {
	var users []string
	for _, user := range append(rightsUsers(), "node") {
		users = append(users, user+"=secret")
	}
	return startWith(t, withAuthorizer, "super.users=User:admin",
		"security.protocol=SASL_PLAINTEXT", "listener.security.protocol.map=CONTROLLER:SASL_PLAINTEXT",
		"sasl.enabled.mechanisms=PLAIN", "sasl.users.file="+writeFile(t, users...),
		"node.sasl.username=node", "node.sasl.password=secret",
		"offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1")
}

func TestEveryAPIAndVersionNeedsItsRightsOnBothPlanes(t *testing.T) {
	t.Parallel()
	broker := startGuarded(t)
	data, control := newGuarded(t, broker.data), newGuarded(t, broker.control)
	data.furnish()
	control.topicID = data.topicID
	assert.Empty(t, data.checkTable(), "these need a row in the table of rights")
	assert.Empty(t, control.checkTable(), "these need a row in the table of rights")
	data.checkScenarios()
}

// checkScenarios has what one request with one resource cannot show. It changes alice's rights.
func (g *guarded) checkScenarios() {
	for _, scenario := range []func(){
		g.servesTheAllowedPart, g.createsOnlyWithTheRight, g.deletesByID, g.reportsOperations,
		g.goesByHostAndDenial, g.closesOnASilentWrite, g.revokesWithinASession, g.hidesAGroupsTopics,
		g.matchesOnlyVisibleTopics,
	} {
		scenario()
		g.revoke("alice")
	}
}

func (g *guarded) servesTheAllowedPart() {
	g.grant(allowed("alice", right{onTopic, toWrite}, knownTopic),
		allowed("alice", right{onTransaction, toWrite}, knownTransaction),
		allowed("alice", right{onGroup, toDescribe}, knownGroup))
	write := g.sample(kmsg.Produce, 9, knownTopic, "").(*kmsg.ProduceRequest)
	plainWrite(g.t, write)
	write.Topics = append(write.Topics, kmsg.ProduceRequestTopic{Topic: "other", Partitions: write.Topics[0].Partitions})
	written := g.ask("alice", write).(*kmsg.ProduceResponse)
	assert.Len(g.t, written.Topics, 2)
	assert.Equal(g.t, ".Topics.Partitions=29", codesIn(written))

	add := g.sample(kmsg.AddPartitionsToTxn, 3, knownTopic, "").(*kmsg.AddPartitionsToTxnRequest)
	add.Topics = append(add.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: "other", Partitions: []int32{0}})
	assert.Equal(g.t, ".Topics.Partitions=29 .Topics.Partitions=55", codesIn(g.ask("alice", add)), "all or nothing")

	offsets := &kmsg.OffsetFetchRequest{Version: 8,
		Groups: []kmsg.OffsetFetchRequestGroup{{Group: "other"}, {Group: knownGroup}}}
	fetched := g.ask("alice", offsets)
	assert.Equal(g.t, ".Groups=30", codesIn(fetched))
	assert.True(g.t, g.mentions(fetched, onTopic))
}

func (g *guarded) createsOnlyWithTheRight() {
	g.grant(allowed("alice", right{onTopic, toDescribe}, "new."), allowed("alice", right{onTopic, toCreate}, "new.mine"),
		allowed("alice", right{onTopic, toDescribe}, knownTopic))
	exists := func(topic string) bool { return codesIn(g.ask("admin", g.sample(kmsg.Metadata, 9, topic, ""))) == "" }
	asked := &kmsg.MetadataRequest{Version: 9, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{
		{Topic: new("new.theirs")}, {Topic: new("new.mine")}, {Topic: new(knownTopic)},
	}}
	g.until("the one topic", func() bool { return codesIn(g.ask("alice", asked)) == ".Topics=29" })
	assert.True(g.t, exists("new.mine"))
	assert.False(g.t, exists("new.theirs"))

	created := g.ask("alice", &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: "new.mine2", NumPartitions: 1, ReplicationFactor: 1},
	}}).(*kmsg.CreateTopicsResponse).Topics[0]
	assert.Equal(g.t, "0 29 -1 0", fmt.Sprint(created.ErrorCode, created.ConfigErrorCode, created.NumPartitions,
		len(created.Configs)),
		"a topic's settings need a right of their own")
}

func (g *guarded) deletesByID() {
	doomed := &kmsg.DeleteTopicsRequest{Version: 6, TimeoutMillis: 30_000}
	doomed.Topics = []kmsg.DeleteTopicsRequestTopic{{TopicID: g.createTopic("doomed")}}
	refused := g.ask("alice", doomed).(*kmsg.DeleteTopicsResponse)
	assert.Equal(g.t, ".Topics=29", codesIn(refused))
	assert.Nil(g.t, refused.Topics[0].Topic)
	g.grant(allowed("alice", right{onTopic, toDelete}, "doomed"))
	assert.Empty(g.t, codesIn(g.ask("alice", doomed)))
}

func (g *guarded) reportsOperations() {
	g.grant(allowed("alice", right{onTopic, toRead}, knownTopic), allowed("alice", right{onGroup, toDelete}, knownGroup),
		allowed("alice", right{onCluster, toAlterConfigs}, ""))
	metadata := g.sample(kmsg.Metadata, 9, knownTopic, "").(*kmsg.MetadataRequest)
	metadata.IncludeTopicAuthorizedOperations = true
	topics := g.ask("alice", metadata).(*kmsg.MetadataResponse).Topics
	assert.EqualValues(g.t, 1<<toRead|1<<toDescribe, topics[0].AuthorizedOperations)

	describe := &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{knownGroup}, IncludeAuthorizedOperations: true}
	groups := g.ask("alice", describe).(*kmsg.DescribeGroupsResponse).Groups
	assert.EqualValues(g.t, 1<<toDelete|1<<toDescribe, groups[0].AuthorizedOperations)

	onTheCluster := func() int32 {
		resp := g.ask("alice", &kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: true})
		return resp.(*kmsg.DescribeClusterResponse).ClusterAuthorizedOperations
	}
	assert.Zero(g.t, onTheCluster(), "without the right to describe it")
	g.grant(allowed("alice", right{onCluster, toDescribe}, ""))
	assert.EqualValues(g.t, 1<<toDescribe|1<<toAlterConfigs|1<<toDescribeConfigs, onTheCluster())
}

func (g *guarded) goesByHostAndDenial() {
	mayRead := func(operation kmsg.ACLOperation, host string, permission kmsg.ACLPermissionType) bool {
		b := allowed("alice", right{onTopic, operation}, knownTopic)
		b.Host, b.PermissionType = host, permission
		g.grant(b)
		return codesIn(g.ask("alice", g.sample(kmsg.Fetch, 12, knownTopic, ""))) == ""
	}
	assert.False(g.t, mayRead(toRead, "192.0.2.1", kmsg.ACLPermissionTypeAllow))
	assert.True(g.t, mayRead(kmsg.ACLOperationAll, "127.0.0.0/8", kmsg.ACLPermissionTypeAllow))
	assert.True(g.t, mayRead(toDescribe, "*", kmsg.ACLPermissionTypeDeny), "a denial implies no other")
	g.revoke("alice")
	assert.True(g.t, mayRead(toRead, "*", kmsg.ACLPermissionTypeAllow))
	assert.False(g.t, mayRead(kmsg.ACLOperationAll, "127.0.0.1", kmsg.ACLPermissionTypeDeny))
}

func (g *guarded) closesOnASilentWrite() {
	conn, err := g.dial("alice")
	require.NoError(g.t, err)
	defer conn.Close()
	write := g.sample(kmsg.Produce, 9, knownTopic, "").(*kmsg.ProduceRequest)
	plainWrite(g.t, write)
	write.Acks = 0
	_, err = conn.Request(g.t.Context(), write)
	require.NoError(g.t, err)
	_, err = conn.Request(g.t.Context(), &kmsg.ApiVersionsRequest{})
	assert.Error(g.t, err, "closing is the only way to refuse acks=0")
}

func (g *guarded) revokesWithinASession() {
	g.createTopic("stream")
	g.grant(allowed("alice", right{onTopic, toRead}, "stream"))
	open := g.sample(kmsg.Fetch, 12, "stream", "").(*kmsg.FetchRequest)
	open.SessionEpoch = 0
	next := kmsg.NewPtrFetchRequest()
	next.Version, next.SessionEpoch, next.SessionID = 12, 0, g.ask("alice", open).(*kmsg.FetchResponse).SessionID
	require.NotZero(g.t, next.SessionID, "an authorized consumer has its session")
	write := g.sample(kmsg.Produce, 9, "stream", "").(*kmsg.ProduceRequest)
	plainWrite(g.t, write)
	g.succeed(write)
	poll := func() (string, int) {
		next.SessionEpoch++
		resp := g.ask("alice", next).(*kmsg.FetchResponse)
		require.Len(g.t, resp.Topics, 1)
		return codesIn(resp), len(resp.Topics[0].Partitions[0].RecordBatches)
	}

	g.revoke("alice")
	codes, size := poll()
	assert.Equal(g.t, ".Topics.Partitions=29", codes)
	assert.Zero(g.t, size)

	g.grant(allowed("alice", right{onTopic, toRead}, "stream"))
	codes, size = poll()
	assert.Empty(g.t, codes)
	assert.NotZero(g.t, size, "the same session goes on")
}

func (g *guarded) hidesAGroupsTopics() {
	join := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "modern", MemberID: "member", RebalanceTimeoutMillis: 60_000,
		SubscribedTopicNames: []string{knownTopic}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	describe := &kmsg.ConsumerGroupDescribeRequest{Groups: []string{"modern"}}
	g.until("an assignment", func() bool {
		join.MemberEpoch = g.succeed(join).(*kmsg.ConsumerGroupHeartbeatResponse).MemberEpoch
		resp := g.succeed(describe).(*kmsg.ConsumerGroupDescribeResponse)
		return len(resp.Groups[0].Members[0].TargetAssignment.TopicPartitions) > 0
	})
	g.grant(allowed("alice", right{onGroup, toDescribe}, "modern"))
	hidden := g.ask("alice", describe)
	assert.Equal(g.t, ".Groups=29", codesIn(hidden))
	assert.False(g.t, g.mentions(hidden, onTopic))
	g.grant(allowed("alice", right{onTopic, toDescribe}, knownTopic))
	assert.True(g.t, g.mentions(g.ask("alice", describe), onTopic))
}

func (g *guarded) matchesOnlyVisibleTopics() {
	g.createTopic("hidden")
	g.grant(allowed("alice", right{onGroup, toRead}, "patterned"),
		allowed("alice", right{onTopic, toDescribe}, knownTopic))
	join := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "patterned", MemberID: "member", RebalanceTimeoutMillis: 60_000,
		SubscribedTopicRegex: new("hidden|" + knownTopic), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	var resp *kmsg.ConsumerGroupHeartbeatResponse
	g.until("an assignment", func() bool {
		resp = g.ask("alice", join).(*kmsg.ConsumerGroupHeartbeatResponse)
		require.Zero(g.t, resp.ErrorCode)
		join.MemberEpoch = resp.MemberEpoch
		return resp.Assignment != nil && len(resp.Assignment.Topics) > 0
	})
	require.Len(g.t, resp.Assignment.Topics, 1)
	assert.Equal(g.t, g.topicID, resp.Assignment.Topics[0].TopicID)
}
