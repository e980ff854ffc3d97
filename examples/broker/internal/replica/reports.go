package replica

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
)

// maxReportsPerCall keeps a command well within the limit on an entry of the controller's log.
const maxReportsPerCall = 1000

// A partitionSet collects replicas for a goroutine to look at. It is safe for concurrent use.
type partitionSet struct {
	mu      sync.Mutex
	members map[*Partition]struct{}
	added   signal // may be nil
}

func (s *partitionSet) add(p *Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members == nil {
		s.members = map[*Partition]struct{}{}
	}
	s.members[p] = struct{}{}
	s.added.raise()
}

func (s *partitionSet) take() []*Partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := slices.Collect(maps.Keys(s.members))
	s.members = nil
	return taken
}

// arrive tells the controller what the logs hold, and only then has the directory vouch for them under
// this process's epoch. So a process that dies between cutting a log and saying so leaves it in doubt.
func (m *Manager) arrive(image *metadata.Image) error {
	if floor := m.opts.Dir.LastRun().NextProducerID; floor > image.NextProducerID() {
		if err := m.opts.Controller.Report(m.ctx, metadata.Reports{NextProducerID: floor}); err != nil {
			return err
		}
	}
	if err := m.sendReports(m.ctx); err != nil {
		return err
	}
	m.arrived.Store(true)
	m.recordRun(0)
	return nil
}

// recordRun stores how far this process has followed the cluster, so that metadata which is later put back can be told.
func (m *Manager) recordRun(nextProducerID int64) {
	if !m.arrived.Load() {
		return
	}
	m.runMu.Lock()
	defer m.runMu.Unlock()
	image := m.image.Load()
	run := datadir.Run{
		BrokerEpoch: m.opts.Controller.BrokerEpoch(), Changes: image.Changes(), Era: image.Era(),
		NextProducerID: max(nextProducerID, image.NextProducerID(), m.run.NextProducerID, m.opts.Dir.LastRun().NextProducerID),
	}
	if run == m.run {
		return
	}
	if err := m.opts.Dir.Record(run); err != nil { // the next process will be trusted less
		m.complain("cannot record the broker's epoch", slog.Any("error", err))
		return
	}
	m.run = run
}

func (m *Manager) keepReporting() {
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-m.reports.added:
		}
		ctx, cancel := context.WithTimeout(m.ctx, controllerTimeout)
		err := m.sendReports(ctx)
		cancel()
		if err != nil && m.ctx.Err() == nil {
			m.complain("cannot tell the controller what the logs hold", slog.Any("error", err))
			pause(m.ctx, proposalBackoff, nil)
		}
	}
}

// sendReports returns nil once the controller has all that there was to say when it was called.
func (m *Manager) sendReports(ctx context.Context) (err error) {
	m.reportMu.Lock()
	defer m.reportMu.Unlock()
	var from []*Partition
	var reports []metadata.LogReport
	for _, p := range m.reports.take() {
		if report, needed := p.report(); needed {
			from, reports = append(from, p), append(reports, report)
		}
	}
	for len(reports) > 0 && err == nil {
		n := min(len(reports), maxReportsPerCall)
		err = m.opts.Controller.Report(ctx, metadata.Reports{Logs: reports[:n]})
		if err == nil {
			from, reports = from[n:], reports[n:]
		}
	}
	for i, p := range from {
		p.health.notice(reports[i].Fault)
		m.reports.add(p)
	}
	return err
}

// report returns what the controller should hear of this replica, if anything.
func (p *Partition) report() (_ metadata.LogReport, needed bool) {
	image, self := p.m.image.Load(), p.m.opts.NodeID
	p.mu.Lock()
	defer p.mu.Unlock()
	state := p.state
	if p.retired || state.PartitionEpoch < 0 { // its successor, or its first update, will ask again
		return metadata.LogReport{}, false
	}
	r := metadata.LogReport{TopicID: p.topicID, Partition: p.index, LeaderEpoch: state.LeaderEpoch}
	fault := p.health.take()
	if p.broken == nil && p.log.Tip().Epoch > state.LeaderEpoch {
		r.LogEpoch, fault = p.log.Tip().Epoch, metadata.Damaged
	}
	unfit, _ := p.health.repairNeeded()
	if unfit {
		p.m.unfit.add(p)
	}
	if image.Heeds(state, self, fault) {
		r.Fault = fault
		if slices.Contains(state.ISR, self) && state.Leader != noLeader {
			p.rest(time.Now().Add(restAfterFault))
			p.m.complain("leaving the in-sync replicas", slog.String("partition", p.String()), slog.Any("fault", fault))
		}
	}
	r.Objects, p.objects = p.objects, false
	reported, found := state.CopyOf(self)
	outdated := reported.Unreadable != (p.broken != nil) || p.broken == nil && reported.Damaged != p.health.isDamaged()
	if state.Leader == noLeader && state.ComparesCopies() && (!found || outdated) {
		r.Copy = p.describeCopy()
	}
	hasNews := r.Fault != metadata.NoFault || r.LogEpoch > 0 || r.Objects || r.Copy != nil
	return r, hasNews && image.Level() >= metadata.SecondLevel
}

// describeCopy needs mu, and a partition with no leader, so that the log stays as it is described.
func (p *Partition) describeCopy() *metadata.Copy {
	if p.broken != nil {
		return &metadata.Copy{Unreadable: true}
	}
	bounds, vouched := p.log.Bounds(), p.vouched()
	c := &metadata.Copy{Start: bounds.Start, End: bounds.End, Damaged: p.health.isDamaged()}
	if vouched > 0 {
		c.Committed = metadata.Mark{Epoch: p.log.EpochAt(vouched - 1), End: vouched}
	}
	for epoch, offset := range p.log.LatestEpochs(metadata.MaxCopyEpochs) {
		c.Epochs = append(c.Epochs, metadata.EpochStart{Epoch: epoch, Offset: offset})
	}
	return c
}

// vouched needs mu.
func (p *Partition) vouched() int64 {
	epoch := p.log.Tip().Epoch
	if epoch > p.state.LeaderEpoch { // so its epochs cannot be compared with any other log's
		return 0
	}
	return p.state.Vouched(epoch, p.highWatermark)
}
