package main

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice/internal/proxytest"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/planes/planestest"
)

// A security is one way to reach the proxy, as the proxy and each client spell it.
type security struct {
	name, principal string
	settings        []string
	franz           []kgo.Opt
	librdkafka      []string
}

func securities(t *testing.T) []security {
	ca := testcert.NewCA(t)
	keystore, alice := "ssl.keystore.location="+ca.Server(t).Keystore, ca.Client(t, "alice")
	trust := "ssl.ca.location=" + ca.CertFile
	all := []security{
		{name: "plaintext", principal: "ANONYMOUS"},
		{
			name: "ssl", principal: "ANONYMOUS",
			settings:   []string{"security.protocol=SSL", keystore},
			franz:      []kgo.Opt{kgo.DialTLSConfig(ca.ClientConfig())},
			librdkafka: []string{"security.protocol=SSL", trust},
		},
		{
			name: "mutual", principal: "CN=alice",
			settings:   []string{"security.protocol=SSL", keystore, "ssl.client.auth=required", "ssl.truststore.location=" + ca.CertFile},
			franz:      []kgo.Opt{kgo.DialTLSConfig(ca.ClientConfig(alice))},
			librdkafka: []string{"security.protocol=SSL", trust, "ssl.certificate.location=" + alice.CertFile, "ssl.key.location=" + alice.KeyFile},
		},
	}
	users, salted := writeFile(t, "alice=secret\n"), scram.Auth{User: "alice", Pass: "secret"}
	for _, m := range []sasl.Mechanism{plain.Auth{User: "alice", Pass: "secret"}.AsMechanism(), salted.AsSha256Mechanism(), salted.AsSha512Mechanism()} {
		all = append(all, security{
			name: m.Name(), principal: "alice",
			settings:   []string{"security.protocol=SASL_SSL", keystore, "sasl.enabled.mechanisms=" + m.Name(), "sasl.users.file=" + users},
			franz:      []kgo.Opt{kgo.DialTLSConfig(ca.ClientConfig()), kgo.SASL(m)},
			librdkafka: []string{"security.protocol=SASL_SSL", trust, "sasl.mechanism=" + m.Name(), "sasl.username=alice", "sasl.password=secret"},
		})
	}
	return all
}

// A route is a proxy with a policy, in front of an upstream with a fresh topic that the policy allows.
type route struct {
	security
	addr, topic string
	hasGroups   bool
}

// eachRoute runs test for every security, in front of a three-broker kfake and of examples/broker.
func eachRoute(t *testing.T, test func(*testing.T, route)) {
	upstreams := map[string]string{"kfake": proxytest.StartCluster(t, kfake.NumBrokers(3)).ListenAddrs()[0], "broker": spawnBroker(t)}
	for _, s := range securities(t) {
		for kind, direct := range upstreams {
			t.Run(s.name+" to "+kind, func(t *testing.T) {
				t.Parallel()
				r := route{security: s, topic: "ours." + s.name, hasGroups: kind == "kfake"}
				create := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: r.topic, NumPartitions: 6, ReplicationFactor: 1}}}
				created, err := create.RequestWith(proxytest.Patience(t), proxytest.Connect(t, direct))
				require.NoError(t, err)
				require.Zero(t, created.Topics[0].ErrorCode)
				r.addr = startProxy(t, direct,
					"--config", writeFile(t, strings.Join(s.settings, "\n")),
					"--policy", writeFile(t, fmt.Sprintf("%s: [ours.]", s.principal))).addr
				test(t, r)
			})
		}
	}
}

func TestFranzGoOverEverySecurityProtocol(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route) {
		producer := proxytest.Connect(t, r.addr, r.franz...)
		written := proxytest.ProduceValues(t, producer, r.topic, 2000)
		consuming := append(slices.Clone(r.franz), kgo.ConsumeTopics(r.topic))
		if r.hasGroups {
			consuming = append(consuming, kgo.ConsumerGroup(r.name))
		}
		read := proxytest.ConsumeValues(t, proxytest.Connect(t, r.addr, consuming...), len(written))
		assert.Equal(t, slices.Sorted(slices.Values(written)), slices.Sorted(slices.Values(read)))
		assert.ErrorIs(t, producer.ProduceSync(proxytest.Patience(t), &kgo.Record{Topic: theirs}).FirstErr(), kerr.TopicAuthorizationFailed)
	})
}

func TestNothingIsForwardedWithoutALogin(t *testing.T) {
	broker, ca := proxytest.StartScripted(t), testcert.NewCA(t)
	p := startProxy(t, broker.Addr, "--override", "security.protocol=SASL_SSL", "--override", "ssl.keystore.location="+ca.Server(t).Keystore,
		"--override", "sasl.enabled.mechanisms=PLAIN", "--override", "sasl.users.file="+writeFile(t, "alice=secret"))
	attempt := func(requests ...kmsg.Request) (err error) {
		conn, err := tls.Dial("tcp", p.addr, ca.ClientConfig())
		require.NoError(t, err)
		defer conn.Close()
		client := planestest.NewClient(conn)
		for _, req := range requests {
			if _, err = client.Request(proxytest.Patience(t), req); err != nil {
				break
			}
		}
		return err
	}
	login := func(password string, then kmsg.Request) error {
		return attempt(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"},
			&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00alice\x00" + password)}, then)
	}
	require.Error(t, attempt(proxytest.Write(1, "t", 1, 10)))
	require.Error(t, login("wrong", proxytest.Write(1, "t", 2, 10)))
	require.NoError(t, login("secret", proxytest.Write(0, "t", 3, 10)))
	assert.EqualValues(t, 3, broker.Accept(t).Next(t).Partition(), "the first thing upstream sees")
}
