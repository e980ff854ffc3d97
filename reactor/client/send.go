package client

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/buffer"
	"github.com/sluice/sluice/protocol"
)

const (
	// scratchBytes is the largest request that is put together in the connection's own buffer.
	scratchBytes = 16 << 10

	// maxHeldBytes is the most that is held back to share a write. Up to here a copy is the cheaper.
	maxHeldBytes = 128 << 10
)

func (c *Conn) send(ctx context.Context, p *Pending) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if !c.renewAt.IsZero() && time.Now().After(c.renewAt) {
		if err := c.logIn(ctx); err != nil {
			return c.end(err)
		}
	}
	return c.write(p)
}

// write needs c.writing.
func (c *Conn) write(p *Pending) error {
	if c.writeErr != nil {
		return c.writeErr
	}
	c.correlationID = (c.correlationID + 1) & math.MaxInt32
	p.correlationID = c.correlationID

	head := appendHeader(c.scratch[:0], p)
	body, tail := p.raw.Body, p.raw.Body
	p.raw.Body = nil
	if p.typed != nil {
		headerEnd := len(head)
		head = p.typed.AppendTo(head)
		body = head[headerEnd:]
	} else if len(head)+len(body) <= scratchBytes {
		head, tail = append(head, body...), nil
	}
	if len(head) <= scratchBytes {
		c.scratch = head
	}
	length := len(head) - protocol.PrefixBytes + len(tail)
	if length > math.MaxInt32 || len(p.raw.ClientID) > math.MaxInt16 {
		return c.end(fmt.Errorf("a request of %d bytes, or its client id, is too long for a frame", length))
	}
	binary.BigEndian.PutUint32(head, uint32(length))

	p.hasReply = protocol.ExpectsReply(p.raw.API.Key, p.raw.Version, body)
	othersAwait, err := c.expect(p)
	if err != nil {
		return err
	}
	if p.raw.More && c.hold(head, tail) {
		return nil
	}
	c.writeErr = c.flush(head, tail)
	if c.writeErr != nil && !othersAwait { // or else their reader meets the failure, after their replies
		return c.end(c.writeErr)
	}
	return c.writeErr
}

func appendHeader(dst []byte, p *Pending) []byte {
	key, version := p.raw.API.Key, p.raw.Version
	dst = kbin.AppendInt32(dst, 0) // the length
	dst = kbin.AppendInt16(dst, key)
	dst = kbin.AppendInt16(dst, version)
	dst = kbin.AppendInt32(dst, p.correlationID)
	if key != kmsg.ControlledShutdown.Int16() || version != 0 { // the one request older than client ids
		dst = kbin.AppendString(dst, p.raw.ClientID)
	}
	if p.raw.API.IsFlexible(version) {
		dst = append(dst, 0) // no tagged fields
	}
	return dst
}

// expect comes before the write, because a server may answer before it has read all of a request.
func (c *Conn) expect(p *Pending) (othersAwait bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return false, fmt.Errorf("the connection is closed: %w", c.err)
	}
	othersAwait = c.awaiting.Len() > 0
	if p.hasReply {
		c.awaiting.Push(p)
	} else {
		p.done = true
	}
	return othersAwait, nil
}

// hold keeps a frame for the next flush, if there is room.
func (c *Conn) hold(head, tail []byte) bool {
	size := len(head) + len(tail)
	if c.held != nil {
		size += len(c.held.B)
	}
	if size > maxHeldBytes {
		return false
	}
	if c.held == nil {
		c.held = buffer.Get(size)
	}
	c.held = buffer.Grow(c.held, size)
	c.held.B = append(append(c.held.B, head...), tail...)
	return true
}

// flush writes what has been held, and then a frame.
func (c *Conn) flush(head, tail []byte) error {
	if c.held == nil && len(tail) == 0 {
		_, err := c.stream.Write(head)
		return err
	}
	pieces := make(net.Buffers, 0, 3)
	if c.held != nil {
		pieces = append(pieces, c.held.B)
		defer buffer.Put(c.held)
		c.held = nil
	}
	pieces = append(pieces, head)
	if len(tail) > 0 {
		pieces = append(pieces, tail)
	}
	_, err := pieces.WriteTo(c.stream)
	return err
}
