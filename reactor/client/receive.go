package client

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// await returns when p has its reply or never will. Whoever waits while nobody is reading becomes
// the reader, and reads for everyone until its own reply has come.
func (c *Conn) await(p *Pending) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !p.done {
		switch {
		case c.reading:
			c.changed.Wait()
		case c.err != nil:
			return c.err
		default:
			c.readNext()
		}
	}
	return nil
}

// readNext is called with c.mu held, and lets go of it meanwhile.
func (c *Conn) readNext() {
	c.reading = true
	c.mu.Unlock()
	p, body, err := c.readReply()
	if err != nil {
		_ = c.end(err)
	} else if p.raw.Arrived != nil {
		p.raw.Arrived(body)
	}
	c.mu.Lock()
	c.reading = false
	if err == nil {
		c.awaiting.Pop()
		p.reply, p.done = body, true
	}
	c.changed.Broadcast()
}

func (c *Conn) readReply() (p *Pending, body []byte, err error) {
	size, correlationID, err := c.readHead()
	if err != nil {
		return nil, nil, err
	}
	p = c.oldest()
	if p == nil || p.correlationID != correlationID {
		return nil, nil, fmt.Errorf("a reply has correlation id %d, which was not due", correlationID)
	}
	body, err = p.allocate(size)
	if err != nil {
		return nil, nil, err
	}
	if body == nil && size > 0 {
		_, err = c.in.Discard(size)
		return p, nil, err
	}
	if _, err := io.ReadFull(c.in, body); err != nil {
		return nil, nil, fmt.Errorf("reading a reply: %w", err)
	}
	// The header of ApiVersions never has tags, so that any client can read it (KIP-511).
	if !p.raw.API.IsFlexible(p.raw.Version) || p.raw.API.Key == kmsg.ApiVersions.Int16() {
		return p, body, nil
	}
	header := kbin.Reader{Src: body}
	for tags := header.Uvarint(); tags > 0 && header.Ok(); tags-- {
		header.Uvarint()
		header.Span(int(header.Uvarint()))
	}
	if !header.Ok() {
		return nil, nil, fmt.Errorf("a %s reply has a malformed header", p.raw.API.Name())
	}
	return p, header.Src, nil
}

// readHead returns a reply's correlation id, and the size of what follows it.
func (c *Conn) readHead() (size int, correlationID int32, err error) {
	if c.in == nil {
		c.in = bufio.NewReader(c.stream)
	}
	prefix, id := c.head[:4], c.head[4:]
	if _, err := io.ReadFull(c.in, prefix); err != nil {
		return 0, 0, fmt.Errorf("the connection closed: %w", err)
	}
	length := int64(binary.BigEndian.Uint32(prefix))
	limit := cmp.Or(c.dialer.MaxReplyBytes, defaultMaxReplyBytes)
	if length > int64(limit) {
		return 0, 0, fmt.Errorf("a reply of %d bytes is over the limit of %d; does the listener expect TLS?",
			length, limit)
	}
	if length < int64(len(id)) {
		return 0, 0, fmt.Errorf("a reply of %d bytes is too short for a header", length)
	}
	if _, err := io.ReadFull(c.in, id); err != nil {
		return 0, 0, fmt.Errorf("reading a reply: %w", err)
	}
	return int(length) - len(id), int32(binary.BigEndian.Uint32(id)), nil
}

func (c *Conn) oldest() *Pending {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.awaiting.Len() == 0 {
		return nil
	}
	return c.awaiting.At(0)
}

func (p *Pending) decode() (kmsg.Response, error) {
	key, version := p.raw.API.Key, p.raw.Version
	var resp kmsg.Response
	if p.typed != nil {
		resp = p.typed.ResponseKind()
	} else {
		resp = kmsg.ResponseForKey(key)
	}
	if resp == nil {
		return nil, fmt.Errorf("the reply to key %d has no known schema; ask for its Body", key)
	}
	resp.SetVersion(version)
	if !p.hasReply {
		return resp, nil
	}
	if key == kmsg.ApiVersions.Int16() && (&kbin.Reader{Src: p.reply}).Int16() == kerr.UnsupportedVersion.Code {
		resp.SetVersion(0) // this refusal comes in the one version that every client knows
	}
	if err := resp.ReadFrom(p.reply); err != nil {
		return nil, fmt.Errorf("malformed %s v%d reply: %w", p.raw.API.Name(), version, err)
	}
	return resp, nil
}
