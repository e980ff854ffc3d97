package replica

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
)

// A leader gets another fetcher when all have spreadAt partitions, up to parallelFetchers, since each costs
// something even when idle. Beyond that it gets one only to keep a full fetch within a request's limits.
const (
	parallelFetchers     = 4
	spreadAt             = 120
	partitionsPerFetcher = 10_000
)

// followed is a partition in one leader epoch.
type followed struct {
	*Partition
	fetcher     *fetcher
	leaderEpoch int32
	dropped     atomic.Bool

	// Only the fetcher's goroutine uses these.
	asked      kmsg.FetchRequestTopicPartition
	onAgenda   bool
	backoff    time.Duration
	retryAt    time.Time
	caughtUpAt time.Time // when it was last told that it had all that the leader had committed
	allowance  int32     // the bytes that a throttle lets this fetch ask for, or 0 if there is none
}

// follow moves a partition to a fetcher for its new leader, if that is another broker. It needs applyMu.
func (m *Manager) follow(p *Partition, state metadata.Partition) {
	m.unfollow(p)
	if state.Leader == noLeader || state.Leader == m.opts.NodeID {
		return
	}
	f := m.fetcherWithRoom(state.Leader)
	entry := &followed{Partition: p, fetcher: f, leaderEpoch: state.LeaderEpoch}
	p.following.Store(entry)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followed[entry] = struct{}{}
	f.touched = append(f.touched, entry)
	f.added.raise()
	f.interruptSoon()
}

func (m *Manager) unfollow(p *Partition) {
	if entry := p.following.Swap(nil); entry != nil {
		entry.dropped.Store(true)
		f := entry.fetcher
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.followed, entry)
		f.touched = append(f.touched, entry)
	}
}

// rest keeps the replica from fetching for a while. Its fetcher must hear of that, since each request
// in a session vouches for the partitions that it does not name.
func (p *Partition) rest(until time.Time) {
	p.health.rest(until)
	if entry := p.following.Load(); entry != nil {
		f := entry.fetcher
		f.mu.Lock()
		defer f.mu.Unlock()
		f.touched = append(f.touched, entry)
	}
}

// load needs no lock of the fetcher's, since all who change its map hold applyMu.
func (f *fetcher) load() int { return len(f.followed) }

func (m *Manager) fetcherWithRoom(leader int32) *fetcher {
	if fetchers := m.fetchers[leader]; len(fetchers) > 0 {
		f := slices.MinFunc(fetchers, func(a, b *fetcher) int { return cmp.Compare(a.load(), b.load()) })
		if f.load() < spreadAt || len(fetchers) >= parallelFetchers && f.load() < partitionsPerFetcher {
			return f
		}
	}
	ctx, stop := context.WithCancel(m.ctx)
	f := &fetcher{m: m, leader: leader, stop: stop, added: newSignal(), followed: map[*followed]struct{}{}}
	m.fetchers[leader] = append(m.fetchers[leader], f)
	m.background.Go(func() { f.run(ctx) })
	return f
}

func (m *Manager) retireIdleFetchers() {
	for leader, fetchers := range m.fetchers {
		m.fetchers[leader] = slices.DeleteFunc(fetchers, func(f *fetcher) bool {
			if f.load() == 0 {
				f.stop()
			}
			return f.load() == 0
		})
	}
}
