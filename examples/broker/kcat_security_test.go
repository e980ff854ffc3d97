//go:build kcat

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testcert"
)

func kcatOptions(ca *testcert.CA, properties ...string) (args []string) {
	for _, property := range append(properties, "ssl.ca.location="+ca.CertFile) {
		args = append(args, "-X", property)
	}
	return args
}

func kcatRoundTrip(t *testing.T, addr, topic string, options []string) {
	lines := strings.Repeat("enough lines to span many TLS records\n", 5000)
	kcat(t, addr, []byte(lines), append(options, "-P", "-t", topic)...)
	got := kcat(t, addr, nil, append(options, "-C", "-t", topic, "-o", "beginning", "-c", "5000", "-q", "-X", "check.crcs=true")...)
	require.Equal(t, lines, string(got))
}

func requireKcatRefused(t *testing.T, addr, why string, options []string) {
	output, err := kcatCommand(t, addr, append(options, "-L", "-t", "intruder", "-m", "2")...).CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(output), why)
}

func TestKcatOverSSL(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t)
	kcatRoundTrip(t, startWith(t, sslSettings(t, ca)...).data, "t", kcatOptions(ca, "security.protocol=SSL"))
}

func TestKcatOverMutualTLS(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t)
	broker := startWith(t, mutualTLSSettings(t, ca)...)
	as := func(client testcert.Cert) []string {
		return kcatOptions(ca, "security.protocol=SSL", "ssl.certificate.location="+client.CertFile, "ssl.key.location="+client.KeyFile)
	}
	kcatRoundTrip(t, broker.data, "t", as(ca.Client(t, "alice")))
	requireKcatRefused(t, broker.data, "certificate expired", as(ca.ExpiredClient(t, "alice")))
	requireNoTrace(t, broker)
}

func TestKcatOverSASL(t *testing.T) {
	for name := range mechanisms {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ca := testcert.NewCA(t)
			broker := startWith(t, saslSettings(ca.Server(t).Keystore, writeFile(t, "alice="+password))...)
			with := func(password string) []string {
				return kcatOptions(ca, "security.protocol=SASL_SSL", "sasl.mechanism="+name, "sasl.username=alice", "sasl.password="+password)
			}
			kcatRoundTrip(t, broker.data, "t", with(password))
			requireKcatRefused(t, broker.data, "SASL authentication error", with(password+"!"))
			requireNoTrace(t, broker)
		})
	}
}
