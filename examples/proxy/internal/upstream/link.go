package upstream

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// stallTimeout is how long a write or a reply may take, beyond any wait that was asked for.
	stallTimeout = 30 * time.Second

	// windowBytes is how far requests without replies may run ahead of the socket.
	windowBytes = 64 << 10

	// exchangeBytes is added to each frame's size, so that the window bounds their count as well.
	exchangeBytes = 256

	// Replies longer than smallReplyBytes wait for room, of which a broker has maxReplyBytes.
	smallReplyBytes = 64 << 10
	maxReplyBytes   = 128 << 20
)

var (
	errHungUp = errors.New("it closed the connection")
	errClosed = errors.New("the link is closed")
)

// A Link is one pipelined connection to a broker. Its own goroutines dial, write and read, so none
// of its methods waits for the network.
type Link struct {
	dialer *Dialer
	broker *Broker
	ctx    context.Context
	cut    context.CancelCauseFunc
	work   chan struct{} // tells the writer to look at unsent and closed

	mu            sync.Mutex
	conn          *net.TCPConn
	correlationID int32
	unsent        []*Exchange
	unsentBytes   int
	awaiting      []*Exchange // replies are due in this order
	unconfirmed   bool        // a request without a reply may not have been read yet
	closed, ended bool
}

// Open starts to connect to a broker. If the link ends before it is closed, broken is told why.
func (d *Dialer) Open(broker *Broker, broken func(error)) *Link {
	l := &Link{dialer: d, broker: broker, work: make(chan struct{}, 1)}
	l.ctx, l.cut = context.WithCancelCause(d.ctx)
	d.links.Go(func() {
		l.run()
		if closed := l.failRemaining(); !closed {
			broken(l.failure())
		}
	})
	return l
}

// Send queues a copy of req, which takes about sizeHint bytes. Done is called once, perhaps before
// Send returns, and must not block: when the reply has come or the link has failed, or for a
// request without a reply, when there is room for another. The sender bounds the queue by bounding
// its exchanges that are not done.
func (l *Link) Send(req kmsg.Request, clientID string, sizeHint int, done func()) *Exchange {
	const headerBytes = 15
	x := &Exchange{link: l, expectsReply: expectsReply(req), patience: patience(req), done: done}
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))
	x.frame = formatter.AppendRequest(make([]byte, 0, headerBytes+len(clientID)+sizeHint), req, 0)

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		x.finish(l.failure())
		return x
	}
	l.correlationID++
	x.correlationID = l.correlationID
	binary.BigEndian.PutUint32(x.frame[8:], uint32(x.correlationID)) // after length, key and version
	l.unsent = append(l.unsent, x)
	l.unsentBytes += len(x.frame) + exchangeBytes
	if !x.expectsReply {
		l.unconfirmed = true
		if l.unsentBytes <= windowBytes {
			x.finish(nil)
		}
	}
	l.rouseWriter()
	return x
}

// Close ends the link once all that was sent has been written. After acks=0 writes it also waits
// for the broker to hang up: a reply that met a closed socket would reset the connection, and
// destroy unread writes that their producer counts as delivered.
func (l *Link) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.ended {
		return
	}
	l.closed = true
	if !l.dialer.lingering.TryAcquire(1) {
		l.cut(errClosed)
		return
	}
	deadline := time.AfterFunc(stallTimeout, func() { l.cut(errClosed) })
	context.AfterFunc(l.ctx, func() {
		deadline.Stop()
		l.dialer.lingering.Release(1)
	})
	l.rouseWriter()
}

func (l *Link) rouseWriter() {
	select {
	case l.work <- struct{}{}:
	default:
	}
}

// run returns with the link cut, and its socket closed.
func (l *Link) run() {
	conn, err := l.broker.dial(l.ctx)
	if err != nil {
		l.cut(err)
		return
	}
	l.conn = conn
	var helpers sync.WaitGroup
	helpers.Go(l.writeRequests)
	helpers.Go(func() {
		for replies := bufio.NewReader(conn); l.ctx.Err() == nil; {
			if err := l.readReply(replies); err != nil {
				l.cut(fmt.Errorf("%s: %w", conn.RemoteAddr(), err))
			}
		}
	})
	<-l.ctx.Done()
	_ = conn.Close()
	helpers.Wait()
}

func (l *Link) writeRequests() {
	for {
		select {
		case <-l.work:
		case <-l.ctx.Done():
			return
		}
		batch, frames, last := l.nextBatch()
		_ = l.conn.SetWriteDeadline(time.Now().Add(stallTimeout))
		written, err := frames.WriteTo(l.conn)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			l.cut(err)
		}
		if err != nil {
			return // the reader meets any other failure too, after the replies that came before it
		}
		l.finishBatch(batch, int(written))
		if last {
			l.endOutput()
			return
		}
	}
}

func (l *Link) endOutput() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unconfirmed {
		_ = l.conn.CloseWrite()
	} else {
		l.cut(errClosed)
	}
}

// nextBatch returns what there is to write. Its replies are due from now, since the first may come
// while the last request is still being written.
func (l *Link) nextBatch() (batch []*Exchange, frames net.Buffers, last bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, x := range l.unsent {
		frames, x.frame = append(frames, x.frame), nil
		if x.expectsReply {
			if l.awaiting = append(l.awaiting, x); len(l.awaiting) == 1 {
				l.setReplyDeadline()
			}
		}
	}
	return l.unsent, frames, l.closed
}

func (l *Link) finishBatch(batch []*Exchange, written int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, x := range batch {
		if !x.expectsReply {
			x.finish(nil)
		}
	}
	l.unsent = append([]*Exchange(nil), l.unsent[len(batch):]...)
	l.unsentBytes -= written + len(batch)*exchangeBytes
}

// setReplyDeadline times only the oldest request, because a broker serves them one at a time.
func (l *Link) setReplyDeadline() {
	var deadline time.Time
	if len(l.awaiting) > 0 {
		deadline = time.Now().Add(l.awaiting[0].patience)
	}
	_ = l.conn.SetReadDeadline(deadline)
}

// readReply is waiting even when no reply is due, which is how a close is noticed at once.
func (l *Link) readReply(src io.Reader) error {
	var head [8]byte
	if _, err := io.ReadFull(src, head[:]); errors.Is(err, io.EOF) {
		return errHungUp
	} else if err != nil {
		return err
	}
	size, correlationID := int64(binary.BigEndian.Uint32(head[:]))-4, int32(binary.BigEndian.Uint32(head[4:]))
	if size < 0 || size > maxReplyBytes {
		return fmt.Errorf("it announced a reply of %d bytes and the limit is %d; is it a plain-text Kafka listener?", size+4, maxReplyBytes)
	}
	if !l.isDue(correlationID) {
		return fmt.Errorf("it sent a reply with correlation id %d, which was not due", correlationID)
	}
	var room int64
	if size > smallReplyBytes {
		room = size
		if err := l.broker.replyRoom.Acquire(l.ctx, room); err != nil {
			return err
		}
		_ = l.conn.SetReadDeadline(time.Now().Add(stallTimeout))
	}
	reply := make([]byte, size)
	if _, err := io.ReadFull(src, reply); err != nil {
		l.broker.replyRoom.Release(room)
		return err
	}
	l.deliver(reply, room)
	return nil
}

func (l *Link) isDue(correlationID int32) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.awaiting) > 0 && l.awaiting[0].correlationID == correlationID
}

func (l *Link) deliver(reply []byte, room int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	x := l.awaiting[0]
	l.awaiting[0], l.awaiting = nil, l.awaiting[1:]
	l.setReplyDeadline()
	if x.released {
		l.broker.replyRoom.Release(room)
	} else {
		x.reply, x.room = reply, room
	}
	x.finish(nil)
}

func (l *Link) failRemaining() (closed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, x := range append(l.awaiting, l.unsent...) {
		x.finish(l.failure())
	}
	l.unsent, l.awaiting, l.ended = nil, nil, true
	return l.closed
}

func (l *Link) failure() error { return fmt.Errorf("upstream: %w", context.Cause(l.ctx)) }
