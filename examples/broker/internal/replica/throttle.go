package replica

import (
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/replica/throttle"
)

// rate returns one of this broker's throttles, or 0 if it has none.
func (m *Manager) rate(name string) int64 {
	rate, _ := strconv.ParseInt(m.image.Load().BrokerConfig(m.opts.NodeID, name), 10, 64) // checked when it was set
	return rate
}

// LeaderThrottle returns the rate at which the leader may send to a follower, or 0 for any. One that
// holds back the high watermark is never throttled, since producers would wait for it.
func (p *Partition) LeaderThrottle(followerID int32) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	listed := p.config.LeaderThrottled.Has(p.index, p.m.opts.NodeID)
	if p.lead == nil || !listed && p.state.CopyRate == 0 {
		return 0
	}
	if f := p.lead.followers[followerID]; f == nil || f.inSync || time.Since(f.caughtUpAt) <= p.m.opts.MaxLag {
		return 0
	}
	return p.catchUpRate(followerID, listed, throttle.LeaderRate)
}

// followerThrottle returns the rate at which this replica may fetch, or 0 for any.
func (p *followed) followerThrottle() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	id := p.m.opts.NodeID
	listed := p.config.FollowerThrottled.Has(p.index, id)
	if !listed && p.state.CopyRate == 0 {
		return 0
	}
	if slices.Contains(p.state.ISR, id) || time.Since(p.caughtUpAt) <= p.m.opts.MaxLag {
		return 0
	}
	return p.catchUpRate(id, listed, throttle.FollowerRate)
}

// catchUpRate is the lower of the broker's throttle, if the topic lists the replica, and that of a move
// which is adding the follower. It is 0 if there is neither. It needs mu.
func (p *Partition) catchUpRate(followerID int32, listed bool, setting string) (rate int64) {
	if listed {
		rate = p.m.rate(setting)
	}
	if own := p.state.CopyRate; own > 0 && (rate == 0 || own < rate) && slices.Contains(p.state.Adding, followerID) {
		return own
	}
	return rate
}

// throttleCleaner is the one allowance of all this broker's compaction.
func (m *Manager) throttleCleaner(bytes int64) time.Duration {
	var rate int64
	if m.opts.CleanerRate != nil {
		rate = m.opts.CleanerRate()
	}
	if rate == 0 {
		return 0
	}
	m.cleaned.Spend(bytes)
	if allowed, wait := m.cleaned.Allowance(time.Now(), rate); allowed == 0 {
		return wait
	}
	return 0
}

// ration sets a partition's allowance, or returns how long it must wait for one. The throttled take
// turns, each until it has been sent something, since a leader need not serve a newcomer first.
func (f *fetcher) ration(p *followed, now time.Time) (delay time.Duration) {
	rate := p.followerThrottle()
	if p.allowance = 0; rate == 0 {
		f.endTurn(p)
		return 0
	}
	bytes, retry := f.m.fetched.Allowance(now, rate)
	if bytes == 0 || f.throttled != nil && f.throttled != p {
		return retry
	}
	p.allowance, f.throttled = int32(min(bytes, partitionFetchBytes)), p
	return 0
}

func (f *fetcher) endTurn(p *followed) {
	if f.throttled == p {
		f.throttled = nil
	}
}
