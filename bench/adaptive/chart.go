package main

import (
	"bytes"
	"fmt"
	"image/color"
	"os"
	"path/filepath"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/executor/executor/internal/loadsim"
)

// Middle tones, which read on a white page and on a black one.
var (
	grey   = color.RGBA{0x76, 0x7d, 0x87, 0xff}
	colors = map[string]color.Color{
		ours:                   color.RGBA{0x2f, 0x81, 0xd7, 0xff},
		"right size, shedding": color.RGBA{0xd9, 0x73, 0x1a, 0xff},
		"failsafe-go, cold":    color.RGBA{0x3f, 0xa3, 0x5b, 0xff},
	}
)

// drawChart saves an SVG file of size and goodput while the capacity falls and returns.
func drawChart(path string, seed uint64) error {
	if filepath.Ext(path) != ".svg" {
		return fmt.Errorf("-chart is %q: give a name that ends in .svg", path)
	}
	scenarios := loadsim.Scenarios()
	scenario := scenarios[slices.IndexFunc(scenarios, func(s loadsim.Scenario) bool { return s.Name == "capacity falls and returns" })]
	size, goodput := newPanel("Size", 150), newPanel("Goodput, requests a second", 600)
	goodput.X.Label.Text = "Seconds"

	var trace []loadsim.Point
	line := func(c color.Color, y func(loadsim.Point) float64) *plotter.Line {
		l := &plotter.Line{LineStyle: draw.LineStyle{Color: c, Width: 1.5}}
		for i, p := range trace[:scenario.Duration/loadsim.Step] {
			l.XYs = append(l.XYs, plotter.XY{X: float64(i+1) * loadsim.Step.Seconds(), Y: y(p)})
		}
		return l
	}
	for _, c := range slices.Backward(contenders()) { // ours on top
		if ink, drawn := colors[c.name]; drawn {
			trace = loadsim.Run(scenario, seed, c.newPool).Trace
			sizes := line(ink, func(p loadsim.Point) float64 { return float64(p.Size) })
			size.Add(sizes)
			size.Legend.Add(c.name, sizes)
			goodput.Add(line(ink, func(p loadsim.Point) float64 { return p.Goodput }))
		}
	}
	capacity := line(grey, func(p loadsim.Point) float64 { return float64(p.Capacity) })
	possible := line(grey, func(p loadsim.Point) float64 { return p.Possible })
	capacity.Dashes, possible.Dashes = []vg.Length{3, 3}, []vg.Length{3, 3}
	size.Add(capacity)
	size.Legend.Add("the downstream's capacity", capacity)
	goodput.Add(possible)

	svg := vgsvg.New(720, 440)
	tiles := draw.Tiles{Rows: 2, Cols: 1, PadY: 12, PadTop: 6, PadRight: 20, PadLeft: 4, PadBottom: 4}
	areas := plot.Align([][]*plot.Plot{{size}, {goodput}}, tiles, draw.New(svg))
	size.Draw(areas[0][0])
	goodput.Draw(areas[1][0])
	var file bytes.Buffer
	if _, err := svg.WriteTo(&file); err != nil {
		return err
	}
	return os.WriteFile(path, bytes.ReplaceAll(file.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,sans-serif")), 0o666)
}

func newPanel(label string, top float64) *plot.Plot {
	p := plot.New()
	p.BackgroundColor = nil
	p.Y.Label.Text, p.Y.Min, p.Y.Max, p.X.Min = label, 0, top, 0
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs, p.Legend.Padding = true, true, 235, 3
	styles := []*text.Style{&p.Legend.TextStyle}
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Color, axis.Tick.Color = grey, grey
		styles = append(styles, &axis.Label.TextStyle, &axis.Tick.Label)
	}
	for _, s := range styles {
		s.Color, s.Font = grey, font.Font{Typeface: "Liberation", Variant: "Sans", Size: 11}
	}
	return p
}
