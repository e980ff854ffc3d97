// Package client is one connection to a Kafka-protocol server, with TLS, SASL, pipelining and custom
// keys. It sends exactly the versions that it is given, and leaves routing and retries to its caller.
// For a producer or a consumer, use a whole client such as franz-go.
package client

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/twmb/franz-go/pkg/sasl"
)

const defaultMaxReplyBytes = 128 << 20

// Dialer makes connections. Its zero value dials in plain text and does not log in.
type Dialer struct {
	// TLS, if set, encrypts the connection. An empty ServerName is taken from the address.
	TLS *tls.Config

	// SASL, if set, is called for each login, so that it can give the current password. A login that
	// expires is renewed before the next request (KIP-368).
	SASL func() sasl.Mechanism

	// ClientID goes in the header of each request.
	ClientID string

	// MaxReplyBytes bounds a reply. A larger one closes the connection. The default is 128 MiB.
	MaxReplyBytes int
}

// Dial connects to a TCP address and logs in. The context bounds only that.
func (d Dialer) Dial(ctx context.Context, addr string) (*Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return d.Open(ctx, socket, addr)
}

// Open is Dial for a socket that is already connected to addr. It closes the socket if it fails,
// which it cannot without TLS or SASL.
func (d Dialer) Open(ctx context.Context, socket net.Conn, addr string) (*Conn, error) {
	c := newConn(d, socket, addr)
	if d.TLS == nil && d.SASL == nil {
		return c, nil
	}
	if err := c.within(ctx, func() error { return c.secure(ctx) }); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Conn) secure(ctx context.Context) error {
	if c.dialer.TLS != nil {
		config := c.dialer.TLS.Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(c.addr) // crypto/tls complains if there is none
		}
		stream := tls.Client(c.socket, config)
		if err := stream.HandshakeContext(ctx); err != nil {
			return err
		}
		c.stream = stream
	}
	if c.dialer.SASL == nil {
		return nil
	}
	return c.logIn(ctx)
}
