package replica

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/examples/broker/internal/storage/commitlog"
	"github.com/sluice/sluice/handlers/logs/recordapi"
)

var (
	errNotFollower = reject.With(kerr.NotLeaderForPartition, "the fetching broker is not a follower of this partition")
	errOldFollower = reject.With(kerr.NotLeaderForPartition, "a later process has the fetching broker's id")
)

// A leadership is what a leader learns in one epoch. It is guarded by Partition.mu.
type leadership struct {
	firstOffset int64
	wantedStart int64 // the most that DeleteRecords has asked for
	followers   map[int32]*follower
	proposal    *proposal // the change to the ISR whose outcome is not known yet, if any
}

type follower struct {
	brokerEpoch int64
	end         int64 // of its log, or -1 until it has fetched in this epoch
	start       int64
	inSync      bool
	caughtUpAt  time.Time // the last moment at which the leader held nothing that it has now

	fetchedAt    time.Time
	leaderEndWas int64 // at fetchedAt
}

func newLeadership(firstOffset int64) *leadership {
	return &leadership{firstOffset: firstOffset, followers: map[int32]*follower{}}
}

// joining reports whether the controller may have accepted a follower, and could elect it, before the leader hears.
func (l *leadership) joining(id int32) bool { return l.proposal != nil && l.proposal.joiner == id }

// adopt matches the followers to the controller's latest word.
func (l *leadership) adopt(state metadata.Partition, now time.Time) {
	maps.DeleteFunc(l.followers, func(id int32, _ *follower) bool { return !slices.Contains(state.Replicas, id) })
	for _, id := range state.Replicas {
		if id == state.Leader {
			continue
		}
		f, inSync := l.followers[id], slices.Contains(state.ISR, id)
		if f == nil || f.inSync && !inSync { // one that was put out must prove itself afresh
			f = &follower{brokerEpoch: -1, end: -1}
			l.followers[id] = f
		}
		if inSync && !f.inSync {
			f.caughtUpAt = now
		}
		f.inSync = inSync
	}
	if l.proposal != nil && l.proposal.partitionEpoch < state.PartitionEpoch {
		l.proposal = nil // it has been accepted, or now never can be
	}
}

// A Progress is what a follower's fetch says about its log.
type Progress = recordapi.Progress

// Acknowledge counts a follower's fetch as proof that it holds the log up to there. If its log
// has left the leader's, nothing is counted, and the result says where to cut it (KIP-595).
func (p *Partition) Acknowledge(from Progress) (diverged *commitlog.EpochEnd, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(from.LeaderEpoch); err != nil {
		return nil, err
	}
	f := p.lead.followers[from.BrokerID]
	switch {
	case f == nil || from.LeaderEpoch == AnyEpoch || from.Tip.End < 0:
		return nil, errNotFollower
	case from.BrokerEpoch < f.brokerEpoch:
		return nil, errOldFollower
	}
	now, bounds := time.Now(), p.log.Bounds()
	shared := commitlog.EpochEnd{Epoch: commitlog.NoEpoch, End: bounds.End} // a log that retention has emptied may not know its epoch
	if from.Tip.Epoch != commitlog.NoEpoch {
		shared = p.log.EndOfEpoch(from.Tip.Epoch)
	}
	if shared.Epoch != from.Tip.Epoch || shared.End < from.Tip.End {
		return new(shared), nil
	}

	switch {
	case from.Tip.End >= bounds.End:
		f.caughtUpAt = now
	case from.Tip.End >= f.leaderEndWas && f.fetchedAt.After(f.caughtUpAt):
		// Under a steady stream of writes, a follower is never quite at the end.
		f.caughtUpAt = f.fetchedAt
	}
	f.brokerEpoch, f.end, f.fetchedAt, f.leaderEndWas = from.BrokerEpoch, from.Tip.End, now, bounds.End
	if f.start != from.Start {
		f.start = from.Start
		p.m.Committed.Notify(p)
	}
	p.advance(now)
	// One that had missed a deletion would bring the records back if it were elected.
	if !f.inSync && f.end >= max(p.highWatermark, p.lead.firstOffset) && f.start >= min(bounds.Start, p.highWatermark) && p.m.eligible(from.BrokerID, f.brokerEpoch) {
		p.propose(append(slices.Clone(p.state.ISR), from.BrokerID), from.BrokerID)
	}
	return nil, nil
}

// InSync reports whether this broker leads, and counts a follower among the in-sync replicas.
func (p *Partition) InSync(followerID int32) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lead != nil && slices.Contains(p.state.ISR, followerID)
}

// beforeAppend starts the clock of each in-sync follower that holds the whole log. Its fetches have
// had no reason to name the partition, so they have not kept caughtUpAt fresh.
func (l *leadership) beforeAppend(end int64, now time.Time) {
	for _, f := range l.followers {
		if f.inSync && f.end == end {
			f.caughtUpAt = now
		}
	}
}

// eligible reports whether the controller would let this process of a broker into an ISR.
func (m *Manager) eligible(id int32, epoch int64) bool {
	b, ok := m.image.Load().Broker(id)
	return ok && b.Epoch == epoch && !b.Fenced && !b.ShuttingDown
}

// minISR is the controller's figure, on which the eligible replicas depend. At the first feature level it has
// none. As in Kafka, no more are asked for than there are replicas, not counting those being added. It needs mu.
func (p *Partition) minISR() int {
	return cmp.Or(p.state.MinISR, min(p.config.MinISR, len(p.state.Replicas)-len(p.state.Adding)))
}

func (p *Partition) belowMinISR() bool { return len(p.state.ISR) < p.minISR() }

// advance raises the leader's high watermark as far as it may go. It needs mu, and reports
// whether it has woken the waiters.
func (p *Partition) advance(now time.Time) bool {
	defer p.watchIfBehind()
	if p.belowMinISR() {
		return false
	}
	mark := p.flushedEnd()
	for id, f := range p.lead.followers {
		// Without this, one that keeps up with a busy leader might never reach the high watermark.
		closingIn := !f.inSync && now.Sub(f.caughtUpAt) <= p.m.opts.MaxLag && p.m.eligible(id, f.brokerEpoch)
		if f.inSync || p.lead.joining(id) || closingIn {
			mark = min(mark, f.end)
		}
	}
	if mark <= p.highWatermark {
		return false
	}
	p.setHighWatermark(mark)
	p.notifyAll()
	return true
}

// watchIfBehind has watchFollowers visit a leader unless all of its log is committed and on the whole ISR. It needs mu.
func (p *Partition) watchIfBehind() {
	if p.awaiting {
		return
	}
	end := p.log.Bounds().End
	p.awaiting = p.highWatermark < end
	for _, f := range p.lead.followers {
		p.awaiting = p.awaiting || f.inSync && f.end != end
	}
	if p.awaiting {
		p.m.awaiting.add(p)
	}
}

// watchFollowers finds the followers that have fallen behind.
func (m *Manager) watchFollowers() {
	interval := m.opts.MaxLag / 4
	for last := time.Now(); pause(m.ctx, interval, nil); last = time.Now() {
		// If this process has been paused, the silence is not the followers' fault.
		if now := time.Now(); now.Sub(last) <= 2*interval {
			for _, p := range m.awaiting.take() {
				p.dropLaggards(now)
			}
		}
	}
}

func (p *Partition) dropLaggards(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.awaiting = false // until advance finds otherwise
	if p.lead == nil {
		return
	}
	p.advance(now) // one that was closing in may have stopped
	end := p.log.Bounds().End
	lagging := func(id int32) bool {
		f := p.lead.followers[id]
		return f != nil && f.end != end && now.Sub(f.caughtUpAt) > p.m.opts.MaxLag
	}
	if slices.ContainsFunc(p.state.ISR, lagging) {
		p.propose(slices.DeleteFunc(slices.Clone(p.state.ISR), lagging), nobody)
	}
}
