package handlers

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/clock"
)

// Timeout returns middleware that gives each call a deadline, d after it starts. The deadline
// follows the call through every wait: its contexts end, a [Call.Delay] times out, and a
// [Waitlist.Await] makes its last try. The handler still decides what to answer.
func Timeout(d time.Duration) Middleware {
	return func(next Handler) Handler {
		next = following(next)
		return func(ctx context.Context, c *Call) error {
			ctx, cancel := context.WithTimeout(ctx, d)
			defer cancel()
			return next(ctx, c)
		}
	}
}

// following has a call remember the values and the deadline that middleware passes to next. The
// context itself will not do for later, since middleware cancels it on the way out.
func following(next Handler) Handler {
	return func(ctx context.Context, c *Call) error {
		if ctx != c.conn.ctx {
			c.keepValues(ctx)
			c.deadline = c.deadlineOf(ctx)
		}
		return next(ctx, c)
	}
}

// deadlineOf returns the deadline that user code has put on ctx, or 0. The one that a connection
// gets after a reset does not count, because a call that expects no reply outlasts it.
func (c *Call) deadlineOf(ctx context.Context) clock.Instant {
	deadline, ok := ctx.Deadline()
	if !ok {
		return 0
	}
	if grace, ok := c.conn.ctx.Deadline(); ok && grace.Equal(deadline) {
		return 0
	}
	return max(clock.At(deadline), 1)
}

// limit returns the earliest of a moment, the call's deadline and that of ctx.
func (c *Call) limit(ctx context.Context, moment clock.Instant) clock.Instant {
	for _, deadline := range [...]clock.Instant{c.deadline, c.deadlineOf(ctx)} {
		if deadline != 0 {
			moment = min(moment, deadline)
		}
	}
	return moment
}

// keepValues makes the values of ctx those that the call's delayed functions see.
func (c *Call) keepValues(ctx context.Context) {
	switch {
	case ctx == c.conn.ctx:
	case c.delay == nil:
		c.values = ctx
	case ctx != c.delay.resumed.ctx:
		c.values = ctx
		c.delay.resumed.parent = nil // so that it is made anew
	}
}

// resumedContext is the context of a call's delayed functions, kept from one to the next.
type resumedContext struct {
	ctx    context.Context
	parent context.Context // the connection's, when ctx was made
	cancel context.CancelFunc
}

// laterContext returns the context for a delayed function.
func (c *Call) laterContext() context.Context {
	if c.values == nil {
		return c.conn.ctx
	}
	r := &c.delay.resumed
	// The call's alarm may ring just before the context's own timer does.
	overdue := c.deadline != 0 && clock.Now() >= c.deadline
	if r.parent != c.conn.ctx || overdue {
		r.end()
		r.parent = c.conn.ctx
		r.ctx = withValues(r.parent, c.values)
		if c.deadline != 0 {
			r.ctx, r.cancel = context.WithDeadline(r.ctx, c.deadline.Time())
		}
	}
	return r.ctx
}

func (r *resumedContext) end() {
	if r.cancel != nil {
		r.cancel()
		r.cancel = nil
	}
}

// withValues returns a context that ends with parent and has the values of another.
func withValues(parent, values context.Context) context.Context {
	return &valuesContext{Context: parent, values: context.WithoutCancel(values)}
}

type valuesContext struct {
	context.Context
	values context.Context
}

func (c *valuesContext) Value(key any) any {
	if value := c.values.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key) // which is how package context finds the parent's cause
}
