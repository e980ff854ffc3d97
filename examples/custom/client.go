package main

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/reactor/client"
)

const (
	networkTimeout = 10 * time.Second
	maxReplyBytes  = 64 << 10
)

var (
	errFull    = errors.New("the server holds too many messages")
	errTooLong = errors.New("a mailbox name or message may have at most 32767 bytes")
)

// mailClient encodes the bodies of our API. The connection deals with everything around them.
type mailClient struct{ conn *client.Conn }

func dial(addr, id string) (*mailClient, error) {
	ctx, cancel := context.WithTimeout(context.Background(), networkTimeout)
	defer cancel()
	conn, err := client.Dialer{ClientID: id, MaxReplyBytes: maxReplyBytes}.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	return &mailClient{conn}, nil
}

func (c *mailClient) close() { c.conn.Close() }

func (c *mailClient) put(mailbox, message string) error {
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

func (c *mailClient) take(mailbox string, wait time.Duration) (message string, found bool, err error) {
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

func (c *mailClient) call(api protocol.API, body []byte, wait time.Duration) (*kbin.Reader, error) {
	ctx, cancel := context.WithTimeout(context.Background(), wait+networkTimeout)
	defer cancel()
	reply, err := c.conn.Raw(ctx, api.Key, api.MaxVersion, body)
	return &kbin.Reader{Src: reply}, err
}
