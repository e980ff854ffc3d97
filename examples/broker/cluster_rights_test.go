package main

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/reactor/client"
)

const anonymousUser = "ANONYMOUS"

func createACLs(n *clustertest.Node, bindings ...kmsg.CreateACLsRequestCreation) error {
	resp, err := clustertest.Call[*kmsg.CreateACLsResponse](n, clustertest.Data,
		&kmsg.CreateACLsRequest{Version: 3, Creations: bindings})
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Results[0].ErrorCode)
}

// poseAsFollower is what anyone could do on an open listener, if nodes were known by that alone.
func poseAsFollower(t *testing.T, addr, clientID, proof string) (codes string, err error) {
	conn, err := client.Dialer{ClientID: clientID}.Dial(t.Context(), addr)
	require.NoError(t, err)
	defer conn.Close()
	guess := &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "test", ClientSoftwareVersion: "1"}
	guess.UnknownTags.Set(10000, []byte(proof))
	_, err = conn.Request(t.Context(), guess)
	require.NoError(t, err)
	req := newGuarded(t, addr).sample(kmsg.Fetch, 12, "secret", "").(*kmsg.FetchRequest)
	asFollower(t, req)
	resp, err := conn.Request(t.Context(), req)
	if err != nil {
		return "", err
	}
	return codesIn(resp), nil
}

func TestNodesNeedNoRightsOnAnOpenListenerAndLendClientsNone(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t, threeNodes(t, withAuthorizer, "allow.everyone.if.no.acl.found=true",
		"metadata.snapshot.entries=4", "broker.session.timeout.ms=9000", "transaction.state.log.num.partitions=1"))
	cluster.Await(func() error { // for the feature level
		return createACLs(cluster.Node(2), allowed("unused", right{onGroup, toRead}, "unused"))
	})
	cluster.CreateTopic("shared", [][]int32{{1, 2, 3}, {2, 3, 1}}, "min.insync.replicas=3")
	cluster.CreateTopic("secret", [][]int32{{1, 2, 3}})

	// These are too many for one command, and end by closing the cluster's own resource.
	var bindings []kmsg.CreateACLsRequestCreation
	for i := range quorum.MaxEntryBytes / 1500 {
		bindings = append(bindings, allowed(fmt.Sprintf("service-%0900d", i), right{onTopic, toRead}, "secret"))
	}
	require.NoError(t, createACLs(cluster.Node(3), append(bindings,
		allowed(anonymousUser, right{onTopic, toWrite}, "shared"),
		allowed(anonymousUser, right{onTopic, toRead}, "shared"),
		allowed("admin", right{onCluster, kmsg.ACLOperationAll}, ""))...))

	restarted := cluster.Node(3)
	restarted.Stop()
	restarted.Start()
	_, err := restarted.Read("secret")
	require.ErrorIs(t, err, kerr.TopicAuthorizationFailed, "a node serves nothing before it has the ACLs")
	cluster.AwaitInSync("shared", 3)

	// Replication, verification and markers all pass between nodes, as at most one partition is with the coordinator.
	producer := connect(t, cluster.Bootstrap()[0], kgo.TransactionalID("t"),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, producer.BeginTransaction())
	require.NoError(t, producer.ProduceSync(patience(t),
		&kgo.Record{Topic: "shared", Partition: 0}, &kgo.Record{Topic: "shared", Partition: 1}).FirstErr())
	require.NoError(t, producer.EndTransaction(patience(t), kgo.TryCommit))
	consumer := connect(t, cluster.Bootstrap()[0], kgo.ConsumeTopics("shared"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for read := 0; read < 2; {
		fetches := consumer.PollFetches(patience(t))
		require.NoError(t, fetches.Err())
		read += fetches.NumRecords()
	}

	for _, n := range cluster.Nodes {
		require.ErrorIs(t, n.DeleteTopic(clustertest.Control, "secret"), kerr.TopicAuthorizationFailed)
		require.ErrorIs(t, createACLs(n, bindings[0]), kerr.ClusterAuthorizationFailed)
		codes, err := poseAsFollower(t, n.Addr(clustertest.Data), "test", "")
		require.NoError(t, err)
		assert.Equal(t, ".Topics.Partitions=29", codes)
		_, err = poseAsFollower(t, n.Addr(clustertest.Data), "sluice-node-2", "a guess")
		require.Error(t, err, "a node's client id and a wrong proof")
	}
	_, err = poseAsFollower(t, restarted.Addr(clustertest.Data), "sluice-node-2", "")
	require.Error(t, err, "no node is now too old to give a proof")
	assert.Contains(t, cluster.Node(1).Log(), "msg=denied principal=User:ANONYMOUS host=127.0.0.1 operation=DELETE")
}

func TestACLsFailClosedBeforeTheFeatureLevel(t *testing.T) {
	t.Parallel()
	held := []string{withAuthorizer, "feature.level.max=1", "allow.everyone.if.no.acl.found=true"}
	anyone := newGuarded(t, "")
	create := &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{
		allowed("alice", right{onTopic, toRead}, knownTopic),
	}}
	ask := func(broker *process, req kmsg.Request) string {
		resp, err := planestest.NewClient(dial(t, broker.data)).Request(t.Context(), req)
		require.NoError(t, err)
		return codesIn(resp)
	}
	closed := startWith(t, held...)
	assert.Equal(t, ".Topics=29", ask(closed, anyone.sample(kmsg.Metadata, 9, knownTopic, "")))
	codes, err := poseAsFollower(t, closed.data, "sluice-node-2", "")
	require.NoError(t, err)
	assert.NotContains(t, codes, "=29", "a follower of the first release goes on replicating")
	assert.Equal(t, fmt.Sprint(".Results=", kerr.UnsupportedVersion.Code),
		ask(startWith(t, append(slices.Clip(held), "super.users=User:ANONYMOUS")...), create))
}

func TestANodeWithoutTheAuthorizerWarnsThatItIgnoresTheACLs(t *testing.T) {
	t.Parallel()
	const warning = "this node has no authorizer"
	dataDir := t.TempDir()
	broker := start(t, dataDir, "--config", writeFile(t, withAuthorizer, "super.users=User:ANONYMOUS"))
	create := &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{
		allowed("alice", right{onTopic, toRead}, knownTopic),
	}}
	admin := planestest.NewClient(dial(t, broker.data))
	newGuarded(t, "").until("the feature level allows ACLs", func() bool {
		resp, err := create.RequestWith(t.Context(), admin)
		require.NoError(t, err)
		return resp.Results[0].ErrorCode == 0
	})
	require.NoError(t, broker.stop(t, syscall.SIGTERM))
	assert.NotContains(t, broker.log.String(), warning)

	broker = start(t, dataDir)
	_, err := planestest.NewClient(dial(t, broker.data)).Request(t.Context(), new(kmsg.MetadataRequest))
	require.NoError(t, err) // which was held until the node had its metadata
	require.NoError(t, broker.stop(t, syscall.SIGTERM))
	assert.Equal(t, 1, strings.Count(broker.log.String(), warning))
}

func TestAuthorizerSettingsAreChecked(t *testing.T) {
	t.Parallel()
	for cause, settings := range map[string][]string{
		"StandardAuthorizer, or empty":            {"authorizer.class.name=com.example.Authorizer"},
		"User:name":                               {withAuthorizer, "super.users=User:admin;alice"},
		"super.users cannot be honoured":          {"super.users=User:admin"},
		"no.acl.found cannot be honoured without": {"allow.everyone.if.no.acl.found=false"},
	} {
		output, err := brokerCommand(t, t.TempDir(), "--config", writeFile(t, settings...)).CombinedOutput()
		require.Error(t, err, cause)
		assert.Contains(t, string(output), cause)
	}
}
