package consumer

import (
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/handlers/groups/internal/assign"
	"github.com/sluice/sluice/handlers/journal"
)

// unchecked is a revision that the cluster's topics never have.
const unchecked = -1

// retarget makes a new target if the members or their topics have changed, unless the last is too recent.
func (g *Group) retarget(now time.Time, timing Timing) *Refusal {
	revision := g.host.Topics.Revision()
	age := now.Sub(g.targeted)
	if g.epoch == g.targetEpoch && revision == g.revision || age >= 0 && age < timing.Assignment {
		return nil
	}
	topics := g.subscribedTopics()
	if g.epoch != g.targetEpoch || topics.hash != g.topicsHash {
		if refusal := g.setTarget(now, topics); refusal != nil {
			return refusal
		}
	}
	g.revision = revision
	return nil
}

// A topicSet is the topics that exist and have subscribers.
type topicSet struct {
	all        []assign.Topic // in order of name
	byName     map[string]int
	partitions int
	hash       int64
}

func (g *Group) subscribedTopics() topicSet {
	existing := map[string]assign.Topic{}
	lookUp := func(name string) {
		if id, partitions := g.host.Topics.Named(name); partitions > 0 {
			existing[name] = assign.Topic{ID: id, Partitions: partitions}
		}
	}
	for name := range g.subscribers {
		lookUp(name)
	}
	for expression := range g.followers {
		for _, name := range g.matches(expression).topics {
			lookUp(name)
		}
	}
	set, hash := topicSet{byName: map[string]int{}}, fnv.New64a()
	for i, name := range slices.Sorted(maps.Keys(existing)) {
		t := existing[name]
		set.all, set.byName[name] = append(set.all, t), i
		set.partitions += t.Partitions
		hash.Write(binary.BigEndian.AppendUint32(t.ID[:], uint32(t.Partitions)))
	}
	set.hash = int64(hash.Sum64())
	return set
}

func (g *Group) setTarget(now time.Time, topics topicSet) *Refusal {
	if refusal := g.checkBudget(partitionCost * g.growth(topics)); refusal != nil {
		return refusal
	}
	members := g.sortedMembers()
	targets := assign.Named(g.assignor())(topics.all, g.forAssignor(members, topics))

	epoch := max(g.epoch, g.targetEpoch+1)
	records := []journal.Record{g.epochRecord(epoch, topics.hash, now)}
	for i, m := range members {
		if !slices.Equal(m.target, targets[i]) {
			records = append(records, g.targetRecord(m.id, targets[i]))
		}
	}
	var unused []string
	for expression := range g.patterns {
		if g.followers[expression] == 0 {
			unused = append(unused, expression)
			records = append(records, journal.Record{Key: g.key(patternKind, expression)})
		}
	}
	if refusal := g.save(append(records, g.targetEpochRecord(epoch, now))...); refusal != nil {
		return refusal
	}

	for i, m := range members {
		m.target = targets[i]
	}
	for _, expression := range unused {
		delete(g.patterns, expression)
	}
	g.epoch, g.changed, g.topicsHash = epoch, now, topics.hash
	g.targetEpoch, g.targeted = epoch, now
	g.targetPartitions, g.targetSize = topics.partitions, topics.partitions
	return nil
}

// growth counts the partitions that a new target would add. Those of members that have left are not
// among them: clients give up when they are refused, so one departure would bring down the whole group.
func (g *Group) growth(topics topicSet) int {
	if topics.hash == g.topicsHash {
		return 0
	}
	return topics.partitions - max(g.targetPartitions, g.targetSize)
}

// sortedMembers puts static members first, by instance id, so that a restart does not move a range.
func (g *Group) sortedMembers() []*member {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *member) int {
		if a.instanceID == "" || b.instanceID == "" {
			return cmp.Or(cmp.Compare(b.instanceID, a.instanceID), cmp.Compare(a.id, b.id))
		}
		return cmp.Compare(a.instanceID, b.instanceID)
	})
}

func (g *Group) forAssignor(members []*member, topics topicSet) []assign.Member {
	inputs := make([]assign.Member, len(members))
	for i, m := range members {
		inputs[i].Previous = m.target
		if i > 0 && m.pattern == members[i-1].pattern && slices.Equal(m.topics, members[i-1].topics) {
			inputs[i].Topics = inputs[i-1].Topics
			continue
		}
		for _, name := range union(m.topics, g.matches(m.pattern).topics) {
			if t, exists := topics.byName[name]; exists {
				inputs[i].Topics = append(inputs[i].Topics, t)
			}
		}
	}
	return inputs
}

// assignor is the one that most members ask for. The server's order breaks ties.
func (g *Group) assignor() string {
	votes := tally{}
	for _, m := range g.members {
		votes[m.assignor]++
	}
	return slices.MaxFunc(g.host.Assignors, func(a, b string) int { return cmp.Compare(votes[a], votes[b]) })
}
