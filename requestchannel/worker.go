package requestchannel

import (
	"context"

	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/waiting"
	"github.com/sluice/sluice/protocol"
)

// runState is where a connection stands with the workers.
type runState struct {
	waiting.State      // as the last run left it
	scheduled     bool // it is in the queue or with a worker
	started       bool // it has been scheduled at least once
}

// schedule reports whether the caller is the one that must get the connection to a worker.
func (r *runState) schedule() bool {
	first := !r.scheduled
	r.scheduled, r.started = true, true
	return first
}

func (r *runState) hasWork() bool { return r.scheduled || r.Unanswered || !r.TakesRequests }

// WakeWorker has a worker look at the connection soon. It never blocks and needs no slot in the queue.
func (c *Conn) WakeWorker() {
	if c.entry.woken.Swap(true) {
		return
	}
	c.mu.Lock()
	first := c.run.schedule()
	c.mu.Unlock()
	if first {
		c.ch.queue.push(&c.ch.queue.woken, c)
	}
}

// Ring is WakeWorker, for an alarm.
func (c *Conn) Ring() { c.WakeWorker() }

// Peek returns the next request's frame without using it up, or false if there is none.
func (c *Conn) Peek() ([]byte, bool) {
	if c.current == nil {
		c.mu.Lock()
		c.current = c.inbox.pop()
		resume := c.current != nil && c.pausedFor == waiting.Backlog && c.inbox.bytes < readAheadBytes
		c.mu.Unlock()
		if resume {
			c.WakeProcessor()
		}
	}
	if c.current == nil {
		return nil, false
	}
	return protocol.FirstFrame(c.current.unread), true
}

// Next lends out the frame that Peek returned.
func (c *Conn) Next() Frame {
	b := c.current
	frame := protocol.FirstFrame(b.unread)
	b.unread = b.unread[protocol.PrefixBytes+len(frame):]
	if len(b.unread) == 0 {
		c.current = nil
	} else {
		b.users++
	}
	return Frame{Bytes: frame, batch: b}
}

// NewContext returns a context that ends when the connection is aborted or disconnected. One made
// after a disconnect, for the requests that were received before it, ends after the close grace.
func (c *Conn) NewContext() (ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancel != nil {
		c.cancel()
	}
	if c.life.has(Disconnected) {
		ctx, c.cancel = context.WithTimeout(context.Background(), c.ch.Limits().CloseGrace)
	} else {
		ctx, c.cancel = context.WithCancel(context.Background())
	}
	if c.life.has(Aborted) {
		c.cancel()
	}
	return ctx
}

// EndRun gives the connection back. One with more to do goes to the back of the queue.
func (c *Conn) EndRun(state waiting.State, now clock.Instant) {
	if c.life.has(Refusing) {
		c.dropCurrent()
	}
	if state.For != waiting.DecodeMemory && state.For != waiting.Worker {
		c.EndDecode() // something else holds it up now, so its turn must not hold up others
	}
	state.Unanswered = state.Unanswered || c.current != nil
	q := &c.ch.queue
	c.mu.Lock()
	more := state.TakesRequests && (c.current != nil || c.inbox.head != nil)
	woken := c.entry.woken.Load()
	c.run.State, c.run.scheduled = state, more || woken
	c.life.activeAt = now
	closing := c.life.has(inputEnded)
	c.mu.Unlock()
	switch {
	case more:
		q.push(&q.ready, c)
	case woken:
		q.push(&q.woken, c)
	case closing:
		c.WakeProcessor()
	}
}

// Retire takes the place of EndRun for an aborted connection. No worker sees it again.
func (c *Conn) Retire() {
	c.dropCurrent()
	c.leave(budget.Run)
	c.Unreserve()
	c.disown()
}

// dropCurrent forgets the request that was to run next, and its turn to decode.
func (c *Conn) dropCurrent() {
	if c.current != nil {
		c.current.release()
		c.current = nil
	}
	c.EndDecode()
}
