package chart

import (
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Lines is a chart of one quantity against another.
type Lines struct {
	Title    string
	X, Y     Axis
	Lines    []Line
	Marks    bool // draw each point
	Unjoined bool // and nothing between them
}

// Line is a named series of points.
type Line struct {
	Name   string
	points plotter.XYs
}

// Add appends a point.
func (l *Line) Add(x, y float64) { l.points = append(l.points, plotter.XY{X: x, Y: y}) }

// SVG returns nil if there is nothing to draw. A logarithmic axis leaves out points at zero.
func (c Lines) SVG() ([]byte, error) {
	p, legend := newPlot(c.Title), plot.NewLegend()
	legend.Top, legend.Left, legend.TextStyle.Font, legend.Padding = true, true, sans(9), 3
	var legendWidth vg.Length
	for i, l := range c.Lines {
		points := slices.DeleteFunc(slices.Clone(l.points), func(at plotter.XY) bool {
			return c.X.Log && at.X <= 0 || c.Y.Log && at.Y <= 0
		})
		if len(points) == 0 {
			continue
		}
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			return nil, err
		}
		line.Color, line.Width = palette[i%len(palette)], 1.4
		marks.GlyphStyle = draw.GlyphStyle{Color: line.Color, Radius: 2.2, Shape: draw.CircleGlyph{}}
		var keys []plot.Thumbnailer
		if !c.Unjoined {
			p.Add(line)
			keys = append(keys, line)
		}
		if c.Marks || len(points) == 1 {
			p.Add(marks)
			keys = append(keys, marks)
		}
		legend.Add(l.Name, keys...)
		legendWidth = max(legendWidth, legend.ThumbnailWidth+legend.TextStyle.Width(l.Name+"  "))
	}
	if legendWidth == 0 {
		return nil, nil
	}
	c.X.apply(&p.X)
	c.Y.apply(&p.Y)
	// The legend stands beside the plot, where it can cover no line.
	return render(300, func(canvas draw.Canvas) {
		p.Draw(draw.Crop(canvas, 0, -legendWidth-margin, 0, 0))
		legend.Draw(draw.Crop(canvas, canvas.Size().X-legendWidth, 0, 0, -3*margin))
	})
}
