package main

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice/examples/broker/internal/cluster/controller"
	"github.com/sluice/sluice/examples/broker/internal/cluster/rpc"
	"github.com/sluice/sluice/examples/broker/internal/testkit/clustertest"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/reactor/client"
)

func requireRefusal(t *testing.T, cause, dataDir string, flags ...string) {
	t.Helper()
	output, err := brokerCommand(t, dataDir, flags...).CombinedOutput()
	require.Error(t, err, cause)
	require.Contains(t, string(output), cause)
}

// asSecondBroker waits for node 1 to be ready, and returns the flags for node 2 to join it.
func asSecondBroker(t *testing.T, voter *process, more ...string) []string {
	require.Eventually(t, func() bool {
		status, _ := voter.get(t, "/readyz")
		return status == http.StatusOK
	}, time.Minute, 10*time.Millisecond)
	return append(more, "--node-id", "2", "--voters", "1@"+voter.control)
}

func TestBadClusterSettingsNameTheirCause(t *testing.T) {
	t.Parallel()
	const two = "1@127.0.0.1:1,2@127.0.0.1:2" // never dialled: each case fails before that
	for cause, flags := range map[string][]string{
		"must be ID@HOST:PORT":       {"--voters", "127.0.0.1:1"},
		"repeats the id":             {"--voters", "1@127.0.0.1:1,1@127.0.0.1:2"},
		"--voters must not be empty": {"--voters", ""},
		"must be HOST:PORT":          {"--override", bootstrapName + "=nowhere"},
		"only a broker":              {"--override", "process.roles=broker"},
		"broker,controller":          {"--override", "process.roles=voter"},
		"three times":                {"--override", "broker.session.timeout.ms=500"},
		"node.sasl.password must be set": {"--voters", two, "--config", writeFile(t,
			"security.protocol=SASL_PLAINTEXT", "sasl.enabled.mechanisms=PLAIN", "sasl.users.file="+writeFile(t, "a=b"))},
	} {
		requireRefusal(t, cause, t.TempDir(), flags...)
	}
}

func TestNodesOfDifferentClustersRefuseEachOther(t *testing.T) {
	t.Parallel()
	home, other, dir := start(t, t.TempDir()), start(t, t.TempDir()), t.TempDir()
	broker := start(t, dir, asSecondBroker(t, home)...)
	assert.Len(t, metadataFor(t, broker.data).Brokers, 2)
	broker.kill(t)

	requireRefusal(t, "from another cluster", dir, asSecondBroker(t, other)...)
	assert.Len(t, metadataFor(t, other.data).Brokers, 1)
	requireRefusal(t, "cluster", dir, "--node-id", "2") // nor does it become a cluster of one
	assert.Equal(t, metadataFor(t, home.data).ClusterID, metadataFor(t, start(t, dir, asSecondBroker(t, home)...).data).ClusterID)
}

func TestSettingsCannotChangeTheVoters(t *testing.T) {
	t.Parallel()
	dir, other := t.TempDir(), start(t, t.TempDir(), "--node-id", "2")
	start(t, dir).kill(t)
	requireRefusal(t, "voters [1], not [1,2]", dir, "--voters", "1@"+other.data+",2@"+other.control)
}

func TestASecondProcessCannotTakeALiveBrokersID(t *testing.T) {
	t.Parallel()
	voter := start(t, t.TempDir(), "--override", "broker.session.timeout.ms=600000")
	first := start(t, t.TempDir(), asSecondBroker(t, voter)...)
	metadataFor(t, first.data)
	requireRefusal(t, "another process is still registered as broker 2", t.TempDir(),
		asSecondBroker(t, voter, "--override", "broker.session.timeout.ms=200", "--override", "broker.heartbeat.interval.ms=50")...)
	require.NoError(t, first.stop(t, syscall.SIGTERM))
}

func TestTheDataListenerRefusesTheAPIsBetweenNodes(t *testing.T) {
	t.Parallel()
	broker, served := start(t, t.TempDir()), 0
	versions, err := new(kmsg.ApiVersionsRequest).RequestWith(t.Context(), planestest.NewClient(dial(t, broker.control)))
	require.NoError(t, err)
	for _, api := range versions.ApiKeys {
		if api.ApiKey > kmsg.MaxKey {
			served++
			_, err := planestest.NewClient(dial(t, broker.data)).Raw(t.Context(), api.ApiKey, 0, []byte("{}"))
			require.ErrorIs(t, err, io.EOF, "key %d", api.ApiKey)
		}
	}
	assert.GreaterOrEqual(t, served, 15)
}

func TestOnlyANodesPrincipalMayActAsOne(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t)
	overTLS := []string{"ssl.keystore.location=" + ca.Node(t, "node").Keystore, "ssl.truststore.location=" + ca.CertFile}
	withPassword := func(user string) client.Dialer {
		return client.Dialer{TLS: ca.ClientConfig(), SASL: scram.Auth{User: user, Pass: password}.AsSha256Mechanism}
	}
	for name, tc := range map[string]struct {
		settings     []string
		node, client client.Dialer
	}{
		"SASL": {[]string{
			"security.protocol=SASL_SSL", "listener.security.protocol.map=CONTROLLER:SASL_SSL", "sasl.enabled.mechanisms=SCRAM-SHA-256",
			"sasl.users.file=" + writeFile(t, "node="+password, "alice="+password), "node.sasl.username=node", "node.sasl.password=" + password,
		}, withPassword("node"), withPassword("alice")},
		"certificates": {
			[]string{"security.protocol=SSL", "listener.security.protocol.map=CONTROLLER:SSL", "ssl.client.auth=required"},
			client.Dialer{TLS: ca.ClientConfig(ca.Client(t, "node"))}, client.Dialer{TLS: ca.ClientConfig(ca.Client(t, "alice"))},
		},
		"subjects in Go's spelling": {
			[]string{
				"security.protocol=SSL", "listener.security.protocol.map=CONTROLLER:SSL", "ssl.client.auth=required",
				"node.principals=CN=node;CN=node,O=Example",
			},
			client.Dialer{TLS: ca.ClientConfig(ca.NodeWithSubject(t, "O=Example,CN=node"))},
			client.Dialer{TLS: ca.ClientConfig(ca.NodeWithSubject(t, "CN=node,CN=Users,O=Example"))},
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, file := patience(t), writeFile(t, append(tc.settings, overTLS...)...)
			voter := start(t, t.TempDir(), "--config", file)
			broker := start(t, t.TempDir(), asSecondBroker(t, voter, "--config", file)...)

			admin := kadm.NewClient(connect(t, broker.data, clientOptions(tc.client.TLS, tc.client.SASL)...))
			_, err := admin.CreateTopic(ctx, 1, 2, map[string]*string{"min.insync.replicas": new("2")}, "t")
			require.NoError(t, err)
			roundTrip(t, broker.data, "t", clientOptions(tc.client.TLS, tc.client.SASL)...) // so followers can log in
			described, err := admin.DescribeBrokerConfigs(ctx, 2)
			require.NoError(t, err)
			for _, config := range described[0].Configs {
				assert.NotContains(t, config.MaybeValue(), password)
			}

			askController := func(as client.Dialer) error {
				client := (&rpc.Network{ClusterID: func() string { return "" }, Dial: as.Dial}).Client(voter.control)
				defer client.Close()
				_, err := controller.Latest.Call(ctx, client, &struct{}{})
				return err
			}
			require.NoError(t, askController(tc.node))
			require.ErrorIs(t, askController(tc.client), kerr.ClusterAuthorizationFailed)

			conn, err := tc.client.Dial(ctx, voter.data)
			require.NoError(t, err)
			defer conn.Close()
			fetched, err := (&kmsg.FetchRequest{Version: 15, ReplicaState: kmsg.FetchRequestReplicaState{ID: 2}}).RequestWith(ctx, conn)
			require.NoError(t, err)
			assert.Equal(t, kerr.ClusterAuthorizationFailed.Code, fetched.ErrorCode)
			broker.kill(t)
			assert.NotContains(t, broker.log.String(), password)
		})
	}
}

func clientOptions(config *tls.Config, login func() sasl.Mechanism) []kgo.Opt {
	if login == nil {
		return []kgo.Opt{kgo.DialTLSConfig(config)}
	}
	return []kgo.Opt{kgo.DialTLSConfig(config), kgo.SASL(login())}
}

func TestAVoterCatchesUpFromASnapshot(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, threeNodes(t, "metadata.snapshot.entries=1"))
	leader := c.Controller()
	behind, third := c.Node(leader.ID%3+1), c.Node((leader.ID+1)%3+1)
	clustertest.Kill(behind)
	// Long names make a snapshot of several chunks without many partitions.
	create := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 60_000}
	for i := range 1000 {
		create.Topics = append(create.Topics, kmsg.CreateTopicsRequestTopic{
			Topic: fmt.Sprintf("%0*d", 249, i), NumPartitions: 1, ReplicationFactor: 1,
		})
	}
	created, err := clustertest.Call[*kmsg.CreateTopicsResponse](leader, clustertest.Control, create)
	require.NoError(t, err)
	require.Zero(t, created.Topics[0].ErrorCode)
	hasSnapshot := func(n *clustertest.Node, with string) error {
		paths, _ := filepath.Glob(filepath.Join(n.Dir, "metadata", "snapshots", "*[0-9]", "state.bin"))
		for _, path := range paths {
			if state, _ := os.ReadFile(path); strings.Contains(string(state), with) {
				return nil
			}
		}
		return fmt.Errorf("node %d has no snapshot with %s among %v", n.ID, with, paths)
	}
	for _, marker := range []string{"1111111", "2222222"} { // the second snapshot shows that the log was cut after the first
		for range 3 {
			require.NoError(t, leader.SetConfig(create.Topics[0].Topic, "segment.ms", marker))
		}
		c.Await(func() error { return hasSnapshot(leader, marker) })
	}

	// From now on it takes no snapshot of its own, and nothing can be committed without it.
	behind.Flags = append(behind.Flags, "--override", "metadata.snapshot.entries=1000000")
	behind.Start()
	clustertest.Kill(third)
	behind.AwaitReady()
	require.NoError(t, hasSnapshot(behind, create.Topics[0].Topic))

	clustertest.Kill(leader, behind)
	leader.Start()
	behind.Start()
	behind.AwaitReady()
	all, err := clustertest.Call[*kmsg.MetadataResponse](behind, clustertest.Control, &kmsg.MetadataRequest{Version: 12})
	require.NoError(t, err)
	assert.Len(t, all.Topics, len(create.Topics))
}

func TestLeadershipReturnsByItself(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, oneController(t, "auto.leader.rebalance.enable=true", "leader.imbalance.check.interval.seconds=1"))
	c.CreateTopic("t", [][]int32{{0, 1}})
	c.Node(0).Stop()
	c.AwaitState("t", 1, 1)
	c.Node(0).Start()
	c.AwaitState("t", 0, 0, 1)
}

// BenchmarkStartAlone is the time from starting a cluster of one to its first answer, with an empty
// directory and then after kill -9.
func BenchmarkStartAlone(b *testing.B) {
	var fresh, again time.Duration
	for b.Loop() {
		n := clustertest.New(b, clustertest.Config{Command: nodeCommand(b), Voters: []int32{1}, Brokers: []int32{1}}).Node(1)
		for _, total := range []*time.Duration{&fresh, &again} {
			began := time.Now()
			n.Start()
			_, err := clustertest.Call[*kmsg.MetadataResponse](n, clustertest.Data, &kmsg.MetadataRequest{Version: 12})
			require.NoError(b, err)
			*total += time.Since(began)
			clustertest.Kill(n)
		}
	}
	b.ReportMetric(float64(fresh.Milliseconds())/float64(b.N), "ms/first-start")
	b.ReportMetric(float64(again.Milliseconds())/float64(b.N), "ms/restart")
}
