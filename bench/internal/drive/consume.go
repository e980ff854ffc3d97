package drive

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/sluice/sluice/bench/internal/records"
	"github.com/sluice/sluice/bench/internal/target"
)

var errNeverRead = errors.New("acknowledged, but not read in time")

// consumer follows one partition with long polls, and times each batch from its stamp.
type consumer struct {
	reader
	server  target.Target
	topic   *topic
	addr    string // of link
	link    *link  // nil after a failure
	at      ticket
	carried outcome // by each batch
	out     []byte
}

// run returns once the producers have finished and all that was acknowledged has been read.
func (c *consumer) run(ctx, producing context.Context, notes *notebook, deadline time.Time) {
	defer notes.flush()
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for ctx.Err() == nil && (producing.Err() == nil || c.at.offset < c.at.partition.end.Load()) {
		err := c.poll(ctx, notes)
		if err == nil || ctx.Err() != nil {
			continue
		}
		if moved(err) {
			notes.counts.Redirected++
		} else {
			notes.tally.addError(err, 1)
			time.Sleep(redialPause)
		}
		if c.topic.relocate(ctx); c.leader() != c.addr {
			c.close()
		}
	}
	if unread := c.at.partition.end.Load() - c.at.offset; unread > 0 && !errors.Is(ctx.Err(), context.Canceled) {
		notes.tally.addError(errNeverRead, unread/c.carried.records)
	}
}

func (c *consumer) leader() string { return c.topic.layout.Load().leaders[c.at.partition.index] }

func (c *consumer) connect(ctx context.Context) (err error) {
	c.addr = c.leader()
	c.link, err = dial(ctx, c.server, c.addr)
	return err
}

func (c *consumer) poll(ctx context.Context, notes *notebook) error {
	l := c.link
	if l == nil {
		return c.connect(ctx)
	}
	defer context.AfterFunc(ctx, func() { l.Close() })()
	c.out = c.frame(c.out[:0], l.nextID(), c.at)
	reply, err := l.roundTrip(c.out)
	if err != nil {
		c.close()
		return err
	}
	t := now()
	defer notes.flushIfDue(t)
	return c.read(reply, c.at, func(b records.Batch) {
		c.at.offset = b.NextOffset()
		notes.addReply(t, time.Duration(binary.BigEndian.Uint64(stampOf(b))), c.carried)
	})
}

func (c *consumer) close() {
	if c.link != nil {
		c.link.Close()
		c.link = nil
	}
}
