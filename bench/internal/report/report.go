// Package report turns measurements into medians, verdicts and tables.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
)

// Report is the outcome of a whole benchmark.
type Report struct {
	Machine   Machine    `json:"machine"`
	Workloads []Workload `json:"workloads"`
}

// Machine is what the benchmark ran on.
type Machine struct {
	Go       string `json:"go"`
	Platform string `json:"platform"`
	CPUs     int    `json:"cpus"`
}

// ThisMachine describes the machine that the caller is running on.
func ThisMachine() Machine {
	return Machine{Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, CPUs: runtime.NumCPU()}
}

// Workload is every server's results under one kind of load.
type Workload struct {
	Name         string    `json:"name"`
	Description  string    `json:"description"`
	Series       []Series  `json:"series"`
	Verdicts     []Verdict `json:"verdicts"`
	Notes        []string  `json:"notes,omitempty"`
	StillWarming bool      `json:"still_warming,omitempty"` // the JVM was, so the ratios to it may flatter
	Failures     []string  `json:"failures,omitempty"`      // why servers are missing from Series
	Seconds      int       `json:"seconds"`                 // that it took to run

	Headline Metric `json:"-"`                // what its plot shows
	Growth   string `json:"growth,omitempty"` // what the series' sizes count
}

// Failure names the workloads in which anything failed.
func (r Report) Failure() error {
	var names []string
	for _, w := range r.Workloads {
		if len(w.Failures) > 0 {
			names = append(names, w.Name)
		}
	}
	if names == nil {
		return nil
	}
	return fmt.Errorf("there were failures in %s", strings.Join(names, ", "))
}

// Sample is what one server did in one round.
type Sample map[Metric]float64

// Series is the samples of one server, in one configuration.
type Series struct {
	Server string `json:"server"`
	// Threads tells apart configurations of one server. Zero is its default.
	Threads int                `json:"threads,omitempty"`
	Size    int                `json:"size,omitempty"` // of the load, in a workload that varies it
	Summary map[Metric]Summary `json:"summary"`
	Rounds  []Sample           `json:"rounds"`
}

// NewSeries summarises rounds, of which there must be at least one, all with
// the same metrics.
func NewSeries(server string, threads int, rounds []Sample) Series {
	s := Series{Server: server, Threads: threads, Summary: map[Metric]Summary{}, Rounds: rounds}
	for metric := range rounds[0] {
		s.Summary[metric] = summarise(s.values(metric))
	}
	return s
}

func (s Series) values(metric Metric) []float64 {
	values := make([]float64, len(s.Rounds))
	for i, sample := range s.Rounds {
		values[i] = sample[metric]
	}
	return values
}

// Summary is the middle and the ends of a set of values.
type Summary struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

func summarise(values []float64) Summary {
	sorted := slices.Sorted(slices.Values(values))
	n := len(sorted)
	return Summary{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1]}
}

// WriteJSON writes the report with every round's figures.
func (r Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}
