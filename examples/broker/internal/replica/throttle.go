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

// ration leaves at most one throttled partition in a fetch, and puts it first, where the leader
// sends it a whole batch however small its allowance. The others shorten the wait.
func (f *fetcher) ration(due []*followed, wait time.Duration) ([]*followed, time.Duration) {
	kept, chosen := due[:0], false
	for _, p := range due {
		rate := p.followerThrottle()
		if p.allowance = 0; rate == 0 {
			kept = append(kept, p)
			continue
		}
		bytes, retry := f.m.fetched.Allowance(time.Now(), rate)
		if bytes == 0 || chosen {
			wait = min(wait, retry)
			continue
		}
		p.allowance, chosen = int32(min(bytes, partitionFetchBytes)), true
		kept = slices.Insert(kept, 0, p)
	}
	return kept, wait
}
