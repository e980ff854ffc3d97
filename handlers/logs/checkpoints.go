package logs

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// checkpointBytes is how much a partition may grow before its history is stored again.
const checkpointBytes = 8 << 20

// A checkpointer stores partitions' histories in the catalog, and applies retention. A log's start
// rises, and its chunks are freed, only once a checkpoint says so.
type checkpointer struct {
	e    *Endpoint
	wake signal

	turn chan struct{} // held across a round, so that no checkpoint replaces a later one

	mu  sync.Mutex
	due map[*partition]struct{}
}

func (c *checkpointer) request(p *partition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.due[p] = struct{}{}
	c.wake.raise()
}

func (c *checkpointer) takeDue() []*partition {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := slices.Collect(maps.Keys(c.due))
	clear(c.due)
	return due
}

func (c *checkpointer) run() {
	life := c.e.writer.life
	ticker := time.NewTicker(c.e.opts.RetentionCheck)
	defer ticker.Stop()
	for {
		var due []*partition
		select {
		case <-c.wake:
			due = c.takeDue()
		case now := <-ticker.C:
			due = c.e.catalog.partitions()
			for _, p := range due {
				p.expire(now)
			}
		case <-life.Done():
			return
		}
		if err := c.store(life, due); err != nil && life.Err() == nil {
			c.e.writer.complain(err)
		}
	}
}

func (p *partition) expire(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.history.raiseStart(p.history.expired(p.config, p.history.LastStable(p.durable.Load()), now))
	if p.history.Expire(now, p.e.opts.ProducerExpiration, p.start.Load()) {
		p.uncovered++ // so that the checkpoint is stored
	}
}

type checkpoint struct {
	*partition
	encoded  []byte
	newStart int64
}

// checkpoint reports false if the last one still says everything.
func (p *partition) checkpoint() (checkpoint, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.uncovered == 0 && p.history.Start == p.start.Load() {
		return checkpoint{}, false
	}
	p.uncovered = 0
	return checkpoint{p, encode(&p.history), p.history.Start}, true
}

// store returns once the checkpoints of those partitions that have changed are durable.
func (c *checkpointer) store(ctx context.Context, partitions []*partition) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var taken []checkpoint
	for _, p := range partitions {
		if cp, changed := p.checkpoint(); changed {
			taken = append(taken, cp)
		}
	}
	// An append is not atomic across logs, so a checkpoint must not share one with the batches that it covers.
	if err := c.e.writer.sync(ctx); err != nil {
		return err
	}
	for _, cp := range taken {
		if err := c.e.catalog.putCheckpoint(cp.partition, cp.encoded); err != nil {
			return err
		}
	}
	if err := c.e.writer.sync(ctx); err != nil {
		return err
	}
	for _, cp := range taken {
		if cp.newStart > cp.start.Load() {
			cp.start.Store(cp.newStart)
			cp.changed()
			c.e.sweeper.free(cp.name, cp.newStart)
		}
	}
	return nil
}
