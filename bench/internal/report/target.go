package report

// Figure is one metric of one server.
type Figure struct {
	Server string `json:"server"`
	Metric Metric `json:"metric"`
	Size   int    `json:"size,omitempty"`
	// Lowest takes the configuration in which this figure is lowest, in place of the fastest.
	Lowest bool `json:"lowest,omitempty"`
}

// Relation is the side of its bound that a figure must be on.
type Relation string

// The relations. A figure equal to its bound satisfies either.
const (
	AtLeast Relation = "at least"
	AtMost  Relation = "at most"
)

// Target is a bound on a figure, or on the ratio of two.
type Target struct {
	Name     string   `json:"name"`
	Of       Figure   `json:"of"`
	Over     Figure   `json:"over,omitzero"` // the divisor, if this is a ratio
	Relation Relation `json:"relation"`
	Bound    float64  `json:"bound"`
}

func (t Target) isRatio() bool { return t.Over != Figure{} }

// Verdict is a target and how it fared.
type Verdict struct {
	Target
	Measured Summary `json:"measured"`
	Met      bool    `json:"met"`
}

// Judge returns a verdict on each target whose servers are among series.
func Judge(targets []Target, series []Series) []Verdict {
	verdicts := []Verdict{}
	for _, t := range targets {
		values, ok := t.measure(series)
		if !ok {
			continue
		}
		measured := summarise(values)
		met := measured.Median >= t.Bound
		if t.Relation == AtMost {
			met = measured.Median <= t.Bound
		}
		verdicts = append(verdicts, Verdict{Target: t, Measured: measured, Met: met})
	}
	return verdicts
}

// measure returns the target's value in each round. Dividing within a round
// cancels whatever else the machine was doing at the time.
func (t Target) measure(series []Series) ([]float64, bool) {
	values, ok := t.Of.values(series)
	if !ok || !t.isRatio() {
		return values, ok
	}
	divisors, ok := t.Over.values(series)
	for i, divisor := range divisors {
		if divisor == 0 { // a turn too short for the clock that measured it
			return nil, false
		}
		values[i] /= divisor
	}
	return values, ok
}

// values takes the figure from the server's best configuration.
func (f Figure) values(series []Series) ([]float64, bool) {
	var best *Series
	for i, s := range series {
		if s.Server == f.Server && s.Size == f.Size && (best == nil || f.prefers(s, *best)) {
			best = &series[i]
		}
	}
	if best == nil {
		return nil, false
	}
	_, measured := best.Summary[f.Metric]
	return best.values(f.Metric), measured
}

func (f Figure) prefers(a, b Series) bool {
	if f.Lowest {
		return a.Summary[f.Metric].Median < b.Summary[f.Metric].Median
	}
	return a.Summary[Rate].Median > b.Summary[Rate].Median
}
