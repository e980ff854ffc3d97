package planestest

import (
	"context"
	"fmt"
	"math"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/reactor/client"
)

// Client is a plain connection that sends one request at a time, in exactly the version asked for.
// It is a [kmsg.Requestor], and safe for concurrent use. For TLS, SASL or pipelining, use package
// reactor/client, on which it is built.
type Client struct {
	socket net.Conn
	conn   *client.Conn
	turn   sync.Mutex
}

// Dial connects to the first data listener, and closes the connection when the test ends.
func (s *Server) Dial() *Client {
	s.t.Helper()
	return s.DialListener(s.first)
}

// DialListener is Dial for the named listener.
func (s *Server) DialListener(name string) *Client {
	s.t.Helper()
	addr := s.Addr(name)
	if addr == nil {
		s.t.Fatalf("the server has no listener named %q", name)
	}
	conn, err := net.DialTimeout(addr.Network(), addr.String(), patience)
	if err != nil {
		s.t.Fatalf("connecting to the server: %v", err)
	}
	s.t.Cleanup(func() { _ = conn.Close() })
	return NewClient(conn)
}

// NewClient returns a client that uses conn, which may lead to any Kafka-protocol server.
func NewClient(conn net.Conn) *Client {
	dialer := client.Dialer{ClientID: "planestest", MaxReplyBytes: math.MaxInt32}
	opened, _ := dialer.Open(context.Background(), conn, fmt.Sprint(conn.RemoteAddr())) // only TLS and SASL can fail
	return &Client{socket: conn, conn: opened}
}

// Close closes the connection.
func (c *Client) Close() error { return c.socket.Close() }

// Request sends req and returns its response. For Produce with acks=0 that is an empty one, at once.
func (c *Client) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	c.turn.Lock()
	defer c.turn.Unlock()
	_ = c.socket.SetDeadline(time.Now().Add(patience))
	return c.conn.Request(ctx, req)
}

// Raw sends a request body and returns the reply's body. Its headers follow Kafka's rules for
// Kafka's keys, and have no tagged fields for any other.
func (c *Client) Raw(ctx context.Context, key, version int16, body []byte) ([]byte, error) {
	c.turn.Lock()
	defer c.turn.Unlock()
	_ = c.socket.SetDeadline(time.Now().Add(patience))
	return c.conn.Raw(ctx, key, version, body)
}
