package main

import (
	"bytes"
	"errors"
	"fmt"
	"image/color"
	"math"
	"os"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// The background is clear, so each colour is a middle tone that reads on white and on black.
var (
	ink    = color.RGBA{0x76, 0x7d, 0x87, 0xff}
	ahead  = color.RGBA{0x2f, 0x81, 0xd7, 0xff}
	behind = color.RGBA{0xd9, 0x73, 0x1a, 0xff}
)

// The layout, in points. The margins leave room for a wider font than the one asked for.
const (
	chartWidth, nameWidth, rightMargin = 820, 260, 55
	rowHeight, barHeight, axisHeight   = 20, 13, 50
)

// A bar is one headline ratio.
type bar struct {
	label, caption string
	ratio          float64
}

// bar returns the row's ratio against the best library or, if none ran, the baseline. Where both ran,
// the caption gives both.
func (r row) bar() (b bar, ok bool) {
	b.label = r.label
	for _, name := range []string{bestLibrary, r.baseline} {
		rival, ratio, ran := r.ratio(name)
		caption := inTimes(ratio) + " " + rival.name
		if ran && !ok {
			b.ratio, b.caption, ok = ratio, caption, true
		} else if ran && caption != b.caption {
			b.caption += " (" + caption + ")"
		}
	}
	return b, ok
}

// drawChart saves the headline ratios as an SVG file.
func drawChart(path string, rows []row) error {
	var bars []bar
	for _, r := range slices.Backward(rows) { // the y axis runs upwards
		if b, ok := r.bar(); ok && r.headline {
			bars = append(bars, b)
		}
	}
	if len(bars) == 0 {
		return errors.New("no headline ratio to draw: choose " + ours + " and a rival in a workload that the chart shows, such as flood")
	}
	p, err := plotBars(bars)
	if err != nil {
		return err
	}

	svg := vgsvg.New(chartWidth, vg.Length(rowHeight*len(bars)+axisHeight))
	area := draw.Crop(draw.New(svg), nameWidth, -rightMargin, 4, 0)
	p.Draw(area)
	data := p.DataCanvas(area)
	_, y := p.Transforms(&data)
	for i, b := range bars { // aligned left, the one alignment that does not depend on the viewer's font
		area.FillText(rowStyle(), vg.Point{X: 2, Y: y(float64(i))}, b.label)
	}
	var out bytes.Buffer
	if _, err := svg.WriteTo(&out); err != nil {
		return err
	}
	const family = "font-family:Liberation Sans"
	return os.WriteFile(path, bytes.ReplaceAll(out.Bytes(), []byte(family), []byte(family+",Arial,sans-serif")), 0o666)
}

// plotBars plots bars that leave 1 on a logarithmic axis.
func plotBars(bars []bar) (*plot.Plot, error) {
	p := plot.New()
	for i, b := range bars {
		x, y := math.Log2(b.ratio), float64(i)
		box, err := plotter.NewBarChart(plotter.Values{x}, barHeight)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", b.label, err)
		}
		box.Horizontal, box.XMin, box.LineStyle.Width, box.Color = true, y, 0, ahead
		if b.ratio < 1 {
			box.Color = behind
		}
		tip := &plotter.Labels{
			XYs:       plotter.XYs{{X: max(x, 0), Y: y}},
			Labels:    []string{b.caption},
			TextStyle: []text.Style{rowStyle()},
			Offset:    vg.Point{X: 5},
		}
		p.Add(box, tip)
	}
	p.Add(&plotter.Line{
		XYs:       plotter.XYs{{Y: -0.6}, {Y: float64(len(bars)) - 0.4}},
		LineStyle: draw.LineStyle{Color: ink, Width: 1},
	})

	p.BackgroundColor = nil
	p.HideY()
	p.X.Label.Text = "The rival's time divided by " + ours + "'s: above 1×, " + ours + " is faster"
	p.X.Label.Padding = 4
	p.X.Min, p.X.Max = min(p.X.Min, -1), max(p.X.Max, 1)
	p.X.Color, p.X.Tick.Color = ink, ink
	p.X.Tick.Marker = plot.TickerFunc(doublings)
	p.X.Label.TextStyle.Color, p.X.Label.TextStyle.Font = ink, sans
	p.X.Tick.Label.Color, p.X.Tick.Label.Font = ink, sans
	return p, nil
}

var sans = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 11}

func rowStyle() text.Style {
	return text.Style{Color: ink, Font: sans, YAlign: -0.4, Handler: plot.DefaultTextHandler}
}

// doublings marks whole numbers on an axis of base-2 logarithms, few enough for their labels to fit.
func doublings(lo, hi float64) []plot.Tick {
	var ticks []plot.Tick
	step := math.Ceil((hi - lo) / 8)
	for x := math.Ceil(lo/step) * step; x <= hi; x += step {
		label := fmt.Sprintf("%g×", math.Exp2(math.Abs(x)))
		if x < 0 {
			label = "1/" + label
		}
		ticks = append(ticks, plot.Tick{Value: x, Label: label})
	}
	return ticks
}
