package metadata

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/examples/broker/internal/reject"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// NewTopic is an item of the command that creates topics.
type NewTopic = topicconfig.NewTopic

// NewPartitions is an item of the command that extends topics.
type NewPartitions = topicconfig.NewPartitions

var errNoTopic = reject.With(kerr.UnknownTopicOrPartition, "the topic has been deleted")

func (d *draft) createTopic(wanted NewTopic) error {
	if t := d.TopicByID(wanted.ID); t != nil && t.Name == wanted.Name {
		return nil // a retry
	} else if t != nil || wanted.ID == [16]byte{} {
		return reject.With(kerr.InvalidRequest, "the topic's id is missing or taken")
	}
	if err := topicconfig.CheckNewName(wanted.Name, d.Topic(wanted.Name) != nil); err != nil {
		return err
	}
	partitions, err := d.newPartitions(nil, wanted.Assignment)
	if err == nil {
		t := &Topic{Name: wanted.Name, ID: wanted.ID, Configs: wanted.Configs, Partitions: partitions}
		d.put(t)
		d.giveMinISR(t, 0)
	}
	return err
}

func (d *draft) addPartitions(wanted NewPartitions) error {
	t := d.TopicByID(wanted.TopicID)
	if t == nil {
		return errNoTopic
	}
	if len(t.Partitions) != wanted.From {
		assigned := func(p Partition, replicas []int32) bool { return slices.Equal(p.Replicas, replicas) }
		if wanted.From > 0 && wanted.From < len(t.Partitions) && slices.EqualFunc(t.Partitions[wanted.From:], wanted.Assignment, assigned) {
			return nil // a retry
		}
		return reject.With(kerr.InvalidPartitions, "the topic now has %d partitions", len(t.Partitions))
	}
	partitions, err := d.newPartitions(t.Partitions, wanted.Assignment)
	if err == nil {
		t = d.edit(t)
		t.Partitions = partitions
		d.giveMinISR(t, wanted.From)
	}
	return err
}

// giveMinISR completes the new partitions of a topic that the draft owns.
func (d *draft) giveMinISR(t *Topic, from int) {
	minISR := d.rulesFor(t).minISR
	for i := from; i < len(t.Partitions); i++ {
		t.Partitions[i] = t.Partitions[i].withMinISR(minISR)
	}
}

// newPartitions returns existing followed by a partition for each assignment, and counts them in.
func (d *draft) newPartitions(existing []Partition, assignment [][]int32) ([]Partition, error) {
	if err := topicconfig.CheckPartitionCount(len(existing) + len(assignment)); err != nil {
		return nil, err
	}
	if err := topicconfig.CheckRoom(d.partitionCount, len(assignment)); err != nil {
		return nil, err
	}
	partitions := slices.Grow(slices.Clone(existing), len(assignment))
	for _, replicas := range assignment {
		index := len(partitions)
		if err := d.checkPlacement(index, replicas); err != nil {
			return nil, err
		}
		if index > 0 && len(replicas) != len(partitions[0].Target()) {
			return nil, reject.With(kerr.InvalidReplicaAssignment, "partition %d has %d replicas and partition 0 has %d", index, len(replicas), len(partitions[0].Target()))
		}
		isr := filter(replicas, d.active)
		if len(isr) == 0 {
			return nil, reject.With(kerr.InvalidReplicaAssignment, "partition %d has no replica on a live broker", index)
		}
		partitions = append(partitions, Partition{Replicas: replicas, ISR: isr, Leader: isr[0]})
	}
	d.partitionCount += len(assignment)
	return partitions, nil
}

func (d *draft) deleteTopic(id [16]byte) error {
	if t := d.TopicByID(id); t != nil { // otherwise a retry, or another client got there first
		d.remove(t)
		d.partitionCount -= len(t.Partitions)
	}
	return nil
}

func (m *Image) checkReplicas(partition int, replicas []int32) error {
	if len(replicas) == 0 {
		return reject.With(kerr.InvalidReplicaAssignment, "partition %d is given no replicas", partition)
	}
	for i, id := range replicas {
		if _, known := m.brokers[id]; !known {
			return reject.With(kerr.InvalidReplicaAssignment, "partition %d is given broker %d, which is not registered", partition, id)
		}
		if slices.Contains(replicas[:i], id) {
			return reject.With(kerr.InvalidReplicaAssignment, "partition %d is given broker %d twice", partition, id)
		}
	}
	return nil
}
