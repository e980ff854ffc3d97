package balancer

import (
	"context"
	"slices"
)

// A Plan is the partitions that should change, and what that would do.
type Plan struct {
	// Changes are in the order of the Cluster's partitions.
	Changes []Change
	// Scores has an entry for each of the options' terms.
	Scores []Score
	// Copies counts the new replicas, and Bytes is their size.
	Copies int
	Bytes  int64

	// Pinned counts the partitions that could not be changed.
	Pinned int

	Steps int
	// CutShort is set if the search ran out of steps or time, so that another might gain more.
	CutShort bool
}

// A Change gives a partition new replicas, a new preferred leader, or both.
type Change struct {
	*Partition
	Target []int32
}

// Adding returns the brokers that must copy the partition.
func (c Change) Adding() []int32 {
	return slices.DeleteFunc(slices.Clone(c.Target), func(id int32) bool { return slices.Contains(c.Replicas, id) })
}

// A Score is a cost without and with the plan. One that is Off has no data, or a multiplier of 0.
type Score struct {
	Name                      string
	Multiplier, Before, After float64
	Off                       bool
}

// Balance returns a plan, which has no changes if the cluster needs none or none would help.
func Balance(ctx context.Context, c *Cluster, o Options) (*Plan, error) {
	l, err := newLayout(c, o.Slop)
	if err != nil {
		return nil, err
	}
	searching, cancel := context.WithTimeout(ctx, o.MaxTime)
	defer cancel()
	plan, costs, needy := &Plan{}, o.newCosts(l), []int{}
	for i, t := range o.Terms {
		score := Score{Name: t.Name, Multiplier: t.Multiplier, Off: costs[i] == nil}
		if !score.Off {
			if score.Before, score.After = costs[i].Value(), costs[i].Value(); costs[i].NeedsBalance() {
				needy = append(needy, i)
			}
		}
		plan.Scores = append(plan.Scores, score)
	}
	for _, reason := range l.pinned {
		if reason != "" {
			plan.Pinned++
		}
	}
	if err := l.drain(&o); err != nil {
		return nil, err
	}
	drained := l.copies > 0
	if drained {
		costs = o.newCosts(l) // the open brokers' totals have changed
	} else if len(needy) == 0 || len(l.open) < 2 {
		return plan, nil
	}

	s := newSearch(l, &o, costs)
	s.run(searching)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	plan.Steps, plan.CutShort = s.steps, s.cutShort
	helped := func(i int) bool {
		return !costs[i].NeedsBalance() || costs[i].Value() < plan.Scores[i].Before*(1-o.Terms[i].MinGain)
	}
	if drained || slices.ContainsFunc(needy, helped) {
		plan.record(l, costs)
	}
	return plan, nil
}

func (o *Options) newCosts(l *Layout) []Cost {
	costs := make([]Cost, len(o.Terms))
	for i, t := range o.Terms {
		if t.Multiplier > 0 {
			costs[i] = t.New(l)
		}
	}
	return costs
}

func (plan *Plan) record(l *Layout, costs []Cost) {
	for i, cost := range costs {
		if plan.Scores[i].Off = cost == nil; cost != nil {
			plan.Scores[i].After = cost.Value()
		}
	}
	for p := range l.Partitions {
		change := Change{&l.Partitions[p], l.assignment(p)}
		if !slices.Equal(change.Target, change.Replicas) {
			copies := len(change.Adding())
			plan.Changes = append(plan.Changes, change)
			plan.Copies, plan.Bytes = plan.Copies+copies, plan.Bytes+int64(copies)*change.Bytes
		}
	}
}
