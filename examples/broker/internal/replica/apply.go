package replica

import (
	"cmp"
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
	if !m.arrived.Load() && image.Level() >= metadata.SecondLevel {
		return m.arrive(image)
	}
	return nil
}

// A topicChange is two versions of a topic. One is nil if it is new or has been deleted.
type topicChange struct{ before, after *hostedTopic }

// apply also opens a successor for each replica that has been retired for repair. It needs applyMu.
func (m *Manager) apply(image *metadata.Image, successors map[*Partition]*Partition) error {
	first := m.image.Swap(image) == nil
	if m.takeUpTuning(image) {
		defer m.cleanerRetuned.raise()
		defer m.expiryRetuned.raise()
	}
	held, changes, added := m.plan(image, successors)
	m.open(added, first)
	if first {
		if err := m.checkAge(held.topics); err != nil {
			return err
		}
	}
	if len(added) > 0 {
		m.grown.raise()
	}
	var elected []*Partition
	for _, change := range changes {
		elected = m.update(change, elected)
	}
	m.publish(held, added)
	for _, change := range changes {
		m.removeDropped(change)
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

// publish is one step to a checkpoint, which would otherwise leave out the high watermarks of some added replicas.
func (m *Manager) publish(held *holdings, added []*Partition) {
	m.publishMu.Lock()
	defer m.publishMu.Unlock()
	m.held.Store(held)
	for _, p := range added {
		m.unsaved.add(p)
	}
}

// plan works out what the broker should hold, from only the topics that have changed or are being
// repaired. The replicas that it adds are not open yet.
func (m *Manager) plan(
	image *metadata.Image, successors map[*Partition]*Partition,
) (held *holdings, changes []topicChange, added []*Partition) {
	held = new(*m.held.Load())
	ids := map[[16]byte]bool{}
	for before, after := range image.ChangedTopics(cmp.Or(held.image, new(metadata.Image))) {
		ids[cmp.Or(before, after).ID] = true
	}
	for p := range successors {
		ids[p.topicID] = true
	}
	if held.tuning != m.tuning.Load() {
		for t := range image.Topics() {
			ids[t.ID] = true
		}
	}
	held.image, held.tuning = image, m.tuning.Load()
	for id := range ids {
		change := topicChange{before: held.topics.Get(id)}
		if t := image.TopicByID(id); t != nil {
			change.after, added = m.host(t, change.before, successors, added)
		}
		held.put(id, change.after)
		changes = append(changes, change)
	}
	return held, changes, added
}

// host finds this broker's share of t. It keeps the replicas of the version before, which may be
// nil, and appends new ones to added.
func (m *Manager) host(
	t *metadata.Topic, before *hostedTopic, successors map[*Partition]*Partition, added []*Partition,
) (*hostedTopic, []*Partition) {
	next, hostsAny := &hostedTopic{Topic: t, hosted: make([]*Partition, len(t.Partitions))}, false
	if before != nil {
		next.meter = before.meter
	} else {
		next.meter = new(meter)
	}
	for index := range int32(len(t.Partitions)) {
		if !slices.Contains(t.Partitions[index].Replicas, m.opts.NodeID) {
			continue
		}
		p := before.replica(index)
		switch {
		case p == nil:
			p = newPartition(m, next, index)
			added = append(added, p)
		case successors[p] != nil:
			p = successors[p]
			added = append(added, p)
		}
		next.hosted[index], hostsAny = p, true
	}
	if !hostsAny {
		return next, added
	}
	next.tuning = m.tuning.Load()
	if before != nil && before.tuning == next.tuning && maps.Equal(before.Configs, t.Configs) {
		next.config, next.configErr = before.config, before.configErr
	}
	if next.config == nil && next.configErr == nil {
		next.config, next.configErr = m.parseConfig(t)
	}
	return next, added
}

func (m *Manager) parseConfig(t *metadata.Topic) (*topicconfig.Config, error) {
	config, err := topicconfig.Parse(t.Configs, m.tuning.Load().Defaults)
	if err != nil { // the controller has checked them, but it may be of a later release
		err = fmt.Errorf("the settings of topic %s: %s", t.Name, err.Error())
		m.opts.Logger.Error("a topic takes no writes", "error", err)
		return nil, err
	}
	return &config, nil
}

// update appends to elected the partitions that have a new leader epoch.
func (m *Manager) update(change topicChange, elected []*Partition) []*Partition {
	before, t := change.before, change.after
	for index := range t.indexes() {
		p := t.hosted[index]
		isNew := before.replica(index) != p
		if !isNew && !change.touches(index) {
			continue
		}
		state := t.Partitions[index]
		fault := metadata.NoFault
		if p.isShortAfterRepair(state) {
			fault = metadata.Short
			if state.Leader == m.opts.NodeID {
				// It would tell producers that it lacks their records. Only this fault deposes even a lone leader.
				state.Leader, fault = noLeader, metadata.Unreadable
			}
		}
		if p.broken != nil {
			p.observe(state)
		} else if p.update(state, t.config, t.configErr) {
			m.follow(p, state)
			elected = append(elected, p)
		}
		p.health.notice(fault) // only now, or a report could judge it by the old state
		if isNew || state.Leader == noLeader || !p.health.isWell() {
			m.reports.add(p)
		}
	}
	return elected
}

// touches needs a partition that both versions have. An error in the settings always counts.
func (c topicChange) touches(index int32) bool {
	before, after := &c.before.Partitions[index], &c.after.Partitions[index]
	return before.PartitionEpoch != after.PartitionEpoch || before.LeaderEpoch != after.LeaderEpoch ||
		before.Leader != after.Leader || c.before.config != c.after.config || c.after.configErr != nil
}

// removeDropped deletes the replicas that the topic's next version lacks.
func (m *Manager) removeDropped(change topicChange) {
	var dropped []*Partition
	for index := range change.before.indexes() {
		if p := change.before.hosted[index]; change.after.replica(index) == nil {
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
		m.unsaved.add(p)
	}
	if change.after == nil {
		m.opts.Dir.RemoveTopic(change.before.ID)
	}
}

func (m *Manager) discard(name datadir.LogName) {
	if err := m.opts.Dir.Discard(name); err != nil {
		m.opts.Logger.Error("cannot delete a log", "error", err)
	}
	m.trashed.raise()
}
