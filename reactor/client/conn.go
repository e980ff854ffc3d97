package client

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/buffer"
	"github.com/sluice/sluice/internal/fifo"
	"github.com/sluice/sluice/protocol"
)

// Conn is a connection, and a [kmsg.Requestor]. It starts no goroutine. It is safe for concurrent
// use, and concurrent calls are pipelined.
//
// A call that fails closes the connection, and so does the end of a call's context, because the
// stream is then out of step. An error code within a reply is not a failure.
type Conn struct {
	dialer Dialer
	addr   string
	socket net.Conn // closed directly, since closing a TLS stream can block on a write
	stream net.Conn
	close  func() // Close, bound once so that a call need not allocate it

	writing       sync.Mutex // held while a request is written or the login renewed; guards this group
	correlationID int32
	renewAt       time.Time // zero if the login lasts for good
	scratch       []byte
	held          *buffer.Buffer // requests that wait to share a write
	writeErr      error

	// These belong to the goroutine that has set reading.
	in   *bufio.Reader
	head [8]byte

	mu       sync.Mutex
	changed  sync.Cond // a reply has come, or the reader has left
	awaiting fifo.Queue[*Pending]
	reading  bool
	err      error // why the connection ended

	stopLogin context.CancelFunc // of the latest; guarded by mu
}

func newConn(d Dialer, socket net.Conn, addr string) *Conn {
	c := &Conn{dialer: d, addr: addr, socket: socket, stream: socket}
	c.changed.L = &c.mu
	c.close = c.Close
	return c
}

// Request sends req in the version that it is set to, and decodes the reply, which is the caller's
// to keep. Produce with acks=0 gets an empty response as soon as it has been written. The headers
// are those of [Conn.Raw], so a custom API whose headers have tagged fields needs [Conn.SendRaw].
func (c *Conn) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	return c.roundTrip(ctx, c.typed(req))
}

// lendable holds the buffers that Borrow lends.
var lendable = sync.Pool{New: func() any { return new([]byte) }}

// Borrow is Request for large, frequent replies. Their byte fields are valid until release is called.
func (c *Conn) Borrow(ctx context.Context, req kmsg.Request) (resp kmsg.Response, release func(), err error) {
	p := c.typed(req)
	p.borrows = true
	resp, err = c.roundTrip(ctx, p)
	if err != nil {
		return nil, nil, err
	}
	return resp, p.giveBack, nil
}

// Raw sends a request's body and returns the reply's, which is the caller's to keep. The headers have
// tagged fields where Kafka's rule for the key says so, and never for a custom key.
func (c *Conn) Raw(ctx context.Context, key, version int16, body []byte) ([]byte, error) {
	p := c.raw(RawRequest{API: protocol.API{Key: key}, Version: version, ClientID: c.dialer.ClientID, Body: body})
	err := c.within(ctx, func() error { return c.exchange(ctx, p) })
	if err != nil {
		return nil, err
	}
	return p.reply, nil
}

// Send writes req and returns without waiting for its reply. Replies may be waited for in any order.
// A server stops reading when too many of its replies lie unread, so bound the requests in flight.
func (c *Conn) Send(ctx context.Context, req kmsg.Request) (*Pending, error) {
	return c.start(ctx, c.typed(req))
}

// RawRequest is a request that is already encoded, with the controls that a proxy needs.
type RawRequest struct {
	// API gives the key, and says whether the headers have tagged fields.
	API protocol.API

	// Version is the one that Body is encoded in.
	Version int16

	// ClientID is used in place of the Dialer's.
	ClientID string

	// Body is not used after SendRaw has returned.
	Body []byte

	// More promises that another request is sent at once, so that up to 128 KiB may be held back to
	// share its write.
	More bool

	// Allocate, if set, returns size bytes to read the reply into. It is called when the reply starts
	// to arrive. While it blocks, no reply is read. If it returns nil, the reply is skipped and has a
	// nil body. An error from it closes the connection.
	Allocate func(size int) ([]byte, error)

	// Arrived, if set, is given the reply's body by the goroutine that read it, before any later reply
	// is read. It is not called if the connection ends first, and must not wait for the connection.
	Arrived func(body []byte)
}

// SendRaw is Send for a request that is already encoded.
func (c *Conn) SendRaw(ctx context.Context, req RawRequest) (*Pending, error) {
	return c.start(ctx, c.raw(req))
}

// Watch reads replies as they come until the connection ends, and returns why it did. Without it a
// connection is read only while a reply is waited for, so a close goes unnoticed until then.
func (c *Conn) Watch() error {
	return c.describe(c.await(new(Pending))) // a reply that never comes
}

// CloseWrite tells the server that no more requests will come. Replies can still be read.
func (c *Conn) CloseWrite() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	stream, ok := c.stream.(interface{ CloseWrite() error })
	if !ok {
		return c.describe(errors.ErrUnsupported)
	}
	return stream.CloseWrite()
}

// Detach returns the stream, secured and logged in, to a caller that frames its own requests from
// now on. No reply may be due. The Conn must not be used again, and the login is not renewed.
func (c *Conn) Detach() net.Conn { return c.stream }

// Close ends the connection and any call in progress.
func (c *Conn) Close() { _ = c.end(net.ErrClosed) }

// end closes the connection, and returns the first cause that it was given.
func (c *Conn) end(cause error) error {
	c.mu.Lock()
	c.err = cmp.Or(c.err, cause)
	cause = c.err
	if c.stopLogin != nil {
		c.stopLogin()
	}
	c.mu.Unlock()
	_ = c.socket.Close()
	return cause
}

// within runs use. The end of ctx closes the connection, which is what interrupts every wait.
func (c *Conn) within(ctx context.Context, use func() error) error {
	if ctx.Err() != nil {
		c.Close()
		return c.describe(ctx.Err())
	}
	if ctx.Done() != nil {
		stop := context.AfterFunc(ctx, c.close)
		defer stop()
	}
	if err := use(); err != nil {
		return c.describe(cmp.Or(ctx.Err(), err))
	}
	return nil
}

func (c *Conn) describe(err error) error { return fmt.Errorf("%s: %w", c.addr, err) }

func (c *Conn) start(ctx context.Context, p *Pending) (*Pending, error) {
	if err := c.within(ctx, func() error { return c.send(ctx, p) }); err != nil {
		return nil, err
	}
	return p, nil
}

func (c *Conn) exchange(ctx context.Context, p *Pending) error {
	if err := c.send(ctx, p); err != nil {
		return err
	}
	return c.await(p)
}

func (c *Conn) roundTrip(ctx context.Context, p *Pending) (kmsg.Response, error) {
	if err := c.within(ctx, func() error { return c.exchange(ctx, p) }); err != nil {
		return nil, err
	}
	return p.response()
}

// Pending is a request that has been sent.
type Pending struct {
	conn          *Conn
	raw           RawRequest
	typed         kmsg.Request // if set, it is encoded in place of raw.Body
	correlationID int32
	hasReply      bool
	borrows       bool
	lent          *[]byte

	// Guarded by conn.mu until done is set.
	done  bool
	reply []byte // nil if none was due
}

func (c *Conn) raw(req RawRequest) *Pending { return &Pending{conn: c, raw: req} }

func (c *Conn) typed(req kmsg.Request) *Pending {
	p := c.raw(RawRequest{API: protocol.API{Key: req.Key()}, Version: req.GetVersion(), ClientID: c.dialer.ClientID})
	p.typed = req
	return p
}

// Body waits for the reply and returns what follows its header, or nil if no reply was due.
func (p *Pending) Body(ctx context.Context) ([]byte, error) {
	if err := p.conn.within(ctx, func() error { return p.conn.await(p) }); err != nil {
		return nil, err
	}
	return p.reply, nil
}

// Response waits for the reply and decodes it.
func (p *Pending) Response(ctx context.Context) (kmsg.Response, error) {
	if _, err := p.Body(ctx); err != nil {
		return nil, err
	}
	return p.response()
}

func (p *Pending) response() (kmsg.Response, error) {
	resp, err := p.decode()
	if err != nil {
		p.conn.Close()
		return nil, p.conn.describe(err)
	}
	return resp, nil
}

func (p *Pending) allocate(size int) ([]byte, error) {
	switch {
	case p.raw.Allocate != nil:
		return p.raw.Allocate(size)
	case p.borrows: // only now, so that a long poll holds nothing
		p.lent = lendable.Get().(*[]byte)
		*p.lent = slices.Grow((*p.lent)[:0], size)[:size]
		return *p.lent, nil
	}
	return make([]byte, size), nil
}

func (p *Pending) giveBack() {
	if p.lent != nil {
		lendable.Put(p.lent)
		p.lent = nil
	}
}
