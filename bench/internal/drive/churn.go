package drive

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/bench/internal/target"
)

// churner is a lane that connects, logs in, makes one request and closes, over and over.
type churner struct {
	server target.Target
	script *small
	due    chan struct{}
}

func (ch *churner) nudge() {
	select {
	case ch.due <- struct{}{}:
	default:
	}
}

func (ch *churner) close() {}

func (ch *churner) run(ctx context.Context, c *cursor, notes *notebook, deadline time.Time) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	free := now()
	for t := free; ctx.Err() == nil && !c.finished(t); t = now() {
		intended, ok := c.take(t)
		if !ok {
			select {
			case <-ch.due:
			case <-ctx.Done():
			}
			continue
		}
		lag := t - max(intended, free)
		if c.paced() {
			notes.addLag(lag)
		}
		l, err := ch.script.greet(ctx, ch.server)
		if free = now(); err == nil {
			l.Close()
			notes.addReply(free, intended, outcome{lag: lag})
		} else if !errors.Is(ctx.Err(), context.Canceled) {
			notes.tally.addError(err, 1)
			time.Sleep(redialPause)
			free = now()
		}
		notes.flushIfDue(free)
	}
}
