package requestchannel

import (
	"context"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/protocol"
)

// Peek returns the next request's frame without using it up, or false if there is none.
func (c *Conn) Peek() ([]byte, bool) {
	if c.current == nil {
		c.mu.Lock()
		wasFull := c.inbox.bytes >= readAheadBytes
		c.current = c.inbox.pop()
		resume := wasFull && c.inbox.bytes < readAheadBytes && c.paused.Load()
		c.mu.Unlock()
		if resume {
			c.Notify()
		}
		if c.current == nil {
			return nil, false
		}
	}
	return protocol.FirstFrame(c.current.unread), true
}

// Next lends out the frame that Peek returned.
func (c *Conn) Next() Frame {
	b := c.current
	frame := protocol.FirstFrame(b.unread)
	if b.unread = b.unread[protocol.PrefixBytes+len(frame):]; len(b.unread) == 0 {
		c.current = nil
	} else {
		b.users++
	}
	return Frame{Bytes: frame, batch: b}
}

// Claim is a call's case for running while the budget is short.
type Claim uint8

const (
	// Ordinary calls wait.
	Ordinary Claim = iota
	// Modest calls are small and likely to have small replies. They may use the last of the budget.
	Modest
	// Unblocking calls hold back their connection's other replies, and are not held up by those.
	Unblocking
)

// MayRun reports whether the budget allows a handler to start. If not, the connection is woken
// when it does.
func (c *Conn) MayRun(claim Claim) bool {
	var disregarded int64
	switch claim {
	case Modest:
		disregarded = c.ch.budget.eighths(3)
	case Unblocking:
		disregarded = c.held.Load()
	}
	if !c.ch.budget.overdrawn(disregarded) {
		return true
	}
	c.ch.budget.waitToRun(c)
	return false
}

// Charge adds to the bytes that the connection's calls hold, or takes from them.
func (c *Conn) Charge(delta int) { c.ch.budget.addResults(c, delta) }

// NewContext returns a context that ends when the connection is aborted or disconnected. One made
// after a disconnect, for the requests that were received before it, ends after the close grace.
func (c *Conn) NewContext() (ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancel != nil {
		c.cancel()
	}
	flags := c.Flags()
	if flags&Disconnected != 0 {
		ctx, c.cancel = context.WithTimeout(context.Background(), c.ch.Limits().CloseGrace)
	} else {
		ctx, c.cancel = context.WithCancel(context.Background())
	}
	if flags&Aborted != 0 {
		c.cancel()
	}
	return ctx
}

// Return ends a worker's run. Hungry says that another request could start, and unanswered that
// some call still awaits its reply. A connection with more to do goes to the back of the queue.
func (c *Conn) Return(hungry, unanswered bool, now clock.Instant) {
	if c.Flags()&Refusing != 0 {
		c.dropCurrent()
	}
	if c.decodeAwaited.Load() && !c.askedToDecode {
		c.EndDecode() // something else holds it up now, so its turn must not hold up others
	}
	c.askedToDecode = false
	q := &c.ch.queue
	c.mu.Lock()
	c.hungry, c.unfinished, c.activeAt = hungry, unanswered || c.current != nil, now
	more, kicked := hungry && (c.current != nil || c.inbox.head != nil), c.kicked.Load()
	c.scheduled = more || kicked
	closing := c.inputEnded && !c.scheduled
	c.mu.Unlock()
	switch {
	case more:
		q.push(&q.ready, c)
	case kicked:
		q.push(&q.woken, c)
	case closing:
		c.Notify()
	}
}

// Retire takes the place of Return for an aborted connection. No worker sees it again.
func (c *Conn) Retire() {
	c.dropCurrent()
	c.disown()
}

// dropCurrent forgets the request that was to run next, and its claim at the decode gate.
func (c *Conn) dropCurrent() {
	if c.current != nil {
		c.current.release()
		c.current = nil
	}
	if c.decodeAwaited.Load() {
		c.EndDecode()
	}
}
