package drive

import (
	"context"
	"errors"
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
	lag       time.Duration
	partition *partition
	lap       int64 // how often the lane has been through its partitions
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
	seat   seat
	script script
	window int
	silent bool   // right replies are not counted, because a consumer counts their records
	fence  *small // set if the script's requests get no reply

	link    atomic.Pointer[link] // nil after a failure
	pending fifo.Queue[ticket]
	draft   ticket // as a local it would be allocated for each request
	out     []byte

	retries fifo.Queue[time.Duration] // when each request that missed its leader was first due
	refusal error                     // why the latest did
	astray  bool                      // the leaders must be looked for before more is sent
}

func (p *pipeline) connect(ctx context.Context) error {
	l, err := dial(ctx, p.server, p.seat.leader)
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
	for ctx.Err() == nil && !p.finished(c, now()) {
		p.follow(ctx)
		var err error
		if l := p.link.Load(); l == nil {
			err = p.connect(ctx)
		} else if err = p.use(ctx, l, c, notes, deadline); err != nil {
			p.close()
		}
		if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			notes.tally.addError(err, max(int64(p.pending.Len()), 1))
			p.pending, c.tried, p.astray = fifo.Queue[ticket]{}, true, true
			time.Sleep(redialPause)
		}
	}
	if p.retries.Len() > 0 && !errors.Is(ctx.Err(), context.Canceled) {
		notes.tally.addError(p.refusal, int64(p.retries.Len()))
	}
	p.retries = fifo.Queue[time.Duration]{}
}

func (p *pipeline) finished(c *cursor, t time.Duration) bool {
	return p.retries.Len() == 0 && c.finished(t)
}

// moving reports whether the lane should send no more until it has followed its leader.
func (p *pipeline) moving() bool { return p.astray || p.seat.stale() }

// follow hangs up if the lane's partitions are now elsewhere. Nothing may be in flight.
func (p *pipeline) follow(ctx context.Context) {
	if p.astray && p.seat.topic != nil {
		p.seat.topic.relocate(ctx)
	}
	p.astray = false
	if p.seat.retake() {
		p.close()
	}
}

// use returns nil when every reply is in, and the schedule is finished or a leader has moved.
func (p *pipeline) use(ctx context.Context, l *link, c *cursor, notes *notebook, deadline time.Time) error {
	defer context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			l.Close()
		}
	})()
	if err := l.SetDeadline(deadline); err != nil {
		return err
	}
	if p.fence != nil {
		return p.stream(l, c, notes, deadline)
	}
	return p.converse(l, c, notes, deadline)
}

func (p *pipeline) converse(l *link, c *cursor, notes *notebook, deadline time.Time) error {
	free := now() // since when nothing but the generator has held a request back
	for t := free; ; {
		for !p.moving() && p.compose(l, c, notes, t, free) {
			if _, err := l.Write(p.out); err != nil {
				return err
			}
		}
		if p.pending.Len() == 0 && (p.moving() || p.finished(c, t)) {
			return nil
		}
		wasFull := p.pending.Len() == p.window
		if err := l.await(deadline); err != nil {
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

// compose encodes one write of what is due at t and fits in the window, and reports whether there was any.
func (p *pipeline) compose(l *link, c *cursor, notes *notebook, t, free time.Duration) bool {
	p.out = p.out[:0]
	for p.pending.Len() < p.window && len(p.out) < maxWriteBytes {
		if p.retries.Len() > 0 {
			p.add(l, p.retries.Pop(), 0)
			continue
		}
		intended, ok := c.take(t)
		if !ok {
			break
		}
		lag := t - max(intended, free)
		if c.paced() {
			notes.addLag(lag)
		}
		p.add(l, intended, lag)
	}
	return len(p.out) > 0
}

func (p *pipeline) add(l *link, intended, lag time.Duration) {
	p.draft = p.seat.nextTicket()
	p.draft.intended, p.draft.lag = intended, lag
	p.out = p.script.request(p.out, l.nextID(), &p.draft)
	p.pending.Push(p.draft)
}

func (p *pipeline) receive(l *link, notes *notebook, t time.Duration) error {
	for {
		reply, ok, err := l.next()
		if !ok {
			return err
		}
		answered := p.pending.Pop()
		switch o, err := p.script.check(reply, answered); {
		case err != nil && moved(err):
			notes.counts.Redirected++
			p.retries.Push(answered.intended)
			p.refusal, p.astray = err, true
		case err != nil:
			notes.tally.addError(err, 1)
		case !p.silent:
			o.lag = answered.lag
			notes.addReply(t, answered.intended, o)
		}
	}
}
