package main

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice/internal/testcert"
)

const password = "correct-horse"

var mechanisms = map[string]func(user, password string) sasl.Mechanism{
	"PLAIN":         func(u, p string) sasl.Mechanism { return plain.Auth{User: u, Pass: p}.AsMechanism() },
	"SCRAM-SHA-256": func(u, p string) sasl.Mechanism { return scram.Auth{User: u, Pass: p}.AsSha256Mechanism() },
	"SCRAM-SHA-512": func(u, p string) sasl.Mechanism { return scram.Auth{User: u, Pass: p}.AsSha512Mechanism() },
}

func rewrite(t *testing.T, path string, lines ...string) {
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
}

func writeFile(t *testing.T, lines ...string) string {
	path := filepath.Join(t.TempDir(), "file.properties")
	rewrite(t, path, lines...)
	return path
}

func startWith(t *testing.T, settings ...string) *process {
	return start(t, t.TempDir(), "--config", writeFile(t, settings...))
}

func sslSettings(t *testing.T, ca *testcert.CA) []string {
	return []string{"security.protocol=SSL", "ssl.keystore.location=" + ca.Server(t).Keystore}
}

func mutualTLSSettings(t *testing.T, ca *testcert.CA) []string {
	return append(sslSettings(t, ca), "ssl.client.auth=required", "ssl.truststore.location="+ca.CertFile)
}

func saslSettings(keystore, usersFile string) []string {
	return []string{
		"security.protocol=SASL_SSL", "ssl.keystore.location=" + keystore,
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", "sasl.users.file=" + usersFile,
	}
}

// roundTrip writes enough that a fetch spans many TLS records.
func roundTrip(t *testing.T, addr, topic string, options ...kgo.Opt) {
	const count = 2000
	ctx := patience(t)
	client := connect(t, addr, append(options, kgo.AllowAutoTopicCreation(), kgo.ProducerBatchCompression(kgo.NoCompression()))...)
	defer client.Close()
	var records []*kgo.Record
	for n := range count {
		records = append(records, nth(topic, n))
	}
	require.NoError(t, client.ProduceSync(ctx, records...).FirstErr())
	client.AddConsumeTopics(topic)
	for n := 0; n < count; {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for got := range fetches.RecordsAll() {
			require.True(t, sameContent(nth(topic, n), got), "record %d", n)
			n++
		}
	}
}

// intrude tries once to create the topic "intruder".
func intrude(t *testing.T, addr string, options ...kgo.Opt) error {
	client := connect(t, addr, options...)
	defer client.Close()
	req := &kmsg.MetadataRequest{AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("intruder")}}}
	_, err := req.RequestWith(patience(t), client.SeedBrokers()[0])
	return err
}

// requireNoTrace stops the broker, and checks that no intruder reached a handler and no password the log.
func requireNoTrace(t *testing.T, broker *process) {
	broker.kill(t)
	require.Contains(t, broker.log.String(), "created a topic")
	require.NotContains(t, broker.log.String(), "intruder")
	require.NotContains(t, broker.log.String(), password)
}

func TestFranzGoOverSSL(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t)
	broker := startWith(t, sslSettings(t, ca)...)
	roundTrip(t, broker.data, "t", kgo.DialTLSConfig(ca.ClientConfig()))
	require.Error(t, intrude(t, broker.data))
	requireNoTrace(t, broker)
}

func TestFranzGoOverMutualTLS(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t)
	broker := startWith(t, mutualTLSSettings(t, ca)...)
	roundTrip(t, broker.data, "t", kgo.DialTLSConfig(ca.ClientConfig(ca.Client(t, "alice"))))
	for name, config := range map[string]*tls.Config{
		"missing": ca.ClientConfig(),
		"expired": ca.ClientConfig(ca.ExpiredClient(t, "alice")),
		"foreign": ca.ClientConfig(testcert.NewCA(t).Client(t, "alice")),
	} {
		require.Error(t, intrude(t, broker.data, kgo.DialTLSConfig(config)), name)
	}
	requireNoTrace(t, broker)
}

func TestFranzGoOverSASL(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t)
	broker := startWith(t, saslSettings(ca.Server(t).Keystore, writeFile(t, "alice="+password))...)
	overTLS := kgo.DialTLSConfig(ca.ClientConfig())
	for name, login := range mechanisms {
		roundTrip(t, broker.data, name, overTLS, kgo.SASL(login("alice", password)))
		require.ErrorIs(t, intrude(t, broker.data, overTLS, kgo.SASL(login("alice", password+"!"))), kerr.SaslAuthenticationFailed, name)
		require.ErrorIs(t, intrude(t, broker.data, overTLS, kgo.SASL(login("nobody", password))), kerr.SaslAuthenticationFailed, name)
	}
	require.Error(t, intrude(t, broker.data, overTLS))
	assert.Regexp(t, `sluice_failed_logins_total\{plane="data"\} [1-9]`, broker.scrape(t))
	requireNoTrace(t, broker)
}

func TestSIGHUPRenewsACertificateAndAPassword(t *testing.T) {
	t.Parallel()
	oldCA, newCA := testcert.NewCA(t), testcert.NewCA(t)
	keystore, users := oldCA.Server(t).Keystore, writeFile(t, "alice=old")
	broker := startWith(t, saslSettings(keystore, users)...)
	as := func(ca *testcert.CA, password string) []kgo.Opt {
		return []kgo.Opt{kgo.DialTLSConfig(ca.ClientConfig()), kgo.SASL(mechanisms["SCRAM-SHA-256"]("alice", password))}
	}
	established := connect(t, broker.data, as(oldCA, "old")...).SeedBrokers()[0]
	ask := func() {
		_, err := new(kmsg.MetadataRequest).RequestWith(patience(t), established)
		require.NoError(t, err)
	}
	ask()

	require.NoError(t, os.Rename(newCA.Server(t).Keystore, keystore))
	rewrite(t, users, "alice="+password)
	require.Contains(t, broker.reload(t), "level=INFO msg=reloaded")
	ask() // it could not connect again, so its connection has survived
	roundTrip(t, broker.data, "renewed", as(newCA, password)...)
	require.ErrorIs(t, intrude(t, broker.data, as(newCA, "old")...), kerr.SaslAuthenticationFailed)
	require.ErrorContains(t, intrude(t, broker.data, as(oldCA, password)...), "unknown authority")

	rewrite(t, keystore, "half a file")
	assert.Regexp(t, "old settings stay in force.*ssl.keystore.location", broker.reload(t))
	roundTrip(t, broker.data, "kept", as(newCA, password)...)
	requireNoTrace(t, broker)
}

// No listener is bound here: the broker either refuses first or only prints.
func TestOpenControlListenerIsRefused(t *testing.T) {
	t.Parallel()
	const refusal = "allow.unauthenticated.control.listener=true"
	ca := testcert.NewCA(t)
	controlUses := func(protocol string, settings ...string) []string {
		return append(settings, "listener.security.protocol.map=CONTROLLER:"+protocol)
	}
	keystore := "ssl.keystore.location=" + ca.Server(t).Keystore
	output, err := brokerCommand(t, t.TempDir(), "--control-listen", ":0").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), refusal)

	for _, c := range []struct {
		addr     string
		settings []string
		refused  bool
	}{
		{"0.0.0.0:0", nil, true},
		{"[::]:0", controlUses("SSL", keystore), true},
		{":0", controlUses("SSL", keystore, "ssl.client.auth=requested", "ssl.truststore.location="+ca.CertFile), true},
		{":0", controlUses("SSL", keystore, "ssl.client.auth=required", "ssl.truststore.location="+ca.CertFile), false},
		{":0", controlUses("SASL_PLAINTEXT", "sasl.enabled.mechanisms=PLAIN", "sasl.users.file="+writeFile(t, "a=b")), false},
		{":0", []string{refusal}, false},
		{"[::1]:0", nil, false},
		{"localhost:0", nil, false},
	} {
		cmd := brokerCommand(t, t.TempDir(), "--print-config", "--control-listen", c.addr, "--config", writeFile(t, c.settings...))
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Equal(t, c.refused, strings.Contains(string(output), "would accept anyone"), "%s %v", c.addr, c.settings)
	}
}
