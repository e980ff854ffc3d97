package replica

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/examples/broker/internal/commitlog"
	"github.com/sluice/sluice/examples/broker/internal/datadir"
	"github.com/sluice/sluice/examples/broker/internal/metadata"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// A LeadershipFunc is told that this broker has begun to lead a partition in an epoch, or has
// stopped, as it also does when the partition is deleted. One beginning may follow another.
type LeadershipFunc = func(p *Partition, index, leaderEpoch int32, leading bool)

// OnLeadership has Apply call f, in order, for the partitions of any topic that has this name. Call it
// before the first Apply. f may use the partition, but holds up every other change until it returns.
func (m *Manager) OnLeadership(topic string, f LeadershipFunc) {
	m.applyMu.Lock()
	defer m.applyMu.Unlock()
	m.watchers[topic] = append(m.watchers[topic], f)
}

// announce tells the watchers of a partition's leadership, unless they know. It needs applyMu.
func (m *Manager) announce(p *Partition) {
	p.mu.Lock()
	epoch, leading := p.state.LeaderEpoch, p.lead != nil
	p.mu.Unlock()
	if leading || p.announced {
		p.announced = leading
		for _, f := range m.watchers[p.topic] {
			f(p, p.index, epoch, leading)
		}
	}
}

// Apply makes the broker lead, follow and delete partitions as the image says. The first call
// recovers the logs, so it can take long; none waits for a worker or for the network.
//
// No image may be older than this process's registration. One that was could lack partitions
// whose files must be kept, or grant a leadership that an earlier process has already used.
func (m *Manager) Apply(image *metadata.Image) {
	m.applyMu.Lock()
	defer m.applyMu.Unlock()
	if m.ctx.Err() != nil {
		return
	}
	first := m.image.Swap(image) == nil
	before, after := *m.topics.Load(), map[[16]byte]*hostedTopic{}
	var changed []*hostedTopic
	var added []*Partition
	for t := range image.Topics() {
		next := before[t.ID]
		if next == nil || next.Topic != t {
			next, added = m.host(t, next, added)
			changed = append(changed, next)
		}
		after[t.ID] = next
	}
	m.open(added, first)
	var elected []*Partition
	for _, t := range changed {
		elected = m.update(t, elected)
	}
	m.topics.Store(&after)
	for id, t := range before {
		if after[id] != t {
			m.removeDropped(t, after[id])
		}
	}
	for _, p := range elected { // last, since a deleted topic may have had the same name
		m.announce(p)
	}
	m.retireIdleFetchers()
	if first {
		m.discardOrphans()
	}
}

// host finds this broker's share of t. It keeps the replicas of the version before, which may be
// nil, and appends new ones to added.
func (m *Manager) host(t *metadata.Topic, before *hostedTopic, added []*Partition) (*hostedTopic, []*Partition) {
	next := &hostedTopic{Topic: t, hosted: map[int32]*Partition{}}
	for i, state := range t.Partitions {
		index := int32(i)
		switch {
		case !slices.Contains(state.Replicas, m.opts.NodeID):
		case before != nil && before.hosted[index] != nil:
			next.hosted[index] = before.hosted[index]
		default:
			next.hosted[index] = newPartition(m, t, index)
			added = append(added, next.hosted[index])
		}
	}
	switch {
	case len(next.hosted) == 0:
	case before != nil && len(before.hosted) > 0 && maps.Equal(before.Configs, t.Configs):
		next.config, next.configErr = before.config, before.configErr
	default:
		next.config, next.configErr = m.parseConfig(t)
	}
	return next, added
}

func (m *Manager) parseConfig(t *metadata.Topic) (*topicconfig.Config, error) {
	config, err := topicconfig.Parse(t.Configs, m.opts.Defaults)
	if err != nil { // the controller has checked them, but it may be of a later release
		err = fmt.Errorf("the settings of topic %s: %s", t.Name, err.Error())
		m.opts.Logger.Error("a topic takes no writes", "error", err)
		return nil, err
	}
	return &config, nil
}

// open loads logs. One that fails costs only its own partition, until the next start.
func (m *Manager) open(partitions []*Partition, atStart bool) {
	dir := m.opts.Dir
	var marks map[datadir.LogName]int64
	if atStart {
		var err error
		if marks, err = dir.HighWatermarks(); err != nil {
			m.opts.Logger.Warn("high watermarks start from zero", "error", err)
		}
	}
	var group errgroup.Group
	group.SetLimit(parallelLogs)
	for _, p := range partitions {
		group.Go(func() error {
			log, err := commitlog.Open(dir.LogPath(p.name), commitlog.Config{Files: m.files, Logger: m.opts.Logger}, atStart && dir.WasClean())
			if err != nil {
				p.broken = fmt.Errorf("opening the log of %v: %w", p, err)
				m.complain("a partition is offline", slog.Any("error", p.broken))
				return p.broken
			}
			end := log.Bounds().End
			if end < marks[p.name] {
				m.opts.Logger.Warn("a log has lost committed records", "partition", p.String(), "end_offset", end, "high_watermark", marks[p.name])
			}
			p.log, p.flush.do, p.trim.do = log, log.Sync, p.raiseStart
			p.highWatermark = min(max(marks[p.name], log.Committed()), end)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		m.opts.Logger.Error("some partitions are offline until the broker restarts", "first_error", err)
	}
	if atStart {
		m.opts.Logger.Info("opened the logs", "partitions", len(partitions), "clean_shutdown", dir.WasClean())
	}
}

// update appends to elected the partitions that have a new leader epoch.
func (m *Manager) update(t *hostedTopic, elected []*Partition) []*Partition {
	for index, p := range t.hosted {
		if p.broken == nil && p.update(t.Partitions[index], t.config, t.configErr) {
			m.follow(p, t.Partitions[index])
			elected = append(elected, p)
		}
	}
	return elected
}

// removeDropped deletes the replicas that the topic's next version, which may be nil, lacks.
func (m *Manager) removeDropped(t, next *hostedTopic) {
	var dropped []*Partition
	for index, p := range t.hosted {
		if next == nil || next.hosted[index] == nil {
			m.unfollow(p)
			p.resign() // all of them first, so that no client waits for the disk
			dropped = append(dropped, p)
		}
	}
	for _, p := range dropped {
		m.announce(p)
		if p.broken == nil {
			p.log.Abandon()
		}
		m.discard(p.name)
	}
	if next == nil {
		m.opts.Dir.RemoveTopic(t.ID)
	}
}

// discardOrphans deletes the logs of partitions that were taken away while the broker was down.
func (m *Manager) discardOrphans() {
	stored, err := m.opts.Dir.Logs()
	if err != nil {
		m.opts.Logger.Error("cannot list the logs", "error", err)
	}
	wanted := map[datadir.LogName]bool{}
	for p := range m.partitions() {
		wanted[p.name] = true
	}
	for _, name := range stored {
		if !wanted[name] {
			m.opts.Logger.Info("deleting a log that is no longer assigned to this broker", "log", name)
			m.discard(name)
		}
	}
	m.trashed.raise() // for whatever the last process left
}

func (m *Manager) discard(name datadir.LogName) {
	if err := m.opts.Dir.Discard(name); err != nil {
		m.opts.Logger.Error("cannot delete a log", "error", err)
	}
	m.trashed.raise()
}
