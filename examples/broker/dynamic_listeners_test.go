package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/storage/durable"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/planes/planestest"
)

const plainUsers = "org.apache.kafka.common.security.plain.PlainLoginModule required "

func requireCertificate(t *testing.T, addr string, ca *testcert.CA, want testcert.Cert) {
	t.Helper()
	conn, err := tls.Dial("tcp", addr, ca.ClientConfig())
	require.NoError(t, err)
	defer conn.Close()
	require.True(t, want.TLS.Leaf.Equal(conn.ConnectionState().PeerCertificates[0]), "it has another certificate")
}

func TestACertificateIsRotatedThroughTheAPI(t *testing.T) {
	t.Parallel()
	const keystore, truststore = "listener.name.ssl.ssl.keystore.location", "listener.name.ssl.ssl.truststore.location"
	dir, ca, nextCA := t.TempDir(), testcert.NewCA(t), testcert.NewCA(t)
	first, second, renewed, foreign := ca.Server(t), ca.Server(t), ca.Server(t), nextCA.Server(t)
	file := writeFile(t, "security.protocol=SSL",
		"ssl.keystore.location="+first.Keystore, "ssl.truststore.location="+ca.CertFile)
	broker := start(t, dir, "--config", file)
	awaitDynamicSettings(t, broker.control)
	alter := func(edits ...string) error { return alterBroker(t, broker.control, "1", edits...) }
	read := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(text)
	}

	require.NoError(t, alter(keystore+"="+second.Keystore))
	requireCertificate(t, broker.data, ca, second)
	rewrite(t, second.Keystore, read(renewed.Keystore))
	require.NoError(t, alter(keystore+"="+second.Keystore))
	requireCertificate(t, broker.data, ca, renewed)

	otherPEM := writeFile(t, "-----BEGIN "+password+"-----", "-----END "+password+"-----", "")
	for edit, want := range map[string]string{
		keystore + "=" + foreign.Keystore:            "must each accept",
		truststore + "=" + nextCA.CertFile:           "must each accept",
		keystore + "=" + ca.Node(t, "n").Keystore:    "keep its host names",
		keystore + "=" + dir:                         "must be the path of a file",
		"listener.name.ssl.ssl.client.auth=required": "only in the settings file",
		keystore + "=" + otherPEM:                    "must hold a private key",
	} {
		err := alter(edit)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), password)
	}
	require.ErrorContains(t, alterBroker(t, broker.control, "", keystore+"="+first.Keystore), "not for all")
	require.ErrorContains(t, alterBroker(t, broker.control, "2", keystore+"="+first.Keystore), "ask broker 2 itself")

	rewrite(t, second.Keystore, "half written")
	require.Error(t, alter(keystore+"="+second.Keystore))
	assert.Contains(t, broker.reload(t), "would be lost")
	requireCertificate(t, broker.data, ca, renewed)

	both := writeFile(t, read(ca.CertFile), read(nextCA.CertFile))
	require.NoError(t, alter(keystore+"="+renewed.Keystore, truststore+"="+both))
	require.NoError(t, alter(keystore+"="+foreign.Keystore))
	require.NoError(t, alter(truststore+"="+nextCA.CertFile))
	requireCertificate(t, broker.data, nextCA, foreign)

	broker.kill(t)
	require.NoError(t, os.Remove(foreign.Keystore))
	broker = start(t, dir, "--config", file)
	awaitDynamicSettings(t, broker.control)
	requireCertificate(t, broker.data, ca, first)
}

func TestAListenerIsAddedAndRemovedThroughTheAPI(t *testing.T) {
	t.Parallel()
	const users = "listener.name.extra.plain.sasl.jaas.config"
	dir, extra := t.TempDir(), fmt.Sprint("127.0.0.1:", freePorts(t, 0))
	broker := start(t, dir)
	awaitDynamicSettings(t, broker.data)
	describe := func(name string) kmsg.DescribeConfigsResponseResourceConfig {
		return describeConfigs(t, broker.data, kmsg.ConfigResourceTypeBroker, "1", name)[0]
	}
	inFile := *describe("listeners").Value
	add := func(addr string) error {
		return alterBroker(t, broker.data, "1", "listeners="+inFile+",EXTRA://"+addr,
			"listener.security.protocol.map=CONTROLLER:PLAINTEXT,TWIN:PLAINTEXT,EXTRA:SASL_PLAINTEXT",
			"listener.name.extra.sasl.enabled.mechanisms=PLAIN", users+"="+plainUsers+"user_alice="+password+";")
	}
	logIn := func() error { return intrude(t, extra, kgo.SASL(mechanisms["PLAIN"]("alice", password))) }

	require.ErrorContains(t, add(broker.metrics), "address already in use")
	require.ErrorContains(t, add(extra+",TWIN://"+extra), "address already in use")
	require.NoError(t, add(extra))
	require.NoError(t, logIn())
	require.ErrorContains(t, add("127.0.0.1:0"), "cannot change")
	assert.Nil(t, describe(users).Value)
	assert.True(t, describe(users).IsSensitive)
	require.NoError(t, broker.stop(t, syscall.SIGTERM))
	assert.NotContains(t, broker.log.String(), password)

	squatter, err := net.Listen("tcp", extra)
	require.NoError(t, err)
	broker = start(t, dir)
	assert.Equal(t, inFile, *describe("listeners").Value)
	assert.Contains(t, broker.reload(t), "reloaded")
	require.NoError(t, squatter.Close())
	assert.Contains(t, broker.reload(t), "EXTRA://")
	require.NoError(t, logIn())

	require.NoError(t, alterBroker(t, broker.data, "1", "listeners", users,
		"listener.name.extra.sasl.enabled.mechanisms", "listener.security.protocol.map"))
	_, err = net.Dial("tcp", extra)
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
}

func TestFilesThatAreLostOverARestartLetNobodyNewIn(t *testing.T) {
	t.Parallel()
	const guarded, added = "listener.name.guarded.ssl.", "listener.name.added.ssl."
	dir, ca := t.TempDir(), testcert.NewCA(t)
	server, renewed, alice := ca.Server(t), ca.Server(t), ca.Client(t, "alice")
	authority, err := os.ReadFile(ca.CertFile)
	require.NoError(t, err)
	truststore := writeFile(t, string(authority))
	const anyPort = "://127.0.0.1:0"
	file := writeFile(t, "listeners=PLAINTEXT"+anyPort+",GUARDED"+anyPort+",OLD"+anyPort, "ssl.keystore.location="+server.Keystore,
		"listener.security.protocol.map=GUARDED:SSL,ADDED:SSL,OLD:PLAINTEXT")
	broker := start(t, dir, "--config", file)
	awaitDynamicSettings(t, broker.control)
	require.NoError(t, alterBroker(t, broker.control, "1", "listeners=PLAINTEXT"+anyPort+",GUARDED"+anyPort+",ADDED"+anyPort,
		guarded+"client.auth=required", guarded+"truststore.location="+truststore,
		guarded+"keystore.location="+renewed.Keystore, added+"keystore.location="+renewed.Keystore))

	restartWithout := func(path string) (admits func(...testcert.Cert) bool) {
		broker.kill(t)
		require.NoError(t, os.Remove(path))
		broker = start(t, dir, "--config", file)
		listeners := broker.reload(t)
		assert.NotContains(t, listeners, "OLD://")
		addr := regexp.MustCompile(`GUARDED://([\d.:]+)`).FindStringSubmatch(listeners)[1]
		return func(certs ...testcert.Cert) bool {
			config := ca.ClientConfig(certs...)
			config.ServerName = "127.0.0.1"
			conn := planestest.NewClient(tls.Client(dial(t, addr), config))
			defer conn.Close()
			_, err := conn.Request(t.Context(), &kmsg.ApiVersionsRequest{})
			return err == nil
		}
	}
	admits := restartWithout(renewed.Keystore)
	assert.False(t, admits())
	assert.True(t, admits(alice))

	admits = restartWithout(truststore)
	assert.False(t, admits())
	rewrite(t, truststore, string(authority))
	broker.reload(t)
	assert.False(t, admits())
	assert.True(t, admits(alice))
}

func TestAUserWhoWasRemovedThroughTheAPICannotLogInBeforeTheNodeHasMetadata(t *testing.T) {
	t.Parallel()
	const users = "listener.name.sasl_plaintext.plain.sasl.jaas.config=" + plainUsers
	const node = "username=node password=n user_node=n "
	errUnanswered := errors.New("the login was not answered")
	voter := startWith(t, "broker.session.timeout.ms=600000")
	dir, flags := t.TempDir(), asSecondBroker(t, voter)
	for _, setting := range []string{
		"security.protocol=SASL_PLAINTEXT", "sasl.enabled.mechanisms=PLAIN", users + node + "user_bob=b;",
	} {
		flags = append(flags, "--override", setting)
	}
	broker := start(t, dir, flags...)
	awaitDynamicSettings(t, broker.control)
	logIn := func(user, password string) error {
		conn := planestest.NewClient(dial(t, broker.data))
		defer conn.Close()
		_, err := (&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}).RequestWith(t.Context(), conn)
		require.NoError(t, err)
		token := []byte("\x00" + user + "\x00" + password)
		resp, err := (&kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: token}).RequestWith(t.Context(), conn)
		if err != nil {
			return errUnanswered
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	}
	setUsers := func(options string) error { return alterBroker(t, broker.control, "2", users+options) }
	require.NoError(t, logIn("bob", "b"))
	require.ErrorContains(t, setUsers("user_alice=a;"), "change only in the settings file")
	require.ErrorContains(t, setUsers("username=node password=n user_node=x;"), "must include")
	require.NoError(t, setUsers(node+"user_alice=a;"))
	require.ErrorIs(t, logIn("bob", "b"), kerr.SaslAuthenticationFailed)

	broker.kill(t)
	voter.kill(t)
	broker = start(t, dir, flags...)
	require.ErrorIs(t, logIn("bob", "b"), kerr.SaslAuthenticationFailed)
	require.NoError(t, logIn("alice", "a"))

	noted := filepath.Join(dir, "private", "listeners.json")
	broker.kill(t)
	rewrite(t, noted, "{")
	broker = start(t, dir, flags...)
	require.ErrorIs(t, logIn("bob", "b"), errUnanswered)
}

func TestADamagedCopyOfTheListenersSettingsIsMadeGood(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	flags := []string{
		"--override", "security.protocol=SASL_PLAINTEXT", "--override", "sasl.enabled.mechanisms=PLAIN",
		"--override", "listener.name.sasl_plaintext.plain.sasl.jaas.config=" + plainUsers + "user_alice=" + password + ";",
	}
	start(t, dir, flags...).kill(t)
	noted := filepath.Join(dir, "private", "listeners.json")
	require.NoError(t, os.MkdirAll(filepath.Dir(noted), 0o700))
	require.NoError(t, os.WriteFile(noted, []byte("{"), 0o600))

	broker := start(t, dir, flags...)
	require.Eventually(t, func() bool {
		return intrude(t, broker.data, kgo.SASL(mechanisms["PLAIN"]("alice", password))) == nil
	}, time.Minute, 50*time.Millisecond)
	_, err := durable.ReadJSON[map[string]string](noted)
	assert.NoError(t, err)
}

func TestACopyOfTheListenersSettingsThatCouldNotBeWrittenIsTriedAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	start(t, dir).kill(t)
	obstacle := filepath.Join(dir, "private")
	require.NoError(t, os.WriteFile(obstacle, nil, 0o600))
	broker := start(t, dir)
	createTopic(t, broker.data, "before")

	require.NoError(t, os.Remove(obstacle))
	createTopic(t, broker.data, "after")

	assert.FileExists(t, filepath.Join(dir, "private", "listeners.json"))
}
