package main

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
)

// A stratum is one of each thing that format 2 added to the metadata. A fixture has two, since a snapshot and a
// log entry are different forms of them.
type stratum struct {
	name    string // of its user, its group and its topic
	visitor int32  // a node that became a voter, and left
	setting string // of the whole cluster
}

var (
	inSnapshot = stratum{"early", 2, "log.retention.bytes"}
	inLog      = stratum{"late", 3, "message.max.bytes"}
)

const (
	storedNumber = 7654321
	// A listener's settings are kept in the metadata, and in a file of their own.
	protocolMapName = "listener.security.protocol.map"
	storedMap       = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT"
)

func (s stratum) store(t *testing.T, c *clustertest.Cluster) {
	kept, visitor := c.Node(1), c.Node(s.visitor)
	client := connect(t, kept.Advertised)
	s.storeAndRemove(t, kept, client)
	require.NoError(t, storeUser(t, kept.Advertised, s.name))
	require.NoError(t, createACLs(kept, allowed(s.name, right{onTopic, toRead}, s.name)))
	require.NoError(t, alterBroker(t, kept.Advertised, "", fmt.Sprint(s.setting, "=", storedNumber)))
	require.NoError(t, alterBroker(t, kept.Advertised, "1", protocolMapName+"="+storedMap))
	s.alterQuota(t, client, kmsg.AlterClientQuotasRequestEntryOp{Key: "producer_byte_rate", Value: storedNumber})
	succeed(t, client, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: s.name,
		Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "consumer.heartbeat.interval.ms", Value: new("6000")}},
	}}})
	c.Await(func() error { return kerr.ErrorForCode(s.heartbeat(t, client, 0).ErrorCode) })

	visitor.Start()
	visitor.AwaitReady()
	c.Await(func() error { return kept.AddVoter(visitor) })
	c.AwaitVoters(kept, kept, visitor)
	c.Await(func() error { return kept.RemoveVoter(visitor) })
	c.AwaitVoters(kept, kept)

	// The visitor stays eligible to lead the first partition, and is awaited by the second.
	c.CreateTopic(s.name, [][]int32{{1, s.visitor}}, "min.insync.replicas=2")
	c.CreateTopic(s.name+"-moving", [][]int32{{1}})
	visitor.Stop()
	require.NoError(t, kept.Reassign(s.name+"-moving", [][]int32{{s.visitor}}))
	c.Await(func() error { return kept.Unregister(s.visitor) })
}

// storeAndRemove leaves removals, which have stored forms of their own.
func (s stratum) storeAndRemove(t *testing.T, kept *clustertest.Node, client *kgo.Client) {
	require.NoError(t, storeUser(t, kept.Advertised, "removed"))
	succeed(t, client, &kmsg.AlterUserSCRAMCredentialsRequest{
		Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "removed", Mechanism: int8(kadm.ScramSha256)}},
	})
	require.NoError(t, createACLs(kept, allowed(s.name, right{onTopic, toRead}, "events")))
	succeed(t, client, &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{aclsOf(s.name)}})
	s.alterQuota(t, client, kmsg.AlterClientQuotasRequestEntryOp{Key: "consumer_byte_rate", Value: storedNumber})
	s.alterQuota(t, client, kmsg.AlterClientQuotasRequestEntryOp{Key: "consumer_byte_rate", Remove: true})
}

func (s stratum) alterQuota(t *testing.T, client *kgo.Client, op kmsg.AlterClientQuotasRequestEntryOp) {
	succeed(t, client, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: &s.name}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{op},
	}}})
}

func (s stratum) check(t *testing.T, addr string, client *kgo.Client) {
	admin, ctx := kadm.NewClient(client), patience(t)
	visible, err := kadm.NewClient(connect(t, addr, storedLogin(s.name))).ListTopics(ctx)
	require.NoError(t, err)
	assert.Equal(t, []string{s.name, s.name + "-moving"}, visible.Names(), "the user has its password and its ACL")
	assert.Equal(t, []int32{1, s.visitor}, visible[s.name].Partitions[0].Replicas)
	assert.Equal(t, []int32{1}, visible[s.name].Partitions[0].ISR)
	moves, err := admin.ListPartitionReassignments(ctx, visible.TopicsSet())
	require.NoError(t, err)
	assert.Equal(t, []int32{s.visitor}, moves[s.name+"-moving"][0].AddingReplicas)
	again, err := (&kmsg.UnregisterBrokerRequest{BrokerID: s.visitor}).RequestWith(ctx, client)
	require.NoError(t, err)
	assert.Equal(t, kerr.BrokerIDNotRegistered.Code, again.ErrorCode)

	quotas, err := admin.DescribeClientQuotas(ctx, true, []kadm.DescribeClientQuotaComponent{
		{Type: "user", MatchName: &s.name},
	})
	require.NoError(t, err)
	require.Len(t, quotas, 1)
	assert.Equal(t, kadm.ClientQuotaValues{{Key: "producer_byte_rate", Value: storedNumber}}, quotas[0].Values)
	configs, err := admin.DescribeBrokerConfigs(ctx, 1)
	require.NoError(t, err)
	assert.Subset(t, valuesOf(configs[0].Configs),
		map[string]string{s.setting: fmt.Sprint(storedNumber), protocolMapName: storedMap})

	groups, err := admin.DescribeConsumerGroups(ctx, s.name)
	require.NoError(t, err)
	require.Len(t, groups[s.name].Members, 1)
	member := groups[s.name].Members[0]
	assert.Equal(t, kadm.TopicsSet{"events": {0: {}, 1: {}}}, member.Assignment)
	beat := s.heartbeat(t, client, member.MemberEpoch)
	assert.Zero(t, beat.ErrorCode)
	assert.EqualValues(t, 6000, beat.HeartbeatIntervalMillis)
}

func (s stratum) heartbeat(t *testing.T, client *kgo.Client, epoch int32) *kmsg.ConsumerGroupHeartbeatResponse {
	resp, err := (&kmsg.ConsumerGroupHeartbeatRequest{
		Group: s.name, MemberID: "m", MemberEpoch: epoch, RebalanceTimeoutMillis: 60_000,
		SubscribedTopicNames: []string{"events"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}).RequestWith(patience(t), client)
	require.NoError(t, err)
	return resp
}

func succeed(t *testing.T, client *kgo.Client, req kmsg.Request) {
	resp, err := client.Request(patience(t), req)
	require.NoError(t, err)
	require.Empty(t, codesIn(resp), kmsg.NameForKey(req.Key()))
}

func storedLogin(user string) kgo.Opt { return kgo.SASL(mechanisms["SCRAM-SHA-256"](user, password)) }

func TestStoredFormatTwoKeepsAllThatItAdded(t *testing.T) {
	t.Parallel()
	p := openStored(t, "2", "--config", writeFile(t,
		"security.protocol=SASL_PLAINTEXT", "sasl.enabled.mechanisms=SCRAM-SHA-256",
		"sasl.users.file="+writeFile(t, "admin="+password), withAuthorizer, "super.users=User:admin"))
	admin := connect(t, p.data, storedLogin("admin"))
	inSnapshot.check(t, p.data, admin)
	inLog.check(t, p.data, admin)
	require.ErrorIs(t, logInAs(t, p.data, "removed"), kerr.SaslAuthenticationFailed)
	quorum, err := (&kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}}).RequestWith(patience(t), admin)
	require.NoError(t, err)
	assert.Len(t, quorum.Topics[0].Partitions[0].CurrentVoters, 1)
	checkTransactions(t, p.data, storedLogin("admin"))
	require.NoError(t, p.stop(t, syscall.SIGTERM))
	assert.NotContains(t, p.log.String(), "level=ERROR")
}
