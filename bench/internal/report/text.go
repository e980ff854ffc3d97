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
		return !slices.ContainsFunc(w.Series, func(s Series) bool {
			_, ok := s.Summary[c.metric]
			return ok
		})
	})
	fmt.Fprintf(table, "\n%s: %s\n", w.Name, w.Description)
	cells := []string{"server"}
	for _, c := range measured {
		cells = append(cells, c.heading)
	}
	writeRow(table, cells...)
	for _, s := range w.Series {
		cells = []string{s.label()}
		for _, c := range measured {
			cell := "-"
			if summary, ok := s.Summary[c.metric]; ok {
				cell = c.format(summary.Median) + summary.spread()
			}
			cells = append(cells, cell)
		}
		writeRow(table, cells...)
	}
	for _, note := range w.Notes {
		writeRow(table, "note: "+note)
	}
	for _, failure := range w.Failures {
		writeRow(table, "FAILED: "+failure)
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
			if w.StillWarming && v.Over.Server == "kafka" {
				outcome += ", but the JVM was still warming"
			}
			writeRow(table, w.Name, v.Name, string(v.Relation)+" "+format(v.Bound),
				format(v.Measured.Median), format(v.Measured.Min)+" to "+format(v.Measured.Max), outcome)
		}
	}
}

// Label is a server's name, followed by its thread count and the size of its load if it has them.
func Label(server string, threads, size int) string {
	if threads > 0 {
		server += fmt.Sprint("-", threads)
	}
	if size > 0 {
		server += fmt.Sprint("@", size)
	}
	return server
}

func (s Series) label() string { return Label(s.Server, s.Threads, s.Size) }

func (s Summary) spread() string {
	if s.Min == s.Max || s.Median == 0 {
		return ""
	}
	return fmt.Sprintf(" ±%.0f%%", 100*(s.Max-s.Min)/2/math.Abs(s.Median))
}

func writeRow(table io.Writer, cells ...string) {
	fmt.Fprintf(table, "  %s\n", strings.Join(cells, "\t"))
}
