package balancer

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func anyCluster(t *rapid.T) *Cluster {
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	// 70 brokers make small topics sparse.
	n := rapid.SampledFrom([]int{3, 4, 5, 7, 12, 70}).Draw(t, "brokers")
	racks, topics := rapid.IntRange(1, 4).Draw(t, "racks"), rapid.IntRange(1, 30).Draw(t, "topics")
	c := &Cluster{}
	for id := range n {
		c.Brokers = append(c.Brokers, Broker{ID: int32(id), Rack: fmt.Sprint(random.IntN(racks)), Fenced: id > 1 && random.IntN(10) == 0})
	}
	for i := range rapid.IntRange(1, 60).Draw(t, "partitions") {
		p := Partition{
			Topic: fmt.Sprint(random.IntN(topics)), Index: int32(i),
			Bytes: random.Int64N(1 << 34), RecentBytes: random.Int64N(1 << 30), ReadRate: random.Int64N(1 << 24), WriteRate: random.Int64N(1 << 24),
		}
		for _, id := range random.Perm(3 + random.IntN(n-2))[:1+random.IntN(3)] {
			p.Replicas = append(p.Replicas, int32(id))
		}
		if random.IntN(20) == 0 {
			p.Pinned = "has no leader"
		}
		c.Partitions = append(c.Partitions, p)
	}
	return c
}

func searchOf(t require.TestingT, c *Cluster, o *Options) (*search, []Cost) {
	l, err := newLayout(c, o.Slop)
	require.NoError(t, err)
	costs := o.newCosts(l)
	return newSearch(l, o, costs), costs
}

func valuesOf(o *Options, costs []Cost) map[string]float64 {
	values := map[string]float64{}
	for i, cost := range costs {
		if cost != nil {
			values[o.Terms[i].Name] = cost.Value()
		}
	}
	return values
}

func assignmentsOf(l *Layout) (all [][]int32) {
	for p := range l.Partitions {
		all = append(all, slices.Concat(l.assignment(p)[:1], slices.Sorted(slices.Values(l.assignment(p)))))
	}
	return all
}

// propose has any generator fill in the search's step.
func (s *search) propose() []action {
	s.step.actions, s.step.Misses = s.step.actions[:0], max(s.step.Rand.IntN(2*wideMisses)-freeMisses, 0)
	s.generators[s.step.Rand.IntN(len(s.generators))].Propose(&s.step)
	return s.step.actions
}

func TestIncrementalCostsEqualRecomputedOnes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, o := anyCluster(t), Defaults()
		s, costs := searchOf(t, c, &o)
		for range 10 {
			for range 30 {
				s.do(s.propose()) // for better or worse
				s.undoing = s.undoing[:0]
			}
			var plan Plan
			plan.record(s.l, nil)
			_, fresh := searchOf(t, applied(t, c, &plan), &o)
			want, got := valuesOf(&o, fresh), valuesOf(&o, costs)
			want["moves"] = float64(plan.Copies) / float64(len(s.l.broker))
			require.InDelta(t, float64(plan.Bytes)/float64(sum(bytesOf(c))), got["locality"], 1e-6)
			for name, value := range got {
				require.True(t, value >= 0 && value <= 1, "%s is %v", name, value)
				if recomputed, on := want[name]; on && name != "locality" {
					require.InDelta(t, recomputed, value, 0, name)
				}
			}
		}
	})
}

func TestUndoingAStepRestoresTheCost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := Defaults()
		s, costs := searchOf(t, anyCluster(t), &o)
		for range 40 {
			values, assignments := valuesOf(&o, costs), assignmentsOf(s.l)
			s.do(s.propose())
			s.undo()
			require.Equal(t, values, valuesOf(&o, costs))
			require.Equal(t, assignments, assignmentsOf(s.l))
			s.try(epsilon, s.propose()...)
		}
	})
}

func gainOf(o *Options, before, after map[string]float64) (gain float64) {
	for _, term := range o.Terms {
		gain += term.Multiplier * (before[term.Name] - after[term.Name])
	}
	return gain
}

func TestTheEarlyExitAgreesWithTheWholeSum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := Defaults()
		s, costs := searchOf(t, anyCluster(t), &o)
		for range 100 {
			before := valuesOf(&o, costs)
			s.do(s.propose())
			gains := s.gains(epsilon)
			require.Equal(t, gainOf(&o, before, valuesOf(&o, costs)) > epsilon, gains)
			if gains {
				s.keep()
			}
			s.undo()
		}
	})
}

func TestEveryMoveLeftInAPlanGainsSomething(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := Defaults()
		o.MaxSteps = rapid.IntRange(1, 5000).Draw(t, "steps")
		s, costs := searchOf(t, anyCluster(t), &o)
		s.run(background)
		require.LessOrEqual(t, s.steps, o.MaxSteps)
		planned := valuesOf(&o, costs)
		for r, home := range s.l.home {
			if s.do([]action{{replica: r, to: home}}) {
				require.Negative(t, gainOf(&o, planned, valuesOf(&o, costs)))
			}
			s.undo()
		}
	})
}

// The rules themselves are checked by applied.
func TestPlansKeepTheRulesWhateverTheMultipliers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, o := anyCluster(t), Defaults()
		o.MaxSteps, o.MaxMoves = 10_000, rapid.IntRange(0, 100).Draw(t, "moves")
		for i := range o.Terms {
			o.Terms[i].Multiplier = rapid.SampledFrom([]float64{0, 1, 1000}).Draw(t, o.Terms[i].Name)
		}
		_, plan := balanced(t, c, o)
		require.LessOrEqual(t, plan.Copies, o.MaxMoves)
		_, again := balanced(t, c, o)
		require.Equal(t, plan, again, "the same seed")
	})
}

func TestJoiningBrokersCostAtMostATenthMoreCopiesThanNeeded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := growth{
			old: rapid.IntRange(3, 12).Draw(t, "old"), joined: rapid.IntRange(1, 8).Draw(t, "joined"),
			partitions: rapid.IntRange(1, 200).Draw(t, "partitions"), scattered: rapid.Bool().Draw(t, "scattered"),
			copies: rapid.SliceOfN(rapid.IntRange(1, 3), 1, 2).Draw(t, "copies"),
		}
		before := g.cluster()
		after, plan := balanced(t, before, Defaults())
		requireEven(t, after)
		if len(g.copies) == 1 { // with single replicas among others, even leaders can take more than the bound
			require.LessOrEqual(t, float64(plan.Copies), 1.1*fewestCopies(before))
		}
	})
}

func TestADrainEmptiesTheBroker(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, o := anyCluster(t), Defaults()
		o.MaxSteps, c.Brokers[0].Drain = 10_000, true
		plan, err := Balance(background, c, o)
		if errors.Is(err, ErrRackSharing) {
			o.AllowRackSharing = true
			plan, err = Balance(background, c, o)
			for i := range c.Brokers {
				c.Brokers[i].Rack = ""
			}
		}
		if err != nil {
			require.Regexp(t, "^cannot drain broker 0: partition .* (has no leader|which is down|brokers would be left)$", err.Error())
			return
		}
		require.Zero(t, replicasOf(applied(t, c, plan))[0])
	})
}

func TestStepsAllocateNothing(t *testing.T) {
	c, o := sized(growth{60, 10, 2000, 3, []int{1, 3}, true}.cluster(), sizeLaws[0].draw), Defaults()
	for i := range c.Partitions {
		p := &c.Partitions[i]
		p.RecentBytes, p.ReadRate, p.WriteRate = p.Bytes, p.Bytes, p.Bytes
	}
	s, costs := searchOf(t, c, &o)
	require.NotContains(t, costs, nil)
	require.Zero(t, testing.AllocsPerRun(1, func() {
		for range 10_000 {
			s.try(epsilon, s.propose()...)
		}
		s.takeBack()
	}))
	require.Positive(t, s.l.copies)
}
