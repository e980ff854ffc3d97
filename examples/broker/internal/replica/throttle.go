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
	if p.lead == nil || !p.config.LeaderThrottled.Has(p.index, p.m.opts.NodeID) {
		return 0
	}
	if f := p.lead.followers[followerID]; f == nil || f.inSync || time.Since(f.caughtUpAt) <= p.m.opts.MaxLag {
		return 0
	}
	return p.m.rate(throttle.LeaderRate)
}

// followerThrottle returns the rate at which this replica may fetch, or 0 for any.
func (p *followed) followerThrottle() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	id := p.m.opts.NodeID
	if !p.config.FollowerThrottled.Has(p.index, id) || slices.Contains(p.state.ISR, id) || time.Since(p.caughtUpAt) <= p.m.opts.MaxLag {
		return 0
	}
	return p.m.rate(throttle.FollowerRate)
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
