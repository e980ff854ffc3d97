package replica

import "github.com/sluice/sluice/handlers"

// An appendWaitlist tells followers' fetch sessions, as well as the calls that wait for a partition.
type appendWaitlist struct{ handlers.Waitlist[*Partition] }

func (w *appendWaitlist) Notify(p *Partition) {
	w.Waitlist.Notify(p)
	p.FollowerSessions.Notify()
}

// A commitWaitlist tells consumers' fetch sessions and a partition's watcher, as well as the calls that wait for it.
type commitWaitlist struct{ handlers.Waitlist[*Partition] }

func (w *commitWaitlist) Notify(p *Partition) {
	w.Waitlist.Notify(p)
	p.ConsumerSessions.Notify()
	if watcher := p.onCommit.Load(); watcher != nil {
		(*watcher)()
	}
}

// OnCommit has f called whenever [Manager.Committed] is told of the partition, in place of any earlier
// function. It does nothing if the leader epoch has passed. f must not block or use the partition.
func (p *Partition) OnCommit(leaderEpoch int32, f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state.LeaderEpoch == leaderEpoch {
		p.onCommit.Store(&f)
	}
}
