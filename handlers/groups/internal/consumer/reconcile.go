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
	if isThere || has.mayInclude(m.revoking) {
		return nil
	}
	next := g.advanced(m, has)
	if next.epoch == m.epoch && next.state == m.state && len(m.revoking) == 0 && maps.Equal(next.assigned, m.assigned) {
		return nil
	}
	return g.setProgress(now, m, next)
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
		return !contains(m.topics, name) && !contains(g.matches(m.pattern).topics, name)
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
