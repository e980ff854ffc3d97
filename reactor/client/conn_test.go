package client_test

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	clientsasl "github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/sasl"
	"github.com/sluice/sluice/internal/testcert"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/planestest"
	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/reactor/client"
)

const echoKey, silentKey = 10000, 10001

func newMux(onSilent func()) *handlers.Mux {
	return handlers.NewMux(
		handlers.Typed(0, 12, func(_ context.Context, c *handlers.Call, _ *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) error {
			resp.ClusterID = new(c.ClientID() + " " + c.Conn().Principal().Name)
			return nil
		}),
		handlers.Raw(protocol.API{Key: echoKey}, func(_ context.Context, c *handlers.Call) error {
			c.Append(c.Body())
			return nil
		}),
		handlers.Raw(protocol.API{Key: silentKey}, func(_ context.Context, c *handlers.Call) error {
			c.NoReply()
			onSilent()
			return nil
		}),
	)
}

func dial(t *testing.T, dialer client.Dialer, server *planestest.Server) *client.Conn {
	conn, err := dialer.Dial(t.Context(), server.Bootstrap())
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func whoAmI(t *testing.T, conn *client.Conn, version int16) string {
	resp, err := conn.Request(t.Context(), &kmsg.MetadataRequest{Version: version})
	require.NoError(t, err)
	return *resp.(*kmsg.MetadataResponse).ClusterID
}

func TestConcurrentCallersGetTheirOwnReplies(t *testing.T) {
	conn := dial(t, client.Dialer{ClientID: "node"}, planestest.Start(t, newMux(nil)))
	require.Equal(t, "node ANONYMOUS", whoAmI(t, conn, 4))
	require.Equal(t, "node ANONYMOUS", whoAmI(t, conn, 12))
	var callers sync.WaitGroup
	for n := range byte(50) {
		callers.Go(func() {
			reply, err := conn.Raw(t.Context(), echoKey, 0, []byte{n})
			assert.Equal(t, []byte{n}, reply)
			assert.NoError(t, err)
		})
	}
	callers.Wait()
}

func TestAFailedCallClosesTheConnection(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server := planestest.Start(t, newMux(cancel))

	abandoned := dial(t, client.Dialer{}, server)
	_, err := abandoned.Raw(ctx, silentKey, 0, nil)
	require.ErrorIs(t, err, context.Canceled)

	flooded := dial(t, client.Dialer{MaxReplyBytes: 100}, server)
	_, err = flooded.Raw(t.Context(), echoKey, 0, make([]byte, 100))
	require.ErrorContains(t, err, "a reply of 104 bytes is over the limit of 100")

	for _, conn := range []*client.Conn{abandoned, flooded} {
		_, err = conn.Raw(t.Context(), echoKey, 0, nil)
		require.ErrorContains(t, err, "closed")
	}
}

func TestLogsInOverTLSAndRenewsTheLogin(t *testing.T) {
	ca := testcert.NewCA(t)
	mechanism, err := sasl.ForPasswords("SCRAM-SHA-256", map[string]string{"node": "right"})
	require.NoError(t, err)
	server := planestest.StartConfig(t, planes.Config{Data: planes.Plane{Mux: newMux(nil), Listeners: []planes.Listener{{
		TLS: ca.ServerConfig(t), SASL: &handlers.SASL{Mechanisms: []handlers.Mechanism{mechanism}, Lifetime: 2 * time.Second},
	}}}})
	var logins atomic.Int32
	dialer := func(config *tls.Config, password string) client.Dialer {
		return client.Dialer{TLS: config, ClientID: "id", SASL: func() clientsasl.Mechanism {
			logins.Add(1)
			return scram.Auth{User: "node", Pass: password}.AsSha256Mechanism()
		}}
	}

	conn := dial(t, dialer(ca.ClientConfig(), "right"), server)
	for tick := time.Tick(50 * time.Millisecond); logins.Load() < 2; <-tick {
		require.Equal(t, "id node", whoAmI(t, conn, 12))
	}

	_, err = dialer(ca.ClientConfig(), "wrong").Dial(t.Context(), server.Bootstrap())
	require.ErrorIs(t, err, kerr.SaslAuthenticationFailed)
	_, err = dialer(testcert.NewCA(t).ClientConfig(), "right").Dial(t.Context(), server.Bootstrap())
	require.ErrorContains(t, err, "certificate")
}

func TestCloseEndsARenewalThatWaitsForItsCredentials(t *testing.T) {
	t.Parallel()
	mechanism, err := sasl.ForPasswords("PLAIN", map[string]string{"node": "right"})
	require.NoError(t, err)
	server := planestest.StartConfig(t, planes.Config{Data: planes.Plane{Mux: newMux(nil), Listeners: []planes.Listener{{
		SASL: &handlers.SASL{Mechanisms: []handlers.Mechanism{mechanism}, Lifetime: 2 * time.Second},
	}}}})
	var conn *client.Conn
	credentials := plain.Plain(func(ctx context.Context) (plain.Auth, error) {
		if conn != nil {
			conn.Close()
			assert.Error(t, ctx.Err(), "a source of tokens would wait for ever")
		}
		return plain.Auth{User: "node", Pass: "right"}, nil
	})
	conn = dial(t, client.Dialer{SASL: func() clientsasl.Mechanism { return credentials }}, server)
	for tick := time.Tick(50 * time.Millisecond); err == nil; <-tick {
		_, err = conn.Raw(t.Context(), echoKey, 0, nil)
	}
	require.ErrorIs(t, err, net.ErrClosed)
}
