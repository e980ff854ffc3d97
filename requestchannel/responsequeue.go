package requestchannel

import (
	"sync"

	"github.com/sluice/sluice/internal/fifo"
)

// ResponseQueue is one processor's list of connections that need it: they have replies that the
// socket would not take, may be read again, are new, or are closing. A connection is listed at
// most once, which bounds the queue, and the processor works out the rest with [Conn.Poll].
type ResponseQueue struct {
	wake func()

	mu     sync.Mutex
	conns  fifo.Queue[*Conn]
	awake  bool // wake has been called since the queue was last emptied
	closed bool
}

// NewResponseQueue returns a queue that calls wake, which must not block, when it needs a Take.
func NewResponseQueue(wake func()) *ResponseQueue { return &ResponseQueue{wake: wake} }

func (q *ResponseQueue) post(c *Conn) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return false
	}
	q.conns.Push(c)
	if !q.awake {
		q.awake = true
		q.wake() // under the lock, so that it cannot follow Close
	}
	return true
}

// Take fills dst, up to its capacity, with connections to attend to. If more remain, it asks for
// another Take by way of wake, so that the processor's sockets get a turn in between.
func (q *ResponseQueue) Take(dst []*Conn) []*Conn {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(dst) < cap(dst) && q.conns.Len() > 0 {
		c := q.conns.Pop()
		c.posted.Store(false)
		dst = append(dst, c)
	}
	if q.awake = q.conns.Len() > 0; q.awake {
		q.wake()
	}
	return dst
}

// Close ends the calls to wake and returns the connections still listed. Those that remain open
// must be moved to another queue.
func (q *ResponseQueue) Close() (listed []*Conn) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	for q.conns.Len() > 0 {
		c := q.conns.Pop()
		c.posted.Store(false)
		listed = append(listed, c)
	}
	return listed
}

// Notify asks the connection's processor to attend to it. It may be called from any goroutine.
func (c *Conn) Notify() {
	for c.posted.CompareAndSwap(false, true) {
		q := c.responses.Load()
		if q.post(c) {
			return
		}
		c.posted.Store(false)
		if c.responses.Load() == q {
			return // a MoveTo is still to come, or the connection is gone
		}
	}
}

// MoveTo gives the connection to the processor that owns q.
func (c *Conn) MoveTo(q *ResponseQueue) {
	c.responses.Store(q)
	c.Notify()
}
