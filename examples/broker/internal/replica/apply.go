package replica

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/storage/datadir"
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

// Apply makes the broker lead, follow and delete partitions as the image says. The first call recovers
// the logs and reports them to the controller, so it can take long. After an error the broker must stop.
//
// No image may be older than this process's registration. One that was could lack partitions
// whose files must be kept, or grant a leadership that an earlier process has already used.
func (m *Manager) Apply(image *metadata.Image) error {
	m.applyMu.Lock()
	defer m.applyMu.Unlock()
	if m.ctx.Err() != nil {
		return nil
	}
	if err := m.apply(image, nil); err != nil {
		return err
	}
	if !m.arrived.Load() && image.Level() >= metadata.LevelWholeCopies {
		return m.arrive(image)
	}
	return nil
}

// apply also opens a successor for each replica that has been retired for repair. It needs applyMu.
func (m *Manager) apply(image *metadata.Image, successors map[*Partition]*Partition) error {
	first := m.image.Swap(image) == nil
	repairing := map[[16]byte]bool{}
	for p := range successors {
		repairing[p.topicID] = true
	}
	before, after := *m.topics.Load(), map[[16]byte]*hostedTopic{}
	var changed []*hostedTopic
	var added []*Partition
	for t := range image.Topics() {
		next := before[t.ID]
		if next == nil || next.Topic != t || repairing[t.ID] {
			next, added = m.host(t, next, successors, added)
			changed = append(changed, next)
		}
		after[t.ID] = next
	}
	m.open(added, first)
	if first {
		if err := m.checkAge(changed); err != nil {
			return err
		}
	}
	if len(added) > 0 {
		m.grown.raise()
	}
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
		m.removeOrphans(image)
	}
	if m.opts.ScrubRate > 0 && (first || successors != nil) {
		m.background.Go(func() { m.scrub(added) })
	}
	return nil
}

// host finds this broker's share of t. It keeps the replicas of the version before, which may be
// nil, and appends new ones to added.
func (m *Manager) host(
	t *metadata.Topic, before *hostedTopic, successors map[*Partition]*Partition, added []*Partition,
) (*hostedTopic, []*Partition) {
	next := &hostedTopic{Topic: t, hosted: map[int32]*Partition{}}
	for i, state := range t.Partitions {
		index := int32(i)
		switch {
		case !slices.Contains(state.Replicas, m.opts.NodeID):
		case before != nil && successors[before.hosted[index]] != nil:
			next.hosted[index] = successors[before.hosted[index]]
			added = append(added, next.hosted[index])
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

// update appends to elected the partitions that have a new leader epoch.
func (m *Manager) update(t *hostedTopic, elected []*Partition) []*Partition {
	for index, p := range t.hosted {
		state, isNew := t.Partitions[index], !p.updated
		p.updated = true
		if p.broken != nil {
			p.observe(state)
		} else if p.update(state, t.config, t.configErr) {
			m.follow(p, state)
			elected = append(elected, p)
		}
		if isNew || state.Leader == noLeader || !p.health.isWell() {
			m.reports.add(p)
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

func (m *Manager) discard(name datadir.LogName) {
	if err := m.opts.Dir.Discard(name); err != nil {
		m.opts.Logger.Error("cannot delete a log", "error", err)
	}
	m.trashed.raise()
}
