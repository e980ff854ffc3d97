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

	"github.com/sluice/sluice/protocol"
)

// smallWriteBytes is the most that is copied to save a write, and the largest buffer that is kept.
const smallWriteBytes = 16 << 10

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

	start := len(c.unwritten)
	out := appendHeader(c.unwritten, p)
	body, tail := p.raw.Body, p.raw.Body
	p.raw.Body = nil
	if p.typed != nil {
		headerEnd := len(out)
		out = p.typed.AppendTo(out)
		body = out[headerEnd:]
	} else if len(out)+len(body) <= smallWriteBytes {
		out, tail = append(out, body...), nil
	}
	length := len(out) - start - protocol.PrefixBytes + len(tail)
	if length > math.MaxInt32 || len(p.raw.ClientID) > math.MaxInt16 {
		return c.end(fmt.Errorf("a request of %d bytes, or its client id, is too long for a frame", length))
	}
	binary.BigEndian.PutUint32(out[start:], uint32(length))

	p.hasReply = protocol.ExpectsReply(p.raw.API.Key, p.raw.Version, body)
	othersAwait, err := c.expect(p)
	if err != nil {
		return err
	}
	if p.raw.More && len(tail) == 0 && len(out) <= smallWriteBytes {
		c.unwritten = out
		return nil
	}
	c.writeErr = c.flush(out, tail)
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

func (c *Conn) flush(out, tail []byte) (err error) {
	if len(tail) == 0 {
		_, err = c.stream.Write(out)
	} else {
		_, err = (&net.Buffers{out, tail}).WriteTo(c.stream)
	}
	if cap(out) <= 2*smallWriteBytes { // append rounds up
		c.unwritten = out
	}
	c.unwritten = c.unwritten[:0]
	return err
}
