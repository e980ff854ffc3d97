package planestest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol"
)

// Client is a plain connection that sends one request at a time, in exactly the version asked for.
// It is a [kmsg.Requestor], and safe for concurrent use.
type Client struct {
	conn net.Conn

	mu            sync.Mutex
	correlationID int32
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
func NewClient(conn net.Conn) *Client { return &Client{conn: conn} }

// Close closes the connection.
func (c *Client) Close() error { return c.conn.Close() }

// Request sends req and returns its response. For Produce with acks=0 that is an empty one, at once.
func (c *Client) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	body, err := c.Raw(ctx, req.Key(), req.GetVersion(), req.AppendTo(nil))
	if err != nil {
		return nil, err
	}
	resp := req.ResponseKind()
	if body == nil {
		return resp, nil
	}
	if req.Key() == int16(kmsg.ApiVersions) && len(body) >= 2 && body[1] == 35 {
		resp.SetVersion(0) // UNSUPPORTED_VERSION comes in a v0 body
	}
	return resp, resp.ReadFrom(body)
}

// Raw sends a request body and returns the reply's body. Its headers follow Kafka's rules for
// Kafka's keys, and have no tagged fields for any other.
func (c *Client) Raw(ctx context.Context, key, version int16, body []byte) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.conn.SetDeadline(time.Now().Add(patience))
	defer context.AfterFunc(ctx, func() { _ = c.conn.Close() })()

	c.correlationID++
	flexible := protocol.API{Key: key}.IsFlexible(version)
	frame := kbin.AppendInt32(kbin.AppendInt16(kbin.AppendInt16(nil, key), version), c.correlationID)
	if key != int16(kmsg.ControlledShutdown) || version != 0 {
		frame = kbin.AppendString(frame, "planestest")
	}
	if flexible {
		frame = append(frame, 0)
	}
	_, err := c.conn.Write(kbin.AppendBytes(nil, append(frame, body...)))
	if err != nil || !protocol.ExpectsReply(key, version, body) {
		return nil, errors.Join(err, ctx.Err())
	}
	reply, err := c.readReply(flexible && key != int16(kmsg.ApiVersions))
	if err != nil {
		return nil, errors.Join(err, ctx.Err())
	}
	return reply, nil
}

func (c *Client) readReply(tagged bool) ([]byte, error) {
	var length uint32
	if err := binary.Read(c.conn, binary.BigEndian, &length); err != nil {
		return nil, fmt.Errorf("waiting for the reply: %w", err)
	}
	frame := make([]byte, length)
	if _, err := io.ReadFull(c.conn, frame); err != nil {
		return nil, fmt.Errorf("reading the reply: %w", err)
	}
	r := kbin.Reader{Src: frame}
	if id := r.Int32(); id != c.correlationID {
		return nil, fmt.Errorf("the reply has correlation id %d, not %d", id, c.correlationID)
	}
	if tagged {
		kmsg.SkipTags(&r)
	}
	return r.Src, r.Complete()
}
