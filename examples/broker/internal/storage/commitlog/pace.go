package commitlog

import (
	"context"
	"time"
)

// A Throttle is told of the bytes that compaction has read or written. It returns how long to pause
// before asking again, or 0 to go on.
type Throttle func(bytes int64) time.Duration

// pace waits for the throttle. It is called with no lock held and no segment pinned, and gives up on
// a log that has been closed or truncated, whose copy would only take up room and the other logs' turn.
func (p *pass) pace(ctx context.Context, bytes int64) error {
	if p.throttle == nil {
		return nil
	}
	for wait := p.throttle(bytes); wait > 0; wait = p.throttle(0) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
		if err := p.checkCurrent(); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) checkCurrent() error {
	p.log.mu.RLock()
	defer p.log.mu.RUnlock()
	if p.log.cuts != p.cuts {
		return errOvertaken
	}
	return p.log.refused()
}
