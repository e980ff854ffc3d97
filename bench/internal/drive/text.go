package drive

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/sluice/sluice/bench/internal/report"
)

// WriteText writes a row for each step, and then the findings.
func (r Result) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s: %s\n", r.Server, r.Options)
	for _, row := range r.table() {
		fmt.Fprintf(table, "  %s\n", strings.Join(row, "\t"))
	}
	for _, finding := range r.findings() {
		fmt.Fprintln(table, finding)
	}
	return table.Flush()
}

// table begins with the headings.
func (r Result) table() [][]string {
	type column struct {
		heading string
		shown   bool
		cell    func(Step) string
	}
	records, paced := r.Options.Workload.usesTopic(), r.Pacing.Rate > 0 || r.Pacing.Sweep
	redirected := slices.ContainsFunc(r.Steps, func(s Step) bool { return s.Redirected > 0 })
	columns := []column{
		{"target", true, func(s Step) string { return pace(s.TargetRate) }},
		{"requests/s", true, func(s Step) string { return report.FormatCount(s.Rate) }},
		{"records/s", records, func(s Step) string { return report.FormatCount(s.PerSecond(s.Records)) }},
		{"bytes/s", records, func(s Step) string { return report.FormatBytes(s.PerSecond(s.Bytes)) }},
		{"p50", true, func(s Step) string { return report.FormatDuration(s.Latency.P50) }},
		{"p90", true, func(s Step) string { return report.FormatDuration(s.Latency.P90) }},
		{"p99", true, func(s Step) string { return report.FormatDuration(s.Latency.P99) }},
		{"p99.9", true, func(s Step) string { return report.FormatDuration(s.Latency.P999) }},
		{"max", true, func(s Step) string { return report.FormatDuration(s.Latency.Max) }},
		{"errors", true, func(s Step) string { return strconv.FormatInt(s.Errors, 10) }},
		{"redirected", redirected, func(s Step) string { return strconv.FormatInt(s.Redirected, 10) }},
		{"unsent", paced, func(s Step) string { return strconv.FormatInt(s.Unsent, 10) }},
		{"send lag p99", paced, func(s Step) string { return report.FormatDuration(s.SendLag.P99) }},
		{"net p99", paced && r.Options.Workload != EndToEnd, func(s Step) string { return report.FormatDuration(s.NetLatency.P99) }},
		{"client CPUs", true, func(s Step) string { return fmt.Sprintf("%.2f", s.GeneratorCPUs) }},
	}
	rows := make([][]string, 1+len(r.Steps))
	for _, c := range columns {
		if !c.shown {
			continue
		}
		rows[0] = append(rows[0], c.heading)
		for i, s := range r.Steps {
			rows[i+1] = append(rows[i+1], c.cell(s))
		}
	}
	return rows
}

func (r Result) findings() (lines []string) {
	addErrors := func(where string, counts map[string]int64) {
		for _, cause := range slices.Sorted(maps.Keys(counts)) {
			lines = append(lines, fmt.Sprintf("Errors (%s): %d × %.200q", where, counts[cause], cause))
		}
	}
	if r.Limit != nil {
		lines = append(lines, r.Limit.String())
	}
	if r.Interrupted {
		lines = append(lines, "Interrupted: the last step is incomplete.")
	}
	for _, s := range r.Steps {
		if s.Unacknowledged > 0 {
			lines = append(lines, fmt.Sprintf("With acks=0 (%s): %d batches were sent, and the rates count the %d that were found in the topic.",
				pace(s.TargetRate), s.Unacknowledged, s.Requests))
		}
		addErrors(pace(s.TargetRate), s.ErrorsByCause)
		for _, warning := range s.Warnings {
			lines = append(lines, fmt.Sprintf("Warning (%s): %s.", pace(s.TargetRate), warning))
		}
	}
	addErrors("idle connections", r.IdleErrors)
	return lines
}

func (l Limit) String() string {
	switch {
	case l.Broke == 0:
		return fmt.Sprintf("Latency held through all %d steps, up to %s.", maxSweepSteps, pace(l.Held))
	case l.Held == 0:
		return fmt.Sprintf("Latency broke in the first step, at %s: %s.", pace(l.Broke), l.Reason)
	}
	return fmt.Sprintf("Latency held at %s and broke at %s: %s.", pace(l.Held), pace(l.Broke), l.Reason)
}
