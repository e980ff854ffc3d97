package drive

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// storePatience is how long a topic may stop growing before what it lacks counts as lost.
const storePatience = time.Second

var errNotStored = errors.New("sent with acks=0, but not stored")

// stream is converse for requests that get no reply. One is done when the socket has taken it.
func (p *pipeline) stream(l *link, c *cursor, notes *notebook, deadline time.Time) error {
	free := now()
	for t := free; !c.finished(t) && !p.moving(); t = now() {
		if !p.compose(l, c, notes, t, free) {
			if err := l.await(deadline); err != nil {
				return err
			}
			if _, _, err := l.next(); err != nil { // no reply is due
				return err
			}
			continue
		}
		l.forgoReplies()
		notes.counts.Unacknowledged += int64(p.pending.Len())
		_, err := l.Write(p.out)
		for free = now(); p.pending.Len() > 0; {
			if sent := p.pending.Pop(); err == nil && !p.silent {
				notes.addReply(free, sent.intended, outcome{lag: sent.lag})
			}
		}
		if err != nil {
			return err
		}
		notes.flushIfDue(free)
	}
	return p.catchUp(l, notes, deadline)
}

// catchUp waits for the answer to a small request, which follows all that is still in the
// sockets' buffers. The step lasts until then.
func (p *pipeline) catchUp(l *link, notes *notebook, deadline time.Time) error {
	if _, err := l.Write(p.fence.request(nil, l.nextID(), nil)); err != nil {
		return err
	}
	for {
		if err := l.await(deadline); err != nil {
			return err
		}
		if _, ok, err := l.next(); ok || err != nil {
			notes.latest = now()
			return err
		}
	}
}

// audit compares what was sent with acks=0 with how far the topic has grown.
func (t *Test) audit(ctx context.Context, tally *tally) {
	tally.mu.Lock()
	sent := tally.counts.Unacknowledged
	tally.mu.Unlock()

	batch := t.batchOutcome()
	records, err := t.awaitGrowth(ctx, sent*batch.records)
	stored := min(records/batch.records, sent)
	if err == nil {
		err = errNotStored
	} else {
		err = fmt.Errorf("sent with acks=0, and ListOffsets failed: %s", errorName(err))
	}
	if stored < sent && ctx.Err() == nil { // an interrupt discards what the sockets held
		tally.addError(err, sent-stored)
	}
	if t.opts.Workload == Produce { // otherwise the consumers count what they read
		tally.mu.Lock()
		defer tally.mu.Unlock()
		tally.counts.Requests, tally.counts.Records, tally.counts.Bytes = stored, stored*batch.records, stored*batch.bytes
	}
}

// awaitGrowth returns how many records the topic has gained since it was last looked at, once
// those are as many as expected or have stopped coming. After an interrupt it looks once.
func (t *Test) awaitGrowth(ctx context.Context, expected int64) (gained int64, err error) {
	listing, cancel := context.WithTimeout(context.WithoutCancel(ctx), t.opts.Timeout)
	defer cancel()
	before := t.topic.records()
	for grew := now(); ; time.Sleep(lookUpPause) {
		err = t.topic.readEnds(listing)
		if latest := t.topic.records() - before; latest > gained {
			gained, grew = latest, now()
		}
		if gained >= expected || now()-grew > storePatience || ctx.Err() != nil || listing.Err() != nil {
			return gained, err
		}
	}
}
