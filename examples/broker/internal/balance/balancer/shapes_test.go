package balancer

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/seeded"
)

func TestMain(m *testing.M) { seeded.Main(m) }

func brokersOn(count, racks int) (brokers []Broker) {
	for id := range count {
		brokers = append(brokers, Broker{ID: int32(id), Rack: fmt.Sprint("rack", id%max(racks, 1))})
	}
	return brokers
}

// A shape is one of HBase's test clusters. Each broker but the last leads each partitions, and the last leads the rest.
type shape struct{ brokers, partitions, each, copies, topics, racks int }

var shapes = []shape{
	{5, 5, 1, 3, 1, 3}, {10, 1000, 40, 1, 10, 0}, {20, 2000, 40, 1, 10, 0}, {20, 2000, 1, 1, 10, 0}, {100, 2000, 9, 1, 110, 0},
	{40, 240, 5, 40, 10, 0}, {100, 3000, 28, 3, 1, 4}, {100, 10000, 60, 1, 40, 0}, {200, 8000, 30, 3, 10, 0},
	{1000, 20000, 19, 3, 100, 0}, {200, 100000, 40, 1, 400, 0}, {1000, 100000, 80, 1, 100, 0},
}

func (s shape) String() string {
	return fmt.Sprintf("%d_brokers_%dx%d_replicas_%d_each", s.brokers, s.partitions, s.copies, s.each)
}

func (s shape) cluster() *Cluster {
	counts := slices.Repeat([]int{s.each}, s.brokers)
	counts[s.brokers-1] = s.partitions - s.each*(s.brokers-1)
	return clusterOf(counts, s.copies, s.topics, s.racks)
}

// clusterOf has each broker lead so many partitions, with the followers on the brokers after it.
func clusterOf(counts []int, copies, topics, racks int) *Cluster {
	c, random := &Cluster{Brokers: brokersOn(len(counts), racks)}, rand.New(rand.NewPCG(1, 1))
	for b, count := range counts {
		for range count {
			p := Partition{Topic: fmt.Sprint("topic", random.IntN(topics)), Index: int32(len(c.Partitions))}
			for i := range copies {
				step := i
				if racks > 0 && i == 1 && racks+1 < len(counts) {
					step = racks // so that they start by sharing a rack
				}
				p.Replicas = append(p.Replicas, int32((b+step)%len(counts)))
			}
			c.Partitions = append(c.Partitions, p)
		}
	}
	return c
}

// A growth is a cluster that empty brokers have just joined.
type growth struct {
	old, joined, partitions, racks int
	copies                         []int // taken in turn
	scattered                      bool  // at random, and not in stripes
}

var growths = []growth{
	{3, 1, 12, 0, []int{3}, false}, {3, 1, 50, 0, []int{1}, false}, {3, 1, 100, 0, []int{2}, true}, {3, 3, 60, 3, []int{3}, false},
	{4, 1, 31, 0, []int{3}, true}, {6, 2, 200, 0, []int{1, 2, 3}, false}, {6, 3, 300, 3, []int{2}, false}, {5, 4, 90, 0, []int{1, 3}, true},
	{12, 4, 1000, 4, []int{3}, false}, {20, 1, 500, 0, []int{3}, true}, {30, 30, 2000, 0, []int{1, 2, 3}, true},
	{90, 9, 10000, 3, []int{3}, false}, {900, 100, 33334, 0, []int{3}, true},
}

func (g growth) String() string {
	return fmt.Sprintf("%d+%d_brokers_%d_partitions", g.old, g.joined, g.partitions)
}

func (g growth) cluster() *Cluster {
	c, random := &Cluster{Brokers: brokersOn(g.old+g.joined, g.racks)}, rand.New(rand.NewPCG(2, 2))
	for i := range g.partitions {
		p := Partition{Topic: fmt.Sprint("topic", i/25), Index: int32(i % 25)}
		for j := 0; len(p.Replicas) < g.copies[i/7%len(g.copies)]; j++ {
			id := int32((i + j) % g.old)
			if g.scattered {
				id = random.Int32N(int32(g.old))
			}
			if !slices.Contains(p.Replicas, id) {
				p.Replicas = append(p.Replicas, id)
			}
		}
		c.Partitions = append(c.Partitions, p)
	}
	return c
}

var sizeLaws = []struct {
	name string
	draw func(random *rand.Rand, p *Partition) float64 // in MiB
}{
	{"lognormal", func(random *rand.Rand, _ *Partition) float64 { return 100 * math.Exp(1.2*random.NormFloat64()) }},
	{"pareto", func(random *rand.Rand, _ *Partition) float64 {
		return 10 * min(math.Pow(1-random.Float64(), -1/1.2), 100)
	}},
	{"one_heavy_broker", func(random *rand.Rand, p *Partition) float64 {
		if p.Replicas[0] == 0 {
			return 1000 + 100*random.Float64()
		}
		return 50 + 100*random.Float64()
	}},
}

var sizedClusters = []growth{
	{3, 0, 30, 0, []int{1}, false}, {4, 0, 40, 0, []int{2}, false}, {6, 0, 120, 3, []int{3}, false}, {12, 3, 600, 0, []int{3}, false},
	{100, 0, 5000, 4, []int{2}, false}, {1000, 0, 33334, 0, []int{3}, true},
}

func sized(c *Cluster, draw func(*rand.Rand, *Partition) float64) *Cluster {
	random := rand.New(rand.NewPCG(3, 3))
	for i := range c.Partitions {
		c.Partitions[i].Bytes = int64(draw(random, &c.Partitions[i]) * (1 << 20))
	}
	return c
}

// balanced plans, checks the rules that every plan must keep, and returns the cluster as it would be.
func balanced(t require.TestingT, c *Cluster, o Options) (*Cluster, *Plan) {
	plan, err := Balance(background, c, o)
	require.NoError(t, err)
	return applied(t, c, plan), plan
}

func applied(t require.TestingT, c *Cluster, plan *Plan) *Cluster {
	after, targets, brokers := &Cluster{c.Brokers, slices.Clone(c.Partitions)}, map[*Partition][]int32{}, map[int32]Broker{}
	for _, b := range c.Brokers {
		brokers[b.ID] = b
	}
	for _, change := range plan.Changes {
		targets[change.Partition] = change.Target
		require.Empty(t, change.Pinned)
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(change.Target))), len(change.Replicas), "distinct replicas")
		for _, id := range change.Target {
			require.False(t, brokers[id].Fenced || brokers[id].Drain, "broker %d is a target", id)
		}
		require.GreaterOrEqual(t, racksOf(brokers, change.Target), racksOf(brokers, change.Replicas), "racks of %v", change)
	}
	for i := range c.Partitions {
		if target := targets[&c.Partitions[i]]; target != nil {
			after.Partitions[i].Replicas = target
		}
	}
	return after
}

func racksOf(brokers map[int32]Broker, ids []int32) int {
	racks := map[string]bool{}
	for _, id := range ids {
		racks[brokers[id].Rack] = true
	}
	return len(racks)
}

// tally needs brokers' ids to be their positions.
func tally(c *Cluster, weigh func(p *Partition, leads bool) int64) []int64 {
	sums := make([]int64, len(c.Brokers))
	for i := range c.Partitions {
		for j, id := range c.Partitions[i].Replicas {
			sums[id] += weigh(&c.Partitions[i], j == 0)
		}
	}
	return sums
}

func replicasOf(c *Cluster) []int64 { return tally(c, func(*Partition, bool) int64 { return 1 }) }
func bytesOf(c *Cluster) []int64 {
	return tally(c, func(p *Partition, _ bool) int64 { return p.Bytes })
}

func leadersOf(c *Cluster) []int64 {
	return tally(c, func(_ *Partition, leads bool) int64 {
		if leads {
			return 1
		}
		return 0
	})
}

func sum(values []int64) (total int64) {
	for _, v := range values {
		total += v
	}
	return total
}

func width(values []int64) int64 { return slices.Max(values) - slices.Min(values) }

func overMean(values []int64) float64 {
	return float64(slices.Max(values)) * float64(len(values)) / float64(sum(values))
}

// fewestCopies is a lower bound for any plan that leaves every count at the floor or ceiling of the mean.
func fewestCopies(c *Cluster) float64 {
	counts := replicasOf(c)
	total, n := sum(counts), int64(len(counts))
	var over, under int64
	for _, count := range counts {
		over, under = over+max(count-(total+n-1)/n, 0), under+max(total/n-count, 0)
	}
	return float64(max(over, under))
}

func requireEven(t require.TestingT, c *Cluster) {
	require.LessOrEqual(t, width(replicasOf(c)), int64(1), "replicas")
	require.LessOrEqual(t, width(leadersOf(c)), int64(1), "leaders")
}

func requireSettled(t require.TestingT, c *Cluster) {
	o := Defaults()
	o.Seed++
	_, again := balanced(t, c, o)
	require.Empty(t, again.Changes[:min(len(again.Changes), 5)], "a second run")
}
