package main

import (
	"errors"
	"fmt"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
)

// The background is clear, so each colour is a middle tone that reads on white and on black.
var (
	ink    = color.RGBA{0x76, 0x7d, 0x87, 0xff}
	ahead  = color.RGBA{0x2f, 0x81, 0xd7, 0xff}
	behind = color.RGBA{0xd9, 0x73, 0x1a, 0xff}
)

// drawChart draws the headline ratios as bars that leave 1 on a logarithmic axis, and saves them at path.
func drawChart(path string, rows []row) error {
	const barHeight, rowHeight = 13, 20
	p := plot.New()
	var names []string
	var tips plotter.XYLabels
	for _, r := range slices.Backward(rows) { // the y axis runs upwards
		if !r.headline {
			continue
		}
		rival, ratio, ok := r.ratio(r.targets[0].against)
		if !ok {
			continue
		}
		x, y := math.Log2(ratio), float64(len(names))
		bar, err := plotter.NewBarChart(plotter.Values{x}, barHeight)
		if err != nil {
			return fmt.Errorf("%s: %w", r.label, err)
		}
		bar.Horizontal, bar.XMin, bar.LineStyle.Width, bar.Color = true, y, 0, ahead
		if ratio < 1 {
			bar.Color = behind
		}
		p.Add(bar)
		names = append(names, r.label)
		tips.XYs = append(tips.XYs, plotter.XY{X: max(x, 0), Y: y})
		tips.Labels = append(tips.Labels, inTimes(ratio)+" "+rival.name)
	}
	if len(names) == 0 {
		return errors.New("no headline ratio to draw: choose " + ours + " and a rival in a workload with a target")
	}

	labels, err := plotter.NewLabels(tips)
	if err != nil {
		return err
	}
	labels.Offset.X = 5
	for i := range labels.TextStyle {
		restyle(&labels.TextStyle[i], 11)
		labels.TextStyle[i].YAlign = text.YCenter
	}
	parity, err := plotter.NewLine(plotter.XYs{{Y: -0.6}, {Y: float64(len(names)) - 0.4}})
	if err != nil {
		return err
	}
	parity.Color = ink
	p.Add(parity, labels)

	p.BackgroundColor = nil
	p.NominalY(names...)
	p.X.Label.Text = "The rival's time divided by " + ours + "'s: above 1×, " + ours + " is faster"
	p.X.Min, p.X.Max = min(math.Floor(p.X.Min), -1), max(math.Ceil(p.X.Max), 1)
	p.X.Color, p.X.Tick.Color = ink, ink
	p.X.Tick.Marker = plot.TickerFunc(doublings)
	for _, style := range []*text.Style{&p.X.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label} {
		restyle(style, 11)
	}
	return p.Save(660, vg.Length(rowHeight*len(names)+50), path)
}

// doublings marks each whole number on an axis of base-2 logarithms.
func doublings(lo, hi float64) []plot.Tick {
	var ticks []plot.Tick
	for x := math.Ceil(lo); x <= hi; x++ {
		ticks = append(ticks, plot.Tick{Value: x, Label: fmt.Sprintf("%g×", math.Exp2(x))})
	}
	return ticks
}

func restyle(s *text.Style, size vg.Length) {
	s.Color, s.Font = ink, font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}
