// Package chart draws the plots of the bench commands, as SVG.
package chart

import (
	"bytes"
	"image/color"
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const (
	width  vg.Length = 480
	margin vg.Length = 10
)

// palette is Okabe and Ito's, whose colours can be told apart with any colour vision.
var palette = []color.Color{
	color.RGBA{0, 114, 178, 255}, color.RGBA{213, 94, 0, 255}, color.RGBA{0, 158, 115, 255},
	color.RGBA{204, 121, 167, 255}, color.RGBA{230, 159, 0, 255}, color.Black,
}

// Axis is a scale and how its values are written. A linear one starts at zero.
type Axis struct {
	Label   string
	Format  func(float64) string
	Log     bool
	Decades bool // a logarithmic axis is marked only at powers of ten
}

// apply is called once the data are in the plot.
func (a Axis) apply(to *plot.Axis) {
	to.Label.Text, to.Tick.Marker, to.Padding = a.Label, a, 0
	if a.Log {
		to.Scale, to.Min, to.Max = plot.LogScale{}, to.Min/1.3, to.Max*1.3
		if short := 5 / (to.Max / to.Min); short > 1 { // so that it spans two marks
			to.Min, to.Max = to.Min/math.Sqrt(short), to.Max*math.Sqrt(short)
		}
		return
	}
	if to.Min, to.Max = 0, to.Max*1.05; to.Max <= 0 {
		to.Max = 1
	}
}

// Ticks marks round values.
func (a Axis) Ticks(lowest, highest float64) (ticks []plot.Tick) {
	mark := func(v float64) {
		if v >= lowest && v <= highest {
			ticks = append(ticks, plot.Tick{Value: v, Label: a.Format(v)})
		}
	}
	if !a.Log {
		step := math.Pow(10, math.Floor(math.Log10(highest))-1)
		for _, factor := range []float64{2, 2.5, 2, 2} {
			if highest/step > 7 {
				step *= factor
			}
		}
		for i := 0.0; i*step <= highest; i++ {
			mark(i * step)
		}
		return ticks
	}
	for exponent := math.Floor(math.Log10(lowest)); exponent <= math.Log10(highest); exponent++ {
		decade := math.Pow(10, exponent)
		if mark(decade); !a.Decades && highest/lowest < 3000 {
			mark(2 * decade)
			mark(5 * decade)
		}
	}
	return ticks
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

func newPlot(title string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.Title.TextStyle.Font, p.Title.Padding = title, sans(12), margin
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font, axis.Label.Padding = sans(10), sans(9), margin/2
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{225}, color.Gray{225}
	p.Add(grid)
	return p
}

// render gives paint a white canvas inside the margins.
func render(height vg.Length, paint func(draw.Canvas)) ([]byte, error) {
	svg := vgsvg.New(width, height)
	canvas := draw.New(svg)
	canvas.SetColor(color.White)
	canvas.Fill(canvas.Path())
	paint(draw.Crop(canvas, margin, -margin, margin, -margin))
	var out bytes.Buffer
	_, err := svg.WriteTo(&out)
	// Few machines have the font that the text was measured in. These two have the same widths.
	return bytes.ReplaceAll(out.Bytes(), []byte("font-family:Liberation Sans"), []byte("font-family:Liberation Sans,Arial,Helvetica,sans-serif")), err
}
