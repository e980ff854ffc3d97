package chart

import (
	"image/color"
	"slices"

	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Bars is a chart of named values, from top to bottom.
type Bars struct {
	Title string
	Axis  Axis // linear
	Bars  []Bar
}

// Bar is a value, and the range around it.
type Bar struct {
	Name            string
	Value, Min, Max float64
	Highlight       bool
}

// SVG returns nil if there is nothing to draw.
func (c Bars) SVG() ([]byte, error) {
	const barHeight = 14
	if len(c.Bars) == 0 {
		return nil, nil
	}
	p := newPlot(c.Title)
	var names []string
	for _, b := range slices.Backward(c.Bars) {
		y := float64(len(names))
		names = append(names, b.Name+" ")
		bar, err := plotter.NewBarChart(plotter.Values{b.Value}, barHeight)
		if err != nil {
			return nil, err
		}
		bar.Horizontal, bar.XMin, bar.Color, bar.LineStyle.Width = true, y, color.Gray{175}, 0
		if b.Highlight {
			bar.Color = color.RGBA{86, 180, 233, 255}
		}
		spread, err := plotter.NewLine(plotter.XYs{{X: b.Min, Y: y}, {X: b.Max, Y: y}})
		if err != nil {
			return nil, err
		}
		label, err := plotter.NewLabels(plotter.XYLabels{XYs: plotter.XYs{{X: b.Max, Y: y}}, Labels: []string{c.Axis.Format(b.Value)}})
		if err != nil {
			return nil, err
		}
		label.Offset.X, label.TextStyle[0].Font, label.TextStyle[0].YAlign = 4, sans(9), draw.YCenter
		p.Add(bar, spread, label)
	}
	p.NominalY(names...)
	p.Y.Min, p.Y.Max, p.Y.Padding = -0.6, float64(len(names))-0.4, 0
	c.Axis.apply(&p.X)
	return render(85+vg.Length(len(names))*(barHeight+8), p.Draw)
}
