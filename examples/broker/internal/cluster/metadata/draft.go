package metadata

import (
	"maps"
	"slices"
)

// A draft is the next Image while a command is being applied. It shares everything with the last
// one, and copies each part before the first write to it.
type draft struct {
	*Image
	ownsNames, ownsIDs [shards]bool
	ownsTopic          map[*Topic]bool
}

func newDraft(from *Image) *draft {
	return &draft{Image: new(*from), ownsTopic: map[*Topic]bool{}}
}

func writable[K comparable](shard *map[K]*Topic, owned *bool) map[K]*Topic {
	if !*owned {
		copied := make(map[K]*Topic, len(*shard)+1)
		maps.Copy(copied, *shard)
		*shard, *owned = copied, true
	}
	return *shard
}

func (d *draft) shardsOf(t *Topic) (map[string]*Topic, map[[16]byte]*Topic) {
	n, i := nameShard(t.Name), idShard(t.ID)
	return writable(&d.byName[n], &d.ownsNames[n]), writable(&d.byID[i], &d.ownsIDs[i])
}

// put adds or replaces a topic that no other Image refers to.
func (d *draft) put(t *Topic) {
	names, ids := d.shardsOf(t)
	names[t.Name], ids[t.ID], d.ownsTopic[t] = t, t, true
}

func (d *draft) remove(t *Topic) {
	names, ids := d.shardsOf(t)
	delete(names, t.Name)
	delete(ids, t.ID)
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
