package logs

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/journal"
	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicapi"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

var (
	errSlowStore    = reject.With(kerr.RequestTimedOut, "the store has not made the change durable in time")
	errStalledStore = reject.With(kerr.RequestTimedOut, "the store takes no writes just now, so nothing was changed")
)

// commit is [topicapi.Cluster.Commit].
func (c *catalog) commit(ctx context.Context, changes topicapi.Changes, validateOnly bool) []error {
	if c.e.writer.admit() != nil {
		return slices.Repeat([]error{errStalledStore}, changes.Len())
	}
	d := draft{c, validateOnly}
	var errs []error
	c.mu.Lock()
	for _, wanted := range changes.CreateTopics {
		errs = append(errs, d.create(wanted))
	}
	for _, id := range changes.DeleteTopics {
		errs = append(errs, d.delete(id))
	}
	for _, wanted := range changes.AddPartitions {
		errs = append(errs, d.extend(wanted))
	}
	for _, change := range changes.AlterConfigs {
		errs = append(errs, d.configure(change))
	}
	c.mu.Unlock()
	if err := c.settle(ctx); err != nil {
		return slices.Repeat([]error{err}, len(errs))
	}
	return errs
}

// settle waits until every change so far is stored.
func (c *catalog) settle(ctx context.Context) error { return c.table.settle(ctx) }

// A draft changes a catalog whose lock is held, or only checks that it could.
type draft struct {
	*catalog
	validateOnly bool
}

func (d draft) create(wanted topicconfig.NewTopic) error {
	if err := topicconfig.CheckNewName(wanted.Name, d.byName[wanted.Name] != nil); err != nil {
		return err
	}
	if err := topicconfig.CheckPartitionCount(len(wanted.Assignment)); err != nil {
		return err
	}
	if err := topicconfig.CheckRoom(d.partitionCount, len(wanted.Assignment)); err != nil {
		return err
	}
	return d.put(storedTopic{Name: wanted.Name, ID: wanted.ID, Configs: wanted.Configs, Replicas: wanted.Assignment})
}

func (d draft) extend(wanted topicconfig.NewPartitions) error {
	t := d.byID[wanted.TopicID]
	switch {
	case t == nil:
		return reject.ErrUnknownTopic
	case len(t.partitions) != wanted.From:
		return reject.With(kerr.InvalidPartitions, "the topic now has %d partitions", len(t.partitions))
	case len(wanted.Assignment[0]) != len(t.Replicas[0]):
		return reject.With(kerr.InvalidReplicaAssignment,
			"each of the topic's partitions has %d replicas", len(t.Replicas[0]))
	}
	if err := topicconfig.CheckPartitionCount(wanted.From + len(wanted.Assignment)); err != nil {
		return err
	}
	if err := topicconfig.CheckRoom(d.partitionCount, len(wanted.Assignment)); err != nil {
		return err
	}
	next := t.storedTopic
	next.Replicas = slices.Concat(t.Replicas, wanted.Assignment)
	return d.put(next)
}

func (d draft) configure(change topicconfig.Change) (err error) {
	if change.Group != "" {
		return d.configureGroup(change)
	}
	if change.Broker != nil {
		return nil // every setting was refused, so this names none
	}
	t := d.byID[change.TopicID]
	if t == nil {
		return reject.ErrUnknownTopic
	}
	next := t.storedTopic
	next.Configs, err = change.AppliedTo(t.Configs)
	if err != nil {
		return err
	}
	return d.put(next)
}

func (d draft) put(stored storedTopic) error {
	config, err := topicconfig.Parse(stored.Configs, d.e.opts.TopicDefaults)
	if err != nil || d.validateOnly {
		return err
	}
	record := journal.Record{Key: []byte(topicPrefix + stored.Name), Value: encode(stored)}
	if _, err := d.table.put([]journal.Record{record}); err != nil {
		return err
	}
	d.install(stored, &config)
	return nil
}

func (d draft) delete(id [16]byte) error {
	t := d.byID[id]
	if t == nil || d.validateOnly { // another client got there first
		return nil
	}
	tombstones := []journal.Record{{Key: []byte(topicPrefix + t.Name)}}
	for _, p := range t.partitions {
		tombstones = append(tombstones, journal.Record{Key: checkpointKey(p.name)})
	}
	if _, err := d.table.put(tombstones); err != nil {
		return err
	}
	delete(d.byName, t.Name)
	delete(d.byID, id)
	d.revision++
	d.partitionCount -= len(t.partitions)
	for _, p := range t.partitions {
		p.mu.Lock()
		p.deleted = true
		written := p.history.End > 0
		p.mu.Unlock()
		p.changed()
		if written {
			d.e.sweeper.free(p.name, wholeLog)
		}
	}
	return nil
}

// moveLeader starts a new leader epoch. The node takes the old leader's place if it had no replica.
func (c *catalog) moveLeader(name string, index, node int32) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.byName[name]
	p, err := t.partition(index)
	if err != nil {
		return err
	}
	next, replicas := t.storedTopic, slices.Clone(t.Replicas[index])
	if i := slices.Index(replicas, node); i >= 0 {
		replicas[i] = replicas[0]
	}
	replicas[0] = node
	next.Replicas = slices.Clone(t.Replicas)
	next.Replicas[index] = replicas
	next.Epochs = map[int][]int64{}
	maps.Copy(next.Epochs, t.Epochs)

	p.mu.Lock()
	p.leader, p.epochStarts = node, append(slices.Clip(p.epochStarts), p.history.End)
	next.Epochs[int(index)] = p.epochStarts
	p.mu.Unlock()
	p.changed()
	return draft{catalog: c}.put(next)
}

// partition may be called on nil, for a topic that was not found.
func (t *topic) partition(index int32) (*partition, error) {
	switch {
	case t == nil:
		return nil, reject.ErrUnknownTopic
	case index < 0 || int(index) >= len(t.partitions):
		return nil, reject.ErrUnknownPartition
	}
	return t.partitions[index], nil
}
