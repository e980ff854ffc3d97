package balancer

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSkewMatchesHBase(t *testing.T) {
	for want, counts := range map[float64][]int64{0: {0, 0, 1, 1, 1}, 1: {10000, 0, 0, 0, 0}, 0.8: {10, 1}, 0.2: {4, 4, 4, 8}} {
		s := skewOf(counts, []int{0, 1, 2, 3, 4}[:len(counts)])
		assert.InDelta(t, want, s.Value(), 1e-12, "%v", counts)
	}
}

func TestSmallClustersEndAtTheFloorOrCeiling(t *testing.T) {
	for _, counts := range [][]int{
		{0}, {7}, {0, 0}, {1, 0}, {2, 0}, {10, 1}, {514, 1432}, {47, 53}, {20, 20, 0}, {1, 2, 3}, {4, 4, 4, 8}, {0, 0, 0, 3}, {100, 100, 101, 99},
		{1500, 500, 500, 500, 10, 0}, {6, 6, 5, 6, 6, 6, 6, 6, 6, 1}, append(make([]int, 390), 56),
	} {
		before := clusterOf(counts, 1, 5, 0)
		after, plan := balanced(t, before, Defaults())
		requireEven(t, after)
		requireSettled(t, after)
		assert.InDelta(t, fewestCopies(before), plan.Copies, 0, "%v", counts)
	}
}

func scoreOf(plan *Plan, name string) Score {
	return plan.Scores[slices.IndexFunc(plan.Scores, func(s Score) bool { return s.Name == name })]
}

func partitionsOn(assignment ...[]int32) (partitions []Partition) {
	for i, replicas := range assignment {
		partitions = append(partitions, Partition{Topic: "t", Index: int32(i), Replicas: replicas})
	}
	return partitions
}

func TestLeadersPassAlongAChainWithNoCopy(t *testing.T) {
	// Only broker 0 leads two and only broker 3 none, and they share no partition.
	c := &Cluster{brokersOn(4, 0), partitionsOn([]int32{0, 1}, []int32{0, 1}, []int32{1, 2}, []int32{2, 3})}
	o := Defaults()
	require.NoError(t, o.SetMultipliers("replicas=0"))
	after, plan := balanced(t, c, o)
	assert.Equal(t, []int64{1, 1, 1, 1}, leadersOf(after))
	assert.Zero(t, plan.Copies)
}

func TestABrokerJoiningOneRackEvensThatRack(t *testing.T) {
	before := growth{9, 1, 2700, 3, []int{3}, false}.cluster()
	after, plan := balanced(t, before, Defaults())
	assert.Equal(t, []int64{675, 900, 900, 675, 900, 900, 675, 900, 900, 675}, replicasOf(after))
	assert.Zero(t, width(leadersOf(after)))
	assert.Equal(t, 675, plan.Copies)
	requireSettled(t, after)
}

func TestADrainCopiesOnlyWhatItMust(t *testing.T) {
	before := growth{8, 0, 400, 0, []int{3}, false}.cluster()
	before.Brokers[7] = Broker{ID: 7, Rack: "rack0", Drain: true, Fenced: true}
	after, plan := balanced(t, before, Defaults())
	assert.Equal(t, 150, plan.Copies)
	after.Brokers = after.Brokers[:7]
	requireEven(t, after)
}

func TestCountsGiveWayOnlyIfThatBringsTheFullestWithinTheSlop(t *testing.T) {
	withGiant := func(gibibytes int64) *Cluster {
		c := clusterOf([]int{7, 7, 7}, 1, 1, 0)
		for i := range c.Partitions {
			c.Partitions[i].Bytes = 10 << 30
		}
		c.Partitions[0].Bytes = gibibytes << 30
		after, _ := balanced(t, c, Defaults())
		requireSettled(t, after)
		return after
	}
	assert.LessOrEqual(t, overMean(bytesOf(withGiant(100))), 1.1)
	requireEven(t, withGiant(1000))
}

func TestHotPartitionsAreSpread(t *testing.T) {
	for name, heat := range map[string]func(*Partition){
		"reads": func(p *Partition) { p.ReadRate = 50 << 20 }, "writes": func(p *Partition) { p.WriteRate = 50 << 20 },
		"recent": func(p *Partition) { p.RecentBytes = 5 << 30 },
	} {
		c := clusterOf([]int{8, 8, 8, 8}, 2, 1, 0)
		for i := range 4 {
			heat(&c.Partitions[i])
		}
		after, plan := balanced(t, c, Defaults())
		requireEven(t, after)
		assert.Positive(t, scoreOf(plan, name).Before, name)
		assert.Zero(t, scoreOf(plan, name).After, name)
		assert.True(t, scoreOf(plan, "disk").Off)
	}
}

func TestTopicSkewPaysForCopiesOnlyWhenRaised(t *testing.T) {
	c, o := clusterOf([]int{6, 6, 6}, 1, 1, 0), Defaults()
	for i := range c.Partitions {
		c.Partitions[i].Topic = string(rune('a' + i/6))
	}
	requireSettled(t, c)
	require.NoError(t, o.SetMultipliers(" topics = 1e3 ,"))
	after, plan := balanced(t, c, o)
	requireEven(t, after)
	assert.InDelta(t, 1, scoreOf(plan, "topics").Before, 1e-6)
	assert.Zero(t, scoreOf(plan, "topics").After)
	assert.Equal(t, 12, plan.Copies)
}

func TestLimits(t *testing.T) {
	c := clusterOf([]int{200, 0}, 1, 1, 0)
	limited := func(limit func(*Options)) *Plan {
		o := Defaults()
		limit(&o)
		_, plan := balanced(t, c, o)
		return plan
	}
	plan := limited(func(o *Options) { o.MaxMoves = 10 })
	assert.InDelta(t, 0.05, scoreOf(plan, "moves").After, 1e-12)
	plan = limited(func(o *Options) { o.MaxSteps = 7 })
	assert.Equal(t, 7, plan.Copies)
	assert.True(t, plan.CutShort)
	assert.Equal(t, 400, limited(func(o *Options) { o.StepsPerReplica = 1 }).Steps)
	plan = limited(func(o *Options) { o.MaxTime = 0 })
	assert.Empty(t, plan.Changes)
	assert.True(t, plan.CutShort)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Balance(ctx, c, Defaults())
	assert.ErrorIs(t, err, context.Canceled)
}

func TestBadInputIsNamed(t *testing.T) {
	lonely := brokersOn(4, 3)
	lonely[1].Drain = true
	for want, c := range map[string]*Cluster{
		"broker 0 is listed twice":                                {Brokers: make([]Broker, 2)},
		`partition 0 of "t" has a replica on unknown broker 9`:    {brokersOn(2, 0), partitionsOn([]int32{9})},
		`partition 1 of "t" repeats broker 1`:                     {brokersOn(2, 0), partitionsOn([]int32{0}, []int32{1, 1})},
		`partition 0 of "t" has 0 replicas`:                       {brokersOn(2, 0), partitionsOn(nil)},
		`partition 0 of "t" would be spread over racks less well`: {lonely, partitionsOn([]int32{0, 1, 2})},
		"has 4 replicas, and 3 brokers would be left":             {lonely, partitionsOn([]int32{0, 1, 2, 3})},
	} {
		_, err := Balance(t.Context(), c, Defaults())
		require.ErrorContains(t, err, want)
	}
	for list, want := range map[string]string{"dsk=1": "the costs are racks, replicas", "disk": "disk=N", "disk=-1": "disk=N", "disk=NaN": "disk=N"} {
		require.ErrorContains(t, new(Defaults()).SetMultipliers(list), want)
	}
}
