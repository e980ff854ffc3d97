// Package target connects to the server under test, with TLS and SASL.
package target

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
)

const (
	dialTimeout    = 30 * time.Second // for the connection, the handshake and the login together
	maxLoginTokens = 16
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
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()

	dialer := &net.Dialer{KeepAlive: -1}
	dial := dialer.DialContext
	if t.TLS != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: t.TLS}).DialContext
	}
	conn, err := dial(ctx, "tcp", addr)
	if err != nil || t.SASL == nil {
		return conn, err
	}
	if err := logIn(ctx, conn, t.SASL, addr); err != nil {
		conn.Close()
		return nil, fmt.Errorf("log in to %s with %s: %w", addr, t.SASL.Name(), err)
	}
	return conn, nil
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

func logIn(ctx context.Context, conn net.Conn, mechanism sasl.Mechanism, addr string) error {
	handshake := &kmsg.SASLHandshakeResponse{}
	if err := RoundTrip(ctx, conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: mechanism.Name()}, handshake); err != nil {
		return err
	}
	if err := kerr.ErrorForCode(handshake.ErrorCode); err != nil {
		return fmt.Errorf("the server offers %.40q: %w", handshake.SupportedMechanisms, err)
	}
	session, token, err := mechanism.Authenticate(ctx, addr)
	if err != nil {
		return err
	}
	for range maxLoginTokens {
		answer := &kmsg.SASLAuthenticateResponse{}
		err := RoundTrip(ctx, conn, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: token}, answer)
		if err = cmp.Or(err, kerr.ErrorForCode(answer.ErrorCode)); err != nil {
			return err
		}
		var done bool
		if done, token, err = session.Challenge(answer.SASLAuthBytes); err != nil || done && len(token) == 0 {
			return err
		}
	}
	return fmt.Errorf("not finished after %d tokens", maxLoginTokens)
}
