package target_test

import (
	"context"
	"crypto/tls"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/target"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/sasl"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
)

func parse(t *testing.T, args ...string) (target.Target, error) {
	t.Helper()
	var flags target.Flags
	_, err := kong.Must(&flags).Parse(args)
	require.NoError(t, err)
	return flags.Target()
}

func TestLogsInOverMutualTLS(t *testing.T) {
	ca := testcert.NewCA(t)
	client := ca.Client(t, "tester")
	serverTLS := ca.ServerConfig(t)
	serverTLS.ClientAuth = tls.RequireAndVerifyClientCert
	passwordFile := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(passwordFile, []byte("\uFEFFopen sesame \r\n\r\n"), 0o600))
	t.Setenv("SASL_PASSWORD", "wrong")

	for _, name := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		mechanism, err := sasl.ForPasswords(name, map[string]string{"alice": "open sesame"})
		require.NoError(t, err)
		srv := planestest.StartConfig(t, planes.Config{Data: planes.Plane{
			Mux: handlers.NewMux(handlers.Typed(0, 12,
				func(context.Context, *handlers.Call, *kmsg.MetadataRequest, *kmsg.MetadataResponse) error { return nil })),
			Listeners: []planes.Listener{{TLS: serverTLS, SASL: &handlers.SASL{Mechanisms: []handlers.Mechanism{mechanism}}}},
		}})
		args := []string{
			"--bootstrap-server", srv.Bootstrap(), "--tls-ca", ca.CertFile, "--tls-cert", client.CertFile,
			"--tls-key", client.KeyFile, "--sasl-mechanism", name, "--sasl-user", "alice",
		}

		refused, err := parse(t, args...)
		require.NoError(t, err)
		_, err = refused.Dial(t.Context(), refused.Addr)
		require.ErrorIs(t, err, kerr.SaslAuthenticationFailed)

		admitted, err := parse(t, append(args, "--sasl-password-file", passwordFile)...)
		require.NoError(t, err)
		_, err = admitted.Ask(t.Context(), admitted.Addr, &kmsg.MetadataRequest{Version: 12})
		require.NoError(t, err)

		franz, err := kgo.NewClient(admitted.ClientOptions()...)
		require.NoError(t, err)
		require.NoError(t, franz.Ping(t.Context()))
		franz.Close()
	}
}

func TestBadFlags(t *testing.T) {
	t.Setenv("SASL_PASSWORD", "")
	const server = "--bootstrap-server=127.0.0.1:9092 "
	for args, want := range map[string]string{
		"--bootstrap-server=9092":                        "must be HOST:PORT",
		server + "--tls-ca=absent.pem":                   "--tls-ca: open absent.pem",
		server + "--tls-ca=target.go":                    "holds no PEM certificate",
		server + "--tls-key=target.go":                   "--tls-key needs --tls-cert",
		server + "--sasl-user=a":                         "needs --sasl-user and --sasl-mechanism",
		server + "--sasl-user=a --sasl-mechanism=GSSAPI": "must be PLAIN",
		server + "--sasl-user=a --sasl-mechanism=PLAIN":  "set SASL_PASSWORD",
	} {
		_, err := parse(t, strings.Fields(args)...)
		require.ErrorContains(t, err, want, args)
	}
}
