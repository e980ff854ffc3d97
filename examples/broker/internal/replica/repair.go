package replica

import (
	"slices"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/storage/commitlog"
)

const (
	repairInterval   = time.Second
	maxRepairBackoff = 30 * time.Second
)

// A repair replaces a Partition whose log is unfit with one that opens it again. The part that is in
// question is set aside, and copied from the leader.
type repair struct {
	// attempts counts the replicas that this one has replaced, and so spaces out the next.
	attempts  int
	notBefore time.Time
	// held is where the log ended before the cut, for as long as the cluster may count on that.
	held     int64
	admitted bool // it has been seen in the ISR since the cut
}

func (m *Manager) repairLogs() {
	for pause(m.ctx, repairInterval, nil) {
		if unfit := m.unfit.take(); len(unfit) > 0 {
			m.repair(unfit, time.Now())
		}
	}
}

func (m *Manager) repair(unfit []*Partition, now time.Time) {
	m.applyMu.Lock()
	defer m.applyMu.Unlock()
	successors := map[*Partition]*Partition{}
	for _, p := range unfit {
		t := m.held.Load().topics.Get(p.topicID)
		switch {
		case m.ctx.Err() != nil || t.replica(p.index) != p:
		case now.Before(p.repair.notBefore):
			m.unfit.add(p)
		case p.broken != nil || m.isRedundant(t.Partitions[p.index]):
			successors[p] = m.retire(p, t, now)
		}
	}
	if len(successors) > 0 {
		_ = m.apply(m.image.Load(), successors) // only the first can fail
	}
}

// isRedundant reports whether another broker leads, and does not count on this one's copy.
func (m *Manager) isRedundant(state metadata.Partition) bool {
	return state.ComparesCopies() && state.Leader != noLeader && !slices.Contains(state.ISR, m.opts.NodeID)
}

// retire closes a replica's log, and returns its successor, not yet open.
func (m *Manager) retire(p *Partition, t *hostedTopic, now time.Time) *Partition {
	m.unfollow(p)
	p.resign()
	next := newPartition(m, t, p.index)
	next.saved = p.watermark()
	next.health.notice(metadata.Short)
	next.repair.held = max(p.repair.held, next.saved.Offset)
	next.repair.attempts = p.repair.attempts + 1
	next.repair.notBefore = now.Add(min(time.Duration(next.repair.attempts)*repairInterval, maxRepairBackoff))
	_, next.health.keepBelow = p.health.repairNeeded()
	switch {
	case p.broken == nil:
		next.repair.held = max(next.repair.held, p.log.Bounds().End)
		p.log.Abandon()
	case !m.isRedundant(t.Partitions[p.index]):
		next.health.keepBelow = keepAll // the copy has come to matter again
	case isDamage(p.broken):
		m.setAside(p.name, p.broken.Error())
		next.saved.Offset = 0
	}
	return next
}

// isShortAfterRepair reports whether a repaired log has yet to regain what the cluster may think that it holds.
// The leader can have proposed it for the ISR before the cut, and it can have been elected since. Only its
// first admission is in doubt. It needs applyMu.
func (p *Partition) isShortAfterRepair(state metadata.Partition) bool {
	if p.repair.held == 0 || p.broken != nil {
		return false
	}
	self := p.m.opts.NodeID
	inSync := slices.Contains(state.ISR, self)
	regained := p.log.Bounds().End >= p.repair.held
	hasLeft := p.repair.admitted && !inSync
	isLastResort := state.Leader == self && len(state.ISR) == 1 && len(state.Eligible) == 0
	if regained || hasLeft || isLastResort {
		p.repair.held = 0
		return false
	}
	p.repair.admitted = inSync
	return true
}

// finishRepair cuts from a log that has been opened again whatever was in question.
func (p *Partition) finishRepair(log *commitlog.Log) error {
	_, keepBelow := p.health.repairNeeded()
	if keepBelow == keepAll {
		return nil
	}
	dir, err := log.SetAside(keepBelow)
	if err == nil {
		err = log.Truncate(keepBelow)
	}
	if err == nil {
		err = log.Sync()
	}
	if err != nil {
		return err
	}
	p.health = health{passing: metadata.Short, keepBelow: keepAll} // nobody else has the log yet
	end := log.Bounds().End
	if p.saved.Offset > end {
		p.saved.Offset, p.saved.Epoch = end, log.EpochAt(end-1)
	}
	p.m.opts.Logger.Warn("repairing a log from its leader", "partition", p.String(), "from", end, "aside", dir)
	return nil
}
