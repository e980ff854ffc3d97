package requestchannel

import (
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/buffer"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/protocol"
)

// batch is the frames that one read completed. They share a buffer, which is freed with the last
// of them. Once out of the inbox, a batch is touched only by the worker that holds the connection.
type batch struct {
	conn     *Conn
	next     *batch
	buf      *buffer.Buffer
	unread   []byte
	received clock.Instant
	kind     budget.Kind
	users    int           // the frames lent out, and one more while any is unread
	kept     bool          // a handler holds on to the buffer, so it must not be reused
	shared   *sharedBuffer // set once a frame has been held
}

// A sharedBuffer is freed by the last of its users, on any goroutine.
type sharedBuffer struct {
	buf   *buffer.Buffer
	users atomic.Int32
}

func (s *sharedBuffer) release() {
	if s.users.Add(-1) == 0 {
		buffer.Put(s.buf)
	}
}

// batchOverheadBytes keeps a flood of tiny reads from costing more than it is charged.
const batchOverheadBytes = 128

var batches = sync.Pool{New: func() any { return new(batch) }}

func newBatch(c *Conn, frames *buffer.Buffer, now clock.Instant) *batch {
	b := batches.Get().(*batch)
	*b = batch{conn: c, buf: frames, unread: frames.B, received: now, users: 1}
	b.kind = budget.Frames.Sized(len(frames.B) - protocol.PrefixBytes)
	c.charge(b.kind, b.cost())
	return b
}

func (b *batch) cost() int { return cap(b.buf.B) + batchOverheadBytes }

func (b *batch) release() {
	b.users--
	if b.users > 0 {
		return
	}
	c, kind, cost := b.conn, b.kind, b.cost()
	switch {
	case b.kept:
	case b.shared != nil:
		b.shared.release()
	default:
		buffer.Put(b.buf)
	}
	*b = batch{}
	batches.Put(b)
	c.charge(kind, -cost)
}

type batchList struct {
	head, tail *batch
	bytes      int
}

func (l *batchList) push(b *batch) {
	if l.head == nil {
		l.head = b
	} else {
		l.tail.next = b
	}
	l.tail = b
	l.bytes += b.cost()
}

func (l *batchList) pop() *batch {
	b := l.head
	if b == nil {
		return nil
	}
	l.head, b.next = b.next, nil
	if l.head == nil {
		l.tail = nil
	}
	l.bytes -= b.cost()
	return b
}

func (l *batchList) release() {
	for b := l.pop(); b != nil; b = l.pop() {
		b.release()
	}
}

// Frame is one request's bytes, without the length prefix, on loan until Release. Only the worker
// that holds the connection may call its methods.
//
// Deprecated: This is plumbing between Sluice's own packages, which a program has no need of.
type Frame struct {
	Bytes []byte
	batch *batch
}

// Received returns when the frame's last byte was read. The frame must still be on loan.
func (f *Frame) Received() clock.Instant { return f.batch.received }

// Keep leaves the bytes to the garbage collector, so that they stay valid after Release.
func (f *Frame) Keep() {
	if f.batch != nil {
		f.batch.kept = true
	}
}

// Hold keeps the bytes valid after Release, until letGo is called. The frame must still be on loan.
func (f *Frame) Hold() (letGo func()) {
	b := f.batch
	if b.shared == nil {
		b.shared = &sharedBuffer{buf: b.buf}
		b.shared.users.Store(1) // the batch
	}
	b.shared.users.Add(1)
	return sync.OnceFunc(b.shared.release)
}

// Release ends the loan. Further calls do nothing.
func (f *Frame) Release() {
	if f.batch == nil {
		return
	}
	if !f.batch.kept && f.batch.shared == nil {
		buffer.Scrub(f.Bytes)
	}
	f.batch.release()
	*f = Frame{}
}
