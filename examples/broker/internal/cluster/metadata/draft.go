package metadata

import (
	"maps"
	"slices"
)

// A draft is the next Image while a command is being applied. It shares everything with the last
// one, and copies each part before the first write to it.
type draft struct {
	*Image
	ownsTopic map[*Topic]bool
}

func newDraft(from *Image) *draft {
	return &draft{Image: new(*from), ownsTopic: map[*Topic]bool{}}
}

// finish returns the Image, after which the draft may not be used.
func (d *draft) finish() *Image {
	for t := range d.ownsTopic {
		if t.isSettled() {
			d.unsettled = d.unsettled.Without(t.ID)
		} else {
			d.unsettled = d.unsettled.With(t.ID, t.ID)
		}
	}
	return d.Image
}

func (t *Topic) isSettled() bool {
	for i := range t.Partitions {
		if p := &t.Partitions[i]; p.Leader != p.Replicas[0] || len(p.ISR) < len(p.Replicas) || p.Reassigning() {
			return false
		}
	}
	return true
}

// put adds or replaces a topic that no other Image refers to.
func (d *draft) put(t *Topic) {
	d.ids, d.topics = d.ids.With(t.Name, t.ID), d.topics.With(t.ID, t)
	d.ownsTopic[t] = true
}

func (d *draft) remove(t *Topic) {
	d.ids, d.topics, d.unsettled = d.ids.Without(t.Name), d.topics.Without(t.ID), d.unsettled.Without(t.ID)
	delete(d.ownsTopic, t)
}

// edit returns a topic whose fields and Partitions may be assigned to. What those refer to is still shared.
func (d *draft) edit(t *Topic) *Topic {
	if !d.ownsTopic[t] {
		t = new(*t)
		t.Partitions = slices.Clone(t.Partitions)
		d.put(t)
	}
	return t
}

// update stores a partition under new epochs, unless nothing else has changed. It returns the topic as it now is.
func (d *draft) update(t *Topic, index int32, next Partition) *Topic {
	if p := t.Partitions[index]; !p.equal(next) {
		t = d.edit(t)
		t.Partitions[index] = p.succeededBy(next)
	}
	return t
}

func (d *draft) putBrokers(brokers ...Broker) {
	next := make(map[int32]Broker, len(d.brokers)+1)
	maps.Copy(next, d.brokers)
	for _, b := range brokers {
		next[b.ID] = b
	}
	d.brokers = next
}
