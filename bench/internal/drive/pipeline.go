package drive

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/bench/internal/target"
	"github.com/sluice/sluice/internal/fifo"
)

const (
	redialPause   = 100 * time.Millisecond
	maxWriteBytes = 64 << 10 // requests are joined into one write up to here
)

// lane is one connection's worth of load.
type lane interface {
	// run sends the cursor's requests and waits for their replies, until the deadline at most.
	run(ctx context.Context, c *cursor, notes *notebook, deadline time.Time)
	// nudge tells run, from another goroutine, that a request has become due.
	nudge()
	close()
}

// ticket is a request in flight.
type ticket struct {
	intended  time.Duration
	partition *partition
	offset    int64
}

// script is the conversation on one connection.
type script interface {
	// request appends a frame to dst, and notes on the ticket what check will need.
	request(dst []byte, correlationID int32, t *ticket) []byte
	check(reply []byte, t ticket) (outcome, error)
}

// pipeline is a lane that keeps one connection, with a window of requests in flight.
type pipeline struct {
	server target.Target
	addr   string
	script script
	window int
	silent bool // right replies are not counted, because a consumer counts their records

	link    atomic.Pointer[link] // nil after a failure
	pending fifo.Queue[ticket]
	draft   ticket // as a local it would be allocated for each request
	out     []byte
}

func (p *pipeline) connect(ctx context.Context) error {
	l, err := dial(ctx, p.server, p.addr)
	p.link.Store(l)
	return err
}

// nudge ends the read in which run is waiting.
func (p *pipeline) nudge() {
	if l := p.link.Load(); l != nil {
		_ = l.SetReadDeadline(epoch) // fails only once the link is closed
	}
}

func (p *pipeline) close() {
	if l := p.link.Swap(nil); l != nil {
		l.Close()
	}
}

func (p *pipeline) run(ctx context.Context, c *cursor, notes *notebook, deadline time.Time) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for ctx.Err() == nil && !c.finished(now()) {
		var err error
		if l := p.link.Load(); l == nil {
			err = p.connect(ctx)
		} else if err = p.converse(ctx, l, c, notes, deadline); err != nil {
			p.close()
		}
		if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			notes.tally.addError(err, max(int64(p.pending.Len()), 1))
			p.pending, c.tried = fifo.Queue[ticket]{}, true
			time.Sleep(redialPause)
		}
	}
}

// converse returns nil when the schedule is finished and every reply is in.
func (p *pipeline) converse(ctx context.Context, l *link, c *cursor, notes *notebook, deadline time.Time) error {
	defer context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			l.Close()
		}
	})()
	if err := l.SetDeadline(deadline); err != nil {
		return err
	}
	free := now() // since when nothing but the generator has held a request back
	for t := free; ; {
		if err := p.send(l, c, notes, t, free); err != nil {
			return err
		}
		if p.pending.Len() == 0 && c.finished(t) {
			return nil
		}
		wasFull := p.pending.Len() == p.window
		err := l.fill()
		if errors.Is(err, os.ErrDeadlineExceeded) && time.Now().Before(deadline) {
			err = l.SetReadDeadline(deadline) // before the clock is read, so that no nudge is lost
		}
		if err != nil {
			return err
		}
		if t = now(); wasFull {
			free = t
		}
		if err := p.receive(l, notes, t); err != nil {
			return err
		}
		notes.flushIfDue(t)
	}
}

// send writes what is due at t and fits in the window.
func (p *pipeline) send(l *link, c *cursor, notes *notebook, t, free time.Duration) error {
	for {
		p.out = p.out[:0]
		for p.pending.Len() < p.window && len(p.out) < maxWriteBytes {
			intended, ok := c.take(t)
			if !ok {
				break
			}
			if c.paced() {
				notes.addLag(t - max(intended, free))
			}
			p.draft = ticket{intended: intended}
			p.out = p.script.request(p.out, l.nextID(), &p.draft)
			p.pending.Push(p.draft)
		}
		if len(p.out) == 0 {
			return nil
		}
		if _, err := l.Write(p.out); err != nil {
			return err
		}
	}
}

func (p *pipeline) receive(l *link, notes *notebook, t time.Duration) error {
	for {
		reply, ok, err := l.next()
		if !ok {
			return err
		}
		answered := p.pending.Pop()
		if o, err := p.script.check(reply, answered); err != nil {
			notes.tally.addError(err, 1)
		} else if !p.silent {
			notes.addReply(t, answered.intended, o)
		}
	}
}
