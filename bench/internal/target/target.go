// Package target connects to the server under test, with TLS and SASL.
package target

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/sluice/sluice/reactor/client"
)

const (
	dialTimeout = 30 * time.Second // for the connection, the handshake and the login together
	clientID    = "bench"
)

// Target is a server, and what it takes to be let in by any broker of its cluster.
type Target struct {
	Addr string         // the bootstrap server
	TLS  *tls.Config    // nil for plain text
	SASL sasl.Mechanism // nil for no login
}

// Dial returns a connection to addr on which the TLS handshake and the login are
// complete. It is a *net.TCPConn, or a *tls.Conn over one.
func (t Target) Dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := t.connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	return conn.Detach(), nil
}

// Ask sends req, in the version that it is set to, on a connection of its own.
func (t Target) Ask(ctx context.Context, addr string, req kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := t.connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Request(ctx, req)
}

func (t Target) connect(ctx context.Context, addr string) (*client.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	dialer := client.Dialer{TLS: t.TLS, ClientID: clientID, MaxReplyBytes: MaxReplyBytes}
	if t.SASL != nil {
		dialer.SASL = func() sasl.Mechanism { return t.SASL }
	}
	return dialer.Open(ctx, socket, addr)
}

// ClientOptions point a franz-go client at the target.
func (t Target) ClientOptions() []kgo.Opt {
	opts := []kgo.Opt{kgo.SeedBrokers(t.Addr)}
	if t.TLS != nil {
		opts = append(opts, kgo.DialTLSConfig(t.TLS))
	}
	if t.SASL != nil {
		opts = append(opts, kgo.SASL(t.SASL))
	}
	return opts
}
