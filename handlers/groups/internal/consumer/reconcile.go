package consumer

import (
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/handlers/groups/internal/assign"
)

// owned is the partitions that a member says it has, or nil if it has not said.
type owned map[assign.Partition]bool

func (o owned) mayInclude(partitions held) bool {
	for p := range partitions {
		if o == nil || o[p] {
			return true
		}
	}
	return false
}

func (o owned) isWithin(p progress) bool {
	for partition := range o {
		if _, holds := p.heldSince(partition); !holds {
			return false
		}
	}
	return o != nil
}

// step brings the target up to date, and moves a member as far towards its own as is safe.
func (g *Group) step(now time.Time, m *member, has owned, timing Timing) *Refusal {
	if refusal := g.retarget(now, timing); refusal != nil {
		return refusal
	}
	isThere := m.state == stable && m.epoch == g.epoch
	if isThere {
		return nil
	}
	if has.mayInclude(m.revoking) {
		return g.revokeUnsubscribed(now, m)
	}
	next := g.advanced(m, has)
	if next.epoch == m.epoch && next.state == m.state && len(m.revoking) == 0 && maps.Equal(next.assigned, m.assigned) {
		return nil
	}
	return g.setProgress(now, m, next)
}

// revokeUnsubscribed lets a member drop a topic while it has other partitions to give up.
func (g *Group) revokeUnsubscribed(now time.Time, m *member) *Refusal {
	var dropped []assign.Partition
	for p := range m.assigned {
		if name, exists := g.host.Topics.NameOf(p.Topic); exists && !g.follows(m, name) {
			dropped = append(dropped, p)
		}
	}
	if dropped == nil {
		return nil
	}
	next := m.progress
	next.assigned, next.revoking = maps.Clone(m.assigned), maps.Clone(m.revoking)
	for _, p := range dropped {
		next.revoking[p] = m.assigned[p]
		delete(next.assigned, p)
	}
	return g.setProgress(now, m, next)
}

func (g *Group) follows(m *member, topic string) bool {
	return contains(m.topics, topic) || contains(g.matches(m.pattern).topics, topic)
}

// advanced is the next progress of a member that has given up all that it was asked to.
func (g *Group) advanced(m *member, has owned) progress {
	next := progress{epoch: m.epoch, previousEpoch: m.previousEpoch, assigned: held{}, revoking: held{}}
	target := g.targetOf(m)
	for p, since := range m.assigned {
		if _, stays := slices.BinarySearchFunc(target, p, assign.Compare); stays {
			next.assigned[p] = since
		} else {
			next.revoking[p] = since
		}
	}
	if has.mayInclude(next.revoking) {
		next.state = unrevoked
		return next
	}
	next.revoking = nil
	if m.epoch != g.targetEpoch {
		next.epoch, next.previousEpoch = g.targetEpoch, m.epoch
	}
	for _, p := range target {
		if owner := g.owners[p]; owner != nil && owner != m {
			next.state = unreleased
		} else if _, kept := next.assigned[p]; !kept {
			next.assigned[p] = next.epoch
		}
	}
	return next
}

// targetOf leaves out the topics that a member has dropped since the target was made.
func (g *Group) targetOf(m *member) []assign.Partition {
	if g.epoch == g.targetEpoch {
		return m.target
	}
	return slices.DeleteFunc(slices.Clone(m.target), func(p assign.Partition) bool {
		name, _ := g.host.Topics.NameOf(p.Topic)
		return !g.follows(m, name)
	})
}

func (g *Group) setProgress(now time.Time, m *member, next progress) *Refusal {
	if refusal := g.save(g.progressRecord(m.id, next)); refusal != nil {
		return refusal
	}
	g.drop(m)
	m.progress, m.owesBy = next, time.Time{}
	g.add(m)
	if m.state == unrevoked {
		g.await(now, m)
	}
	return nil
}
