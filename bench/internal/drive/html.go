package drive

import (
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/sluice/sluice/bench/internal/chart"
	"github.com/sluice/sluice/bench/internal/report"
)

var (
	//go:embed report.html
	pageSource string
	page       = template.Must(template.New("report").Parse(pageSource))

	latencyAxis = chart.Axis{Label: "latency", Log: true, Format: func(ns float64) string { return report.FormatDuration(time.Duration(ns)) }}
	rateAxis    = chart.Axis{Label: "requests a second", Format: report.FormatCount}
	timeAxis    = chart.Axis{Label: "measured seconds", Format: report.FormatCount}
)

// WriteHTML writes one page, which has no scripts and loads nothing.
func (r Result) WriteHTML(w io.Writer) error {
	type picture struct {
		Title  string
		Source template.URL
	}
	var pictures []picture
	rates, latencies := r.timelines()
	for _, c := range []chart.Lines{r.percentiles(), r.againstThroughput(), rates, latencies} {
		svg, err := c.SVG()
		if err != nil {
			return err
		}
		if svg != nil {
			pictures = append(pictures, picture{c.Title, template.URL("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(svg))})
		}
	}
	table := r.table()
	return page.Execute(w, struct {
		Result
		Headings, Findings []string
		Rows               [][]string
		Pictures           []picture
	}{r, table[0], r.findings(), table[1:], pictures})
}

func (r Result) percentiles() chart.Lines {
	const mostLines = 6
	c := chart.Lines{Title: "Latency by percentile", Y: latencyAxis, X: chart.Axis{
		Label: "percentile", Log: true, Decades: true,
		Format: func(oneIn float64) string {
			return strconv.FormatFloat(100-100/oneIn, 'f', max(int(math.Round(math.Log10(oneIn)))-2, 0), 64) + "%"
		},
	}}
	lines := min(len(r.Steps), mostLines)
	for i := range lines {
		s := r.Steps[i*(len(r.Steps)-1)/max(lines-1, 1)] // spread from the first to the last
		line := chart.Line{Name: pace(s.TargetRate)}
		for _, p := range s.Curve {
			line.Add(100/(100-p.Percent), float64(p.Latency))
		}
		c.Lines = append(c.Lines, line)
	}
	return c
}

// againstThroughput has a point for each step of a sweep, or else for each moment of the one step.
func (r Result) againstThroughput() chart.Lines {
	c := chart.Lines{Title: "Latency against throughput", X: rateAxis, Y: latencyAxis, Marks: true}
	p50, p99, p999 := chart.Line{Name: "p50"}, chart.Line{Name: "p99"}, chart.Line{Name: "p99.9"}
	for _, s := range r.Steps {
		switch {
		case len(r.Steps) == 1 && len(s.Timeline) > 0:
			c.Title, c.Unjoined = c.Title+", moment by moment", true
			for _, m := range s.Timeline {
				p50.Add(m.Rate, float64(m.P50))
				p99.Add(m.Rate, float64(m.P99))
			}
		case len(r.Steps) == 1 || s.TargetRate > 0: // a closed loop's latency is not comparable
			p50.Add(s.Rate, float64(s.Latency.P50))
			p99.Add(s.Rate, float64(s.Latency.P99))
			p999.Add(s.Rate, float64(s.Latency.P999))
		}
	}
	c.Lines = []chart.Line{p50, p99, p999}
	return c
}

func (r Result) timelines() (rates, latencies chart.Lines) {
	answered, target := chart.Line{Name: "answered"}, chart.Line{Name: "target"}
	p50, p99 := chart.Line{Name: "p50"}, chart.Line{Name: "p99"}
	var start time.Duration
	for _, s := range r.Steps {
		for _, m := range s.Timeline {
			if m.At > s.Elapsed {
				break
			}
			at := (start + m.At).Seconds()
			answered.Add(at, m.Rate)
			p50.Add(at, float64(m.P50))
			p99.Add(at, float64(m.P99))
			if s.TargetRate > 0 {
				target.Add(at, s.TargetRate)
			}
		}
		start += s.Elapsed
	}
	return chart.Lines{Title: "Throughput over time", X: timeAxis, Y: rateAxis, Lines: []chart.Line{answered, target}},
		chart.Lines{Title: "Latency over time", X: timeAxis, Y: latencyAxis, Lines: []chart.Line{p50, p99}}
}
