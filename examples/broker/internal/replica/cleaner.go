package replica

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/storage/commitlog"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

const (
	// maxCompactionKeys takes about 100 MiB.
	maxCompactionKeys = 1_800_000

	// compactionRetry is in rounds. A pass that fails has often read the whole log first.
	compactionRetry = 20

	// These bound the time between searches for silent producers.
	minProducerCheck, maxProducerCheck = 100 * time.Millisecond, 10 * time.Minute
)

// cleanable returns what retention and compaction go by. Every replica does both for itself.
func (p *Partition) cleanable() (config *topicconfig.Config, committed int64, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.config, p.highWatermark, p.broken == nil && p.configErr == nil && p.m.ctx.Err() == nil
}

// expireLogs has a goroutine to itself, so that a long compaction cannot let the disk fill.
func (m *Manager) expireLogs() {
	for pause(m.ctx, m.opts.RetentionCheck, nil) {
		for p := range replicasOf(m.held.Load().topics) {
			p.expire()
		}
	}
}

func (p *Partition) expire() {
	config, committed, ok := p.cleanable()
	if !ok {
		return
	}
	keep := commitlog.Retention{Millis: -1, Bytes: -1}
	if config.Delete {
		keep = commitlog.Retention{Millis: config.RetentionMillis, Bytes: config.RetentionBytes}
	}
	deleted, err := p.log.Expire(keep, committed, time.Now())
	if deleted > 0 {
		p.notifyAll() // of the new start
		p.m.opts.Logger.Info("deleted old segments", "partition", p.String(), "segments", deleted, "start_offset", p.log.Bounds().Start)
	}
	p.complainOfDisk("cannot delete old segments", err)
}

func (m *Manager) expireProducers() {
	silence := func() time.Duration { return m.tuning.Load().ProducerExpiration }
	for pause(m.ctx, min(max(silence()/4, minProducerCheck), maxProducerCheck), m.expiryRetuned) {
		for p := range replicasOf(m.held.Load().topics) {
			if p.broken == nil {
				p.log.ExpireProducers(time.Now(), silence())
			}
		}
	}
}

// compactLogs takes one log at a time, which bounds the memory for keys and the disk for copies.
func (m *Manager) compactLogs() {
	for round := 0; pause(m.ctx, m.tuning.Load().CleanerBackoff, m.cleanerRetuned); round++ {
		for p := range replicasOf(m.held.Load().compacted) {
			if round >= p.compactionRound && p.compact() != nil {
				p.compactionRound = round + compactionRetry
			}
		}
	}
}

// compact gives up if the topic stops being a compacted one, since a pass with a rate limit can take hours.
func (p *Partition) compact() error {
	ctx, cancel := context.WithCancel(p.m.ctx)
	defer cancel()
	p.mu.Lock()
	p.stopCompaction = cancel
	p.mu.Unlock()
	config, committed, ok := p.cleanable()
	if !ok || !config.Compact {
		return nil
	}
	began, before := time.Now(), p.log.Size()
	done, err := p.log.Compact(ctx, commitlog.Compaction{
		MinDirtyRatio: config.MinDirtyRatio,
		MinLagMillis:  config.MinCompactionLagMillis, MaxLagMillis: config.MaxCompactionLagMillis,
		TombstoneMillis: config.DeleteRetentionMillis, MaxKeys: maxCompactionKeys, Throttle: p.m.throttleCleaner,
	}, committed, began)
	if done {
		p.m.opts.Logger.Info("compacted", "partition", p.String(), "bytes_before", before, "bytes_after", p.log.Size(), "took", time.Since(began))
	}
	if ctx.Err() != nil {
		return nil
	}
	p.complainOfDisk("cannot compact a log", err)
	return err
}

// complainOfDisk keeps quiet about a partition that is being deleted, and a broker that is stopping.
func (p *Partition) complainOfDisk(message string, err error) {
	if err != nil && !errors.Is(err, commitlog.ErrClosed) && p.m.ctx.Err() == nil {
		p.m.complain(message, slog.String("partition", p.String()), slog.Any("error", err))
	}
}
