package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sluice/sluice/protocol"
)

const (
	networkTimeout = 10 * time.Second
	maxReplyBytes  = 64 << 10
)

var (
	errFull    = errors.New("the server holds too many messages")
	errTooLong = errors.New("a mailbox name or message may have at most 32767 bytes")
)

// client makes one call at a time.
type client struct {
	conn          net.Conn
	id            string
	correlationID int32
}

func dial(addr, id string) (*client, error) {
	conn, err := net.DialTimeout("tcp", addr, networkTimeout)
	if err != nil {
		return nil, err
	}
	return &client{conn: conn, id: id}, nil
}

func (c *client) close() { _ = c.conn.Close() }

func (c *client) put(mailbox, message string) error {
	if max(len(mailbox), len(message)) > math.MaxInt16 {
		return errTooLong
	}
	reply, err := c.call(putAPI, kbin.AppendString(kbin.AppendString(nil, mailbox), message), 0)
	if err != nil {
		return err
	}
	if stored := reply.Bool(); !stored && reply.Ok() {
		return errFull
	}
	return reply.Complete()
}

func (c *client) take(mailbox string, wait time.Duration) (message string, found bool, err error) {
	if len(mailbox) > math.MaxInt16 {
		return "", false, errTooLong
	}
	reply, err := c.call(takeAPI, kbin.AppendInt32(kbin.AppendString(nil, mailbox), int32(wait.Milliseconds())), wait)
	if err != nil {
		return "", false, err
	}
	if taken := reply.NullableString(); taken != nil {
		message, found = *taken, true
	}
	return message, found, reply.Complete()
}

// call is all the Kafka protocol that a client needs: a length, a header and a body, each way.
func (c *client) call(api protocol.API, body []byte, wait time.Duration) (*kbin.Reader, error) {
	if err := c.conn.SetDeadline(time.Now().Add(wait + networkTimeout)); err != nil {
		return nil, err
	}
	c.correlationID++
	request := kbin.AppendInt16(nil, api.Key)
	request = kbin.AppendInt16(request, api.MaxVersion)
	request = kbin.AppendInt32(request, c.correlationID)
	request = kbin.AppendString(request, c.id)
	if _, err := c.conn.Write(kbin.AppendBytes(nil, append(request, body...))); err != nil {
		return nil, err
	}

	var length uint32
	if err := binary.Read(c.conn, binary.BigEndian, &length); err != nil {
		return nil, fmt.Errorf("waiting for the reply: %w", err)
	}
	if length > maxReplyBytes {
		return nil, fmt.Errorf("a reply of %d bytes is too long for this API", length)
	}
	reply := &kbin.Reader{Src: make([]byte, length)}
	if _, err := io.ReadFull(c.conn, reply.Src); err != nil {
		return nil, fmt.Errorf("reading the reply: %w", err)
	}
	if id := reply.Int32(); id != c.correlationID {
		return nil, fmt.Errorf("the reply is to request %d, not %d", id, c.correlationID)
	}
	return reply, nil
}
