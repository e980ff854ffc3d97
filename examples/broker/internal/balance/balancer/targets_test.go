package balancer

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

var background = context.Background()

// A target is a cluster, and what its plan must achieve at the default options.
type target struct {
	name     string
	replicas int
	cluster  func() *Cluster
	// check returns the figures that the benchmark reports.
	check func(t testing.TB, before, after *Cluster, plan *Plan) map[string]float64
}

func targets() (all []target) {
	for _, s := range shapes {
		all = append(all, target{"Shapes/" + s.String(), s.partitions * s.copies, s.cluster, checkShape})
	}
	for _, g := range growths {
		all = append(all, target{"Join/" + g.String(), g.partitions * g.copies[0], g.cluster, checkGrowth})
	}
	for _, g := range growths {
		build := func() *Cluster {
			return sized(g.cluster(), func(random *rand.Rand, _ *Partition) float64 { return 50 + 100*random.Float64() })
		}
		all = append(all, target{"JoinWithData/" + g.String(), g.partitions * g.copies[0], build, checkGrowth})
	}
	for _, law := range sizeLaws {
		for _, g := range sizedClusters {
			build := func() *Cluster { return sized(g.cluster(), law.draw) }
			all = append(all, target{fmt.Sprint("Sizes/", law.name, "/", g), g.partitions * g.copies[0], build, checkSizes})
		}
	}
	return all
}

func checkShape(t testing.TB, _, after *Cluster, plan *Plan) map[string]float64 {
	require.Zero(t, plan.Scores[0].After, plan.Scores[0].Name)
	// Three racks for five brokers leave one alone, with a replica of everything.
	if lone := len(after.Brokers) == 5; lone {
		require.ElementsMatch(t, []int64{2, 2, 3, 3, 5}, replicasOf(after))
		require.Zero(t, width(leadersOf(after)))
	} else {
		requireEven(t, after)
	}
	requireSettled(t, after)
	return map[string]float64{"copies": float64(plan.Copies)}
}

func checkGrowth(t testing.TB, before, after *Cluster, plan *Plan) map[string]float64 {
	requireEven(t, after)
	requireSettled(t, after)
	ratio := float64(plan.Copies) / fewestCopies(before)
	require.LessOrEqual(t, ratio, 1.1, "copies over the fewest possible")
	return map[string]float64{"copies/fewest": ratio}
}

func checkSizes(t testing.TB, before, after *Cluster, plan *Plan) map[string]float64 {
	largest := slices.MaxFunc(before.Partitions, func(p, q Partition) int { return cmp.Compare(p.Bytes, q.Bytes) }).Bytes
	if mean := sum(bytesOf(before)) / int64(len(before.Brokers)); largest <= mean*11/10 {
		require.LessOrEqual(t, overMean(bytesOf(after)), 1.1, "the fullest broker over the mean")
	} else { // the sizes do not allow it, so the counts must not have been given up
		requireEven(t, after)
	}
	requireSettled(t, after)
	return map[string]float64{
		"fullest/mean-before": overMean(bytesOf(before)), "fullest/mean": overMean(bytesOf(after)),
		"count-range": float64(width(replicasOf(after))), "%-copied": 100 * float64(plan.Bytes) / float64(sum(bytesOf(before))),
	}
}

func TestTargets(t *testing.T) {
	for _, target := range targets() {
		if target.replicas > 3000 && os.Getenv("SLUICE_FULL") == "" {
			continue
		}
		t.Run(target.name, func(t *testing.T) {
			before := target.cluster()
			after, plan := balanced(t, before, Defaults())
			target.check(t, before, after, plan)
		})
	}
}

// BenchmarkTargets times one plan of each cluster. All that a plan allocates is a bound on its memory.
func BenchmarkTargets(b *testing.B) {
	for _, target := range targets() {
		b.Run(target.name, func(b *testing.B) {
			var (
				before     = target.cluster()
				plan       *Plan
				err        error
				start, end runtime.MemStats
			)
			runtime.ReadMemStats(&start)
			for b.Loop() {
				plan, err = Balance(b.Context(), before, Defaults())
			}
			runtime.ReadMemStats(&end)
			require.NoError(b, err)
			mebibytes := float64(end.TotalAlloc-start.TotalAlloc) / float64(b.N) / (1 << 20)
			require.Less(b, mebibytes, 500.0)
			require.Less(b, b.Elapsed().Seconds()/float64(b.N), 30.0)
			b.ReportMetric(mebibytes, "MiB")
			b.ReportMetric(float64(plan.Steps), "steps")
			for unit, figure := range target.check(b, before, applied(b, before, plan), plan) {
				b.ReportMetric(figure, unit)
			}
		})
	}
}
