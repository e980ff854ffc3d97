package report

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func rates(server string, threads int, values ...float64) Series {
	var rounds []Sample
	for _, v := range values {
		rounds = append(rounds, Sample{Rate: v})
	}
	return NewSeries(server, threads, rounds)
}

func ratio(relation Relation, bound float64) Target {
	return Target{Name: "a / b", Of: Figure{Server: "a", Metric: Rate}, Over: Figure{Server: "b", Metric: Rate}, Relation: relation, Bound: bound}
}

func TestSummary(t *testing.T) {
	require.Equal(t, Summary{Median: 7, Min: 7, Max: 7}, summarise([]float64{7}))
	require.Equal(t, Summary{Median: 2, Min: 1, Max: 90}, summarise([]float64{90, 1, 2}))
	require.Equal(t, Summary{Median: 3, Min: 1, Max: 90}, summarise([]float64{4, 90, 1, 2}))
}

func TestRatiosAreTakenWithinARound(t *testing.T) {
	// The ratio of the medians would be 20/40, and would miss.
	series := []Series{rates("a", 0, 10, 20, 90), rates("b", 0, 10, 80, 40)}
	verdicts := Judge([]Target{ratio(AtLeast, 0.9)}, series)
	require.Len(t, verdicts, 1)
	require.Equal(t, Summary{Median: 1, Min: 0.25, Max: 2.25}, verdicts[0].Measured)
	require.True(t, verdicts[0].Met)
}

func TestBounds(t *testing.T) {
	series := []Series{rates("a", 0, 50), rates("b", 0, 100)}
	tests := []struct {
		target Target
		met    bool
	}{
		{ratio(AtLeast, 0.4), true},
		{ratio(AtLeast, 0.5), true},
		{ratio(AtLeast, 0.6), false},
		{ratio(AtMost, 0.4), false},
		{ratio(AtMost, 0.5), true},
		{Target{Of: Figure{Server: "a", Metric: Rate}, Relation: AtMost, Bound: 49}, false},
		{Target{Of: Figure{Server: "a", Metric: Rate}, Relation: AtMost, Bound: 51}, true},
	}
	for _, tt := range tests {
		require.Equal(t, tt.met, Judge([]Target{tt.target}, series)[0].Met, "%+v", tt.target)
	}
}

func TestAPeerIsComparedAtItsBest(t *testing.T) {
	series := []Series{rates("a", 0, 50), rates("b", 1, 50), rates("b", 2, 200), rates("b", 4, 100)}
	require.InDelta(t, 0.25, Judge([]Target{ratio(AtLeast, 1)}, series)[0].Measured.Median, 0)

	lowest := ratio(AtMost, 1)
	lowest.Over.Lowest = true
	require.InDelta(t, 1, Judge([]Target{lowest}, series)[0].Measured.Median, 0)
}

func TestNoVerdictWithoutAMeasurement(t *testing.T) {
	unmeasured := Target{Of: Figure{Server: "a", Metric: Allocations}, Relation: AtMost, Bound: 1}
	require.Empty(t, Judge([]Target{ratio(AtLeast, 1), unmeasured}, []Series{rates("a", 0, 50)}))
	require.Empty(t, Judge([]Target{ratio(AtLeast, 1)}, []Series{rates("b", 0, 50)}))
}

func TestText(t *testing.T) {
	series := []Series{
		NewSeries("a", 0, []Sample{{Rate: 45e3, P50: 1500, Memory: 3 << 20}, {Rate: 55e3, P50: 1500, Memory: 3 << 20}}),
		NewSeries("b", 2, []Sample{{Rate: 1e6, P50: 12.34, Memory: 512}, {Rate: 1e6, P50: 12.34, Memory: 512}}),
	}
	memory := Target{Name: "memory", Of: Figure{Server: "a", Metric: Memory}, Relation: AtMost, Bound: 4 << 20}
	report := Report{
		Machine: Machine{Go: "go1", Platform: "linux/arm64", CPUs: 4},
		Workloads: []Workload{{
			Name: "tiny", Description: "a test", Series: series,
			Verdicts: Judge([]Target{ratio(AtLeast, 0.6), memory}, series),
		}},
	}
	var text strings.Builder
	require.NoError(t, report.WriteText(&text))
	require.Equal(t, `go1, linux/arm64, 4 CPUs. Figures are medians over the rounds, ± half their range.

tiny: a test
  server  requests/s  p50     memory
  a       50k ±10%    1.5ms   3MiB
  b-2     1M          12.3µs  512B

Targets
  workload  figure  target        measured  range           verdict
  tiny      a / b   at least 0.6  0.05      0.045 to 0.055  MISSED
  tiny      memory  at most 4MiB  3MiB      3MiB to 3MiB    met
`, text.String())
}
