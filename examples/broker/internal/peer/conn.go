// Package peer is the client that one node uses to call another: a single connection that carries
// one request at a time. It does no retrying or routing, which its callers know better.
package peer

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/sluice/sluice/protocol"
)

// DefaultMaxReplyBytes is the limit on a reply when the Dialer sets none.
const DefaultMaxReplyBytes = 128 << 20

const maxScratchBytes = 16 << 10

// Dialer makes connections. Its zero value dials in plain text and does not log in.
type Dialer struct {
	// TLS, if set, encrypts the connection. An empty ServerName is taken from the address.
	TLS *tls.Config

	// SASL, if set, is called for each login, so that it can give the current password.
	SASL func() sasl.Mechanism

	ClientID string

	// MaxReplyBytes bounds a reply. A larger one closes the connection.
	MaxReplyBytes int
}

// Conn is safe for concurrent use: calls take turns. Any failure of an exchange closes it,
// including the end of its context, because the stream is then out of step.
type Conn struct {
	dialer Dialer
	addr   string
	socket net.Conn // closed directly, since closing a TLS stream can block on a write
	stream net.Conn
	turn   chan struct{}

	// Guarded by turn.
	correlationID int32
	renewAt       time.Time             // zero if the login lasts for good
	allocate      func(size int) []byte // for the reply, if it is not the caller's to keep
	scratch       []byte                // the last small request
}

// Dial connects and logs in. The context bounds only that.
func (d Dialer) Dial(ctx context.Context, addr string) (*Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &Conn{dialer: d, addr: addr, socket: socket, stream: socket, turn: make(chan struct{}, 1)}
	if err := c.withTurn(ctx, func() error { return c.open(ctx) }); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Conn) open(ctx context.Context) error {
	if c.dialer.TLS != nil {
		config := c.dialer.TLS.Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(c.addr) // it has just been dialled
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

// Close ends the connection and any call in progress.
func (c *Conn) Close() { _ = c.socket.Close() }

// Request sends req at the version that it is set to, and decodes the reply, which keeps its bytes.
func (c *Conn) Request(ctx context.Context, req kmsg.Request) (resp kmsg.Response, err error) {
	err = c.call(ctx, func() (err error) {
		resp, err = c.request(req)
		return err
	})
	return resp, err
}

// replies holds the buffers that Borrow lends.
var replies = sync.Pool{New: func() any { return new([]byte) }}

// Borrow is Request for large, frequent replies. Their byte fields are valid until release is called.
func (c *Conn) Borrow(ctx context.Context, req kmsg.Request) (resp kmsg.Response, release func(), err error) {
	var lent *[]byte
	err = c.call(ctx, func() (err error) {
		c.allocate = func(size int) []byte { // only now, so that a long poll holds nothing
			lent = replies.Get().(*[]byte)
			*lent = slices.Grow((*lent)[:0], size)[:size]
			return *lent
		}
		resp, err = c.request(req)
		c.allocate = nil
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return resp, func() { replies.Put(lent) }, nil
}

// Raw sends a body and returns the reply's, which is the caller's to keep.
// The headers have tagged fields only where Kafka's rule for the key says so.
func (c *Conn) Raw(ctx context.Context, key, version int16, body []byte) (reply []byte, err error) {
	err = c.call(ctx, func() (err error) {
		reply, err = c.exchange(key, version, func(dst []byte) []byte { return append(dst, body...) })
		return err
	})
	return reply, err
}

func (c *Conn) call(ctx context.Context, exchange func() error) error {
	return c.withTurn(ctx, func() error {
		if !c.renewAt.IsZero() && time.Now().After(c.renewAt) {
			if err := c.logIn(ctx); err != nil {
				return err
			}
		}
		return exchange()
	})
}

func (c *Conn) withTurn(ctx context.Context, use func() error) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		c.Close()
		return fmt.Errorf("%s: %w", c.addr, ctx.Err())
	}
	stop := context.AfterFunc(ctx, c.Close)
	err := ctx.Err()
	if err == nil {
		err = use()
	}
	stop()
	if err != nil {
		c.Close()
		return fmt.Errorf("%s: %w", c.addr, cmp.Or(ctx.Err(), err))
	}
	return nil
}

func (c *Conn) request(req kmsg.Request) (kmsg.Response, error) {
	body, err := c.exchange(req.Key(), req.GetVersion(), req.AppendTo)
	if err != nil {
		return nil, err
	}
	resp := req.ResponseKind()
	resp.SetVersion(req.GetVersion())
	if err := resp.ReadFrom(body); err != nil {
		return nil, fmt.Errorf("malformed %s v%d reply: %w", kmsg.NameForKey(req.Key()), req.GetVersion(), err)
	}
	return resp, nil
}

func (c *Conn) exchange(key, version int16, appendBody func([]byte) []byte) ([]byte, error) {
	c.correlationID++
	flexible := protocol.API{Key: key}.IsFlexible(version)
	frame := kbin.AppendInt32(c.scratch[:0], 0) // the length
	frame = kbin.AppendInt16(frame, key)
	frame = kbin.AppendInt16(frame, version)
	frame = kbin.AppendInt32(frame, c.correlationID)
	frame = kbin.AppendString(frame, c.dialer.ClientID)
	if flexible {
		frame = append(frame, 0) // no tagged fields
	}
	frame = appendBody(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	if cap(frame) <= maxScratchBytes {
		c.scratch = frame
	}
	if _, err := c.stream.Write(frame); err != nil {
		return nil, err
	}

	reply, err := c.readFrame()
	if err != nil {
		return nil, err
	}
	reader := kbin.Reader{Src: reply}
	correlationID := reader.Int32()
	if flexible && key != kmsg.ApiVersions.Int16() { // whose header never has tags (KIP-511)
		for tags := reader.Uvarint(); tags > 0 && reader.Ok(); tags-- {
			reader.Uvarint()
			reader.Span(int(reader.Uvarint()))
		}
	}
	if !reader.Ok() || correlationID != c.correlationID {
		return nil, errors.New("the reply's header is malformed, or answers another request")
	}
	return reader.Src, nil
}

func (c *Conn) readFrame() ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(c.stream, prefix[:]); err != nil {
		return nil, err
	}
	size, limit := int64(binary.BigEndian.Uint32(prefix[:])), cmp.Or(c.dialer.MaxReplyBytes, DefaultMaxReplyBytes)
	if size > int64(limit) {
		return nil, fmt.Errorf("a reply of %d bytes is over the limit of %d; does the listener expect TLS?", size, limit)
	}
	var frame []byte
	if c.allocate != nil {
		frame = c.allocate(int(size))
	} else {
		frame = make([]byte, size)
	}
	_, err := io.ReadFull(c.stream, frame)
	return frame, err
}
