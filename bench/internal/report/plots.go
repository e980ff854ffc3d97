package report

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/bench/internal/chart"
)

// SVG draws the workload's headline figure: a bar for each server, or a line if the workload grows.
// It returns nil if there is nothing to draw.
func (w Workload) SVG() ([]byte, error) {
	axis := chart.Axis{Label: w.Headline.Heading(), Format: w.Headline.format}
	if w.Growth == "" {
		bars := chart.Bars{Title: w.Description, Axis: axis}
		for _, s := range w.Series {
			v := s.Summary[w.Headline]
			bars.Bars = append(bars.Bars, chart.Bar{Name: s.label(), Value: v.Median, Min: v.Min, Max: v.Max, Highlight: strings.HasPrefix(s.Server, "sluice")})
		}
		return bars.SVG()
	}
	axis.Log = true
	c := chart.Lines{Title: w.Description, X: chart.Axis{Label: w.Growth, Format: FormatCount, Log: true, Decades: true}, Y: axis, Marks: true}
	for _, s := range w.Series {
		i := slices.IndexFunc(c.Lines, func(l chart.Line) bool { return l.Name == s.Server })
		if i < 0 {
			i, c.Lines = len(c.Lines), append(c.Lines, chart.Line{Name: s.Server})
		}
		c.Lines[i].Add(float64(s.Size), s.Summary[w.Headline].Median)
	}
	return c.SVG()
}
