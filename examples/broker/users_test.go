package main

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/reactor/client"
)

func storeUser(t *testing.T, addr, user string, options ...kgo.Opt) error {
	upsertion := kadm.UpsertSCRAM{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: password}
	admin := kadm.NewClient(connect(t, addr, options...))
	altered, err := admin.AlterUserSCRAMs(patience(t), nil, []kadm.UpsertSCRAM{upsertion})
	require.NoError(t, err)
	return altered[user].Err
}

func logInAs(t *testing.T, addr, user string) error {
	conn, err := client.Dialer{SASL: scram.Auth{User: user, Pass: password}.AsSha256Mechanism}.Dial(patience(t), addr)
	if err == nil {
		conn.Close()
	}
	return err
}

// awaitLevel makes a change that is refused until the new cluster has raised its feature level.
func awaitLevel(t *testing.T, change func() error) {
	ctx, err := patience(t), change()
	for errors.Is(err, kerr.UnsupportedVersion) && ctx.Err() == nil {
		err = change()
	}
	require.NoError(t, err)
}

func twoBrokers(t *testing.T, settings ...string) *clustertest.Cluster {
	return clustertest.Start(t, clustertest.Config{
		Command: nodeCommand(t), Voters: []int32{1}, Brokers: []int32{1, 2},
		Settings: append(settings, "broker.session.timeout.ms=60000"),
	})
}

func TestAStoredUserLogsInEverywhereAndWaitsForTheMetadata(t *testing.T) {
	t.Parallel()
	cluster := twoBrokers(t, "listener.security.protocol.map=PLAINTEXT:SASL_PLAINTEXT", "metadata.snapshot.entries=1",
		"sasl.enabled.mechanisms=SCRAM-SHA-256", "sasl.users.file="+writeFile(t, "node=other"),
		"node.sasl.username=node", "node.sasl.password=other", "connection.authentication.timeout.ms=120000")
	voter, broker := cluster.Node(1), cluster.Node(2)
	asNode := kgo.SASL(scram.Auth{User: "node", Pass: "other"}.AsSha256Mechanism())
	awaitLevel(t, func() error { return storeUser(t, broker.Advertised, "alice", asNode) })
	for _, n := range cluster.Nodes {
		cluster.Await(func() error { return logInAs(t, n.Addr(clustertest.Data), "alice") })
	}

	clustertest.Kill(voter, broker)
	broker.Start()
	const mayWait = 64
	logins := make(chan error)
	for range mayWait + 1 {
		go func() { logins <- logInAs(t, broker.Addr(clustertest.Data), "alice") }()
	}
	turnedAway := <-logins
	require.Error(t, turnedAway)
	require.NotErrorIs(t, turnedAway, kerr.SaslAuthenticationFailed)
	voter.Start()
	for range mayWait {
		require.NoError(t, <-logins)
	}
	require.ErrorIs(t, logInAs(t, broker.Addr(clustertest.Data), "bob"), kerr.SaslAuthenticationFailed)
	assert.NotContains(t, voter.Log()+broker.Log(), password)
}

func TestTheAPIGivesNoPasswordToANodeOrAListedUser(t *testing.T) {
	t.Parallel()
	settings := []string{
		"security.protocol=SASL_PLAINTEXT", "listener.security.protocol.map=CONTROLLER:SASL_PLAINTEXT",
		"sasl.enabled.mechanisms=SCRAM-SHA-256", "sasl.users.file=" + writeFile(t, "admin=other"),
		"node.principals=CN=node",
	}
	file := writeFile(t, settings...)
	broker := start(t, t.TempDir(), "--config", file)
	asAdmin := kgo.SASL(scram.Auth{User: "admin", Pass: "other"}.AsSha256Mechanism())
	for _, user := range []string{"alice", "promoted"} {
		awaitLevel(t, func() error { return storeUser(t, broker.control, user, asAdmin) })
		require.NoError(t, logInAs(t, broker.control, user))
	}
	for _, user := range []string{"admin", "CN=node", "ANONYMOUS"} {
		require.ErrorIs(t, storeUser(t, broker.data, user, asAdmin), kerr.UnacceptableCredential, user)
	}

	rewrite(t, file, append(settings[:4:4], "node.principals=promoted")...)
	require.Contains(t, broker.reload(t), "msg=reloaded")
	require.NoError(t, logInAs(t, broker.data, "alice"))
	require.ErrorIs(t, logInAs(t, broker.control, "promoted"), kerr.SaslAuthenticationFailed)
	broker.kill(t)
	assert.Contains(t, broker.log.String(), `msg="refused a credential" user="CN=node"`)
	assert.Contains(t, broker.log.String(), `msg="a stored credential is ignored" user=promoted`)
}

func TestUsersAndQuotasWaitForTheFeatureLevel(t *testing.T) {
	t.Parallel()
	broker := startWith(t, "feature.level.max=1")
	require.ErrorIs(t, storeUser(t, broker.data, "alice"), kerr.UnsupportedVersion)
}

func TestNodesCannotBeStoredUsers(t *testing.T) {
	t.Parallel()
	broker, started := tryStart(t, t.TempDir(), "--voters", "1@127.0.0.1:1,2@127.0.0.1:2", "--config", writeFile(t,
		"security.protocol=SASL_PLAINTEXT", "sasl.enabled.mechanisms=SCRAM-SHA-256",
		"node.sasl.username=node", "node.sasl.password="+password))
	require.False(t, started)
	assert.Contains(t, broker.log.String(), "needs sasl.users.file")
}

func TestAStoredQuotaHoldsOnEveryNodeAndSparesTheNodes(t *testing.T) {
	t.Parallel()
	cluster := twoBrokers(t)
	cluster.CreateTopic("copied", [][]int32{{1, 2}})
	limit := func(entity ...kmsg.AlterClientQuotasRequestEntryEntity) error {
		req := &kmsg.AlterClientQuotasRequest{Version: 1, Entries: []kmsg.AlterClientQuotasRequestEntry{{
			Entity: entity, Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1}},
		}}}
		resp, err := clustertest.Call[*kmsg.AlterClientQuotasResponse](cluster.Node(1), clustertest.Control, req)
		require.NoError(t, err)
		return kerr.ErrorForCode(resp.Entries[0].ErrorCode)
	}
	ask := func(n *clustertest.Node, plane clustertest.Plane, clientID string) (*kmsg.MetadataResponse, error) {
		conn, err := client.Dialer{ClientID: clientID}.Dial(patience(t), n.Addr(plane))
		require.NoError(t, err)
		defer conn.Close()
		return (&kmsg.MetadataRequest{Version: 9}).RequestWith(patience(t), conn)
	}
	throttle := func(n *clustertest.Node, plane clustertest.Plane, clientID string) int32 {
		resp, err := ask(n, plane, clientID)
		require.NoError(t, err)
		return resp.ThrottleMillis
	}
	assert.Zero(t, throttle(cluster.Node(1), clustertest.Data, "sluice-node-2"), "with no quota, the name gains nothing")
	awaitLevel(t, func() error { return limit(kmsg.AlterClientQuotasRequestEntryEntity{Type: "user"}) })
	require.NoError(t, limit(kmsg.AlterClientQuotasRequestEntryEntity{Type: "user", Name: new("ANONYMOUS")},
		kmsg.AlterClientQuotasRequestEntryEntity{Type: "client-id", Name: new("sluice-node-2")}))

	for _, n := range cluster.Nodes {
		// A description is up to date, so the node has then acted on the change.
		describe := new(kmsg.DescribeClientQuotasRequest)
		_, err := clustertest.Call[*kmsg.DescribeClientQuotasResponse](n, clustertest.Control, describe)
		require.NoError(t, err)
		n.Signal(syscall.SIGHUP)
		cluster.Await(func() error {
			if !strings.Contains(n.Log(), "msg=reloaded") {
				return errors.New("the node has not reloaded")
			}
			return nil
		})
		assert.Positive(t, throttle(n, clustertest.Data, "any"))
		assert.Zero(t, throttle(n, clustertest.Control, "any"))
		_, err = ask(n, clustertest.Data, "sluice-node-1")
		require.Error(t, err, "a node's client id with no proof")
	}

	// The follower's new connection is anonymous too, and that user is now minutes in debt.
	cluster.Node(2).Stop()
	cluster.AwaitState("copied", 1, 1)
	cluster.Node(2).Start()
	cluster.AwaitState("copied", 1, 1, 2)
}
