package load

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

// replyTimeout is how long past its planned end a run waits for replies.
const replyTimeout = 30 * time.Second

// ErrWrongReply marks bytes that differ from the expected reply.
var ErrWrongReply = errors.New("wrong reply")

// conn sends rounds: depth requests in one write, then all of their replies.
type conn struct {
	net.Conn
	sender   *sender
	exchange Exchange
	depth    int
	lastID   uint32

	requests, want []byte // one round's frames, end to end
	got            []byte
}

func dial(ctx context.Context, addr string, exchange Exchange, depth int) (*conn, error) {
	dialer := net.Dialer{Timeout: replyTimeout, KeepAlive: -1}
	socket, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	tcp := socket.(*net.TCPConn)
	// Close with a reset: in TIME_WAIT, a few runs of 10,000 connections would
	// use up the local ports.
	if err := tcp.SetLinger(0); err != nil {
		return nil, errors.Join(err, tcp.Close())
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, tcp.Close())
	}
	if exchange.tls != nil {
		secured := tls.Client(tcp, exchange.tls)
		handshake, cancel := context.WithTimeout(ctx, replyTimeout)
		defer cancel()
		if err := secured.HandshakeContext(handshake); err != nil {
			return nil, errors.Join(err, tcp.Close())
		}
		socket = secured
	}
	requests := bytes.Repeat(exchange.request, depth)
	return &conn{
		Conn:     socket,
		sender:   newSender(raw, socket, requests),
		exchange: exchange,
		depth:    depth,
		requests: requests,
		want:     bytes.Repeat(exchange.reply, depth),
		got:      make([]byte, depth*len(exchange.reply)+1), // the spare byte catches a surplus
	}, nil
}

func (c *conn) round() error {
	for i := range c.depth {
		c.lastID++
		binary.BigEndian.PutUint32(c.requests[i*len(c.exchange.request)+requestCorrelationID:], c.lastID)
		binary.BigEndian.PutUint32(c.want[i*len(c.exchange.reply)+replyCorrelationID:], c.lastID)
	}
	if err := c.sender.sendAndWait(); err != nil {
		return err
	}
	// Compare after each read, or a reply that is too short would look like a stall.
	for have := 0; have < len(c.want); {
		n, err := c.Read(c.got[have:])
		if !bytes.HasPrefix(c.want[have:], c.got[have:have+n]) {
			return c.explain(c.got[:have+n])
		}
		if have += n; err != nil {
			return fmt.Errorf("after %d of %d replies: %w", have/len(c.exchange.reply), c.depth, err)
		}
	}
	return nil
}

// explain names the first field in which got departs from the expected replies.
func (c *conn) explain(got []byte) error {
	for want := range slices.Chunk(c.want, len(c.exchange.reply)) {
		fields := []struct {
			name       string
			start, end int
		}{
			{"length", 0, replyCorrelationID},
			{"correlation id", replyCorrelationID, replyBody},
			{"body", replyBody, len(want)},
		}
		for _, f := range fields {
			field := got[min(f.start, len(got)):min(f.end, len(got))]
			if !bytes.HasPrefix(want[f.start:f.end], field) {
				return fmt.Errorf("%w: %s is %#x, want %#x", ErrWrongReply, f.name, field, want[f.start:f.end])
			}
		}
		got = got[min(len(want), len(got)):]
	}
	return fmt.Errorf("%w: bytes follow the last reply", ErrWrongReply)
}
