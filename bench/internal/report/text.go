package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
)

// WriteText writes a table for each workload and then one of the targets.
func (r Report) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s, %s, %d CPUs. Figures are medians over the rounds, ± half their range.\n",
		r.Machine.Go, r.Machine.Platform, r.Machine.CPUs)
	for _, workload := range r.Workloads {
		workload.writeSeries(table)
	}
	r.writeVerdicts(table)
	return table.Flush()
}

func (w Workload) writeSeries(table io.Writer) {
	measured := slices.DeleteFunc(slices.Clone(columns), func(c column) bool {
		_, ok := w.Series[0].Summary[c.metric]
		return !ok
	})
	fmt.Fprintf(table, "\n%s: %s\n", w.Name, w.Description)
	cells := []string{"server"}
	for _, c := range measured {
		cells = append(cells, c.heading)
	}
	writeRow(table, cells...)
	for _, s := range w.Series {
		cells = []string{Label(s.Server, s.Threads)}
		for _, c := range measured {
			summary := s.Summary[c.metric]
			cells = append(cells, c.format(summary.Median)+summary.spread())
		}
		writeRow(table, cells...)
	}
}

func (r Report) writeVerdicts(table io.Writer) {
	if !slices.ContainsFunc(r.Workloads, func(w Workload) bool { return len(w.Verdicts) > 0 }) {
		return
	}
	fmt.Fprint(table, "\nTargets\n")
	writeRow(table, "workload", "figure", "target", "measured", "range", "verdict")
	for _, w := range r.Workloads {
		for _, v := range w.Verdicts {
			format := v.Of.Metric.format
			if v.isRatio() {
				format = formatNumber
			}
			outcome := "MISSED"
			if v.Met {
				outcome = "met"
			}
			writeRow(table, w.Name, v.Name, string(v.Relation)+" "+format(v.Bound),
				format(v.Measured.Median), format(v.Measured.Min)+" to "+format(v.Measured.Max), outcome)
		}
	}
}

// Label is a server's name, followed by its thread count if it was given one.
func Label(server string, threads int) string {
	if threads == 0 {
		return server
	}
	return fmt.Sprintf("%s-%d", server, threads)
}

func (s Summary) spread() string {
	if s.Min == s.Max || s.Median == 0 {
		return ""
	}
	return fmt.Sprintf(" ±%.0f%%", 100*(s.Max-s.Min)/2/math.Abs(s.Median))
}

func writeRow(table io.Writer, cells ...string) {
	fmt.Fprintf(table, "  %s\n", strings.Join(cells, "\t"))
}
