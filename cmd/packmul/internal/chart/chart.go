// Package chart draws line charts as SVG or PNG.
package chart

import (
	"fmt"
	"image/color"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/packmul/packmul/internal/files/atomicfile"
	"github.com/packmul/packmul/internal/files/text"
)

// Panel is one pair of axes. The vertical one starts at 0.
type Panel struct {
	Title, XLabel, YLabel string
	LogX                  bool
	YMax                  float64 // if set, higher points are cut off
	Series                []Series
}

// Series is one line.
type Series struct {
	Name   string
	Points plotter.XYs
}

// Add appends a point to the named series, which it starts if need be.
func (p *Panel) Add(name string, x, y float64) {
	i := slices.IndexFunc(p.Series, func(s Series) bool { return s.Name == name })
	if i < 0 {
		i, p.Series = len(p.Series), append(p.Series, Series{Name: name})
	}
	p.Series[i].Points = append(p.Series[i].Points, plotter.XY{X: x, Y: y})
}

// MaxPanels bounds the size of a picture.
const MaxPanels = 60

// Okabe and Ito's colours, which stay apart for colour-blind readers.
var palette = []color.RGBA{
	{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255},
	{230, 159, 0, 255}, {0, 0, 0, 255}, {86, 180, 233, 255},
}

func format(path string) string { return strings.ToLower(strings.TrimPrefix(filepath.Ext(path), ".")) }

// Check reports early, before long work, that Save could not write path.
func Check(path string) error {
	if f := format(path); f != "svg" && f != "png" {
		return fmt.Errorf("the plot's name must end in .svg or .png, and %s does not", path)
	}
	return atomicfile.Check(path)
}

// Save draws the panels in a grid, in the format that path's extension names.
func Save(path string, panels []Panel) error {
	if len(panels) == 0 || len(panels) > MaxPanels {
		return fmt.Errorf("cannot plot %d panels; the limits are 1 and %d", len(panels), MaxPanels)
	}
	columns := min(len(panels), 2)
	rows := (len(panels) + columns - 1) / columns
	picture, err := draw.NewFormattedCanvas(vg.Length(columns)*5.5*vg.Inch, vg.Length(rows)*3.4*vg.Inch, format(path))
	if err != nil {
		return err
	}
	canvas := draw.New(picture)
	canvas.SetColor(color.White)
	canvas.Fill(canvas.Path())
	const pad = 4 * vg.Millimeter
	tiles := draw.Tiles{Rows: rows, Cols: columns, PadX: pad, PadY: pad, PadTop: pad, PadBottom: pad, PadLeft: pad, PadRight: pad}
	for i, panel := range panels {
		p, err := panel.plot()
		if err != nil {
			return err
		}
		p.Draw(tiles.At(canvas, i%columns, i/columns))
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := picture.WriteTo(w)
		return err
	})
}

func (p *Panel) plot() (*plot.Plot, error) {
	out := plot.New()
	out.Title.Text, out.X.Label.Text, out.Y.Label.Text = text.Plain(p.Title), p.XLabel, p.YLabel
	out.Legend.Top, out.Legend.Left = true, true
	out.Legend.TextStyle.Font.Size = 9
	for i, series := range p.Series {
		line, marks, err := plotter.NewLinePoints(series.Points)
		if err != nil {
			return nil, err
		}
		line.Color, line.Dashes = palette[i%len(palette)], plotutil.Dashes(i/len(palette))
		marks.Color, marks.Shape = line.Color, plotutil.Shape(i)
		out.Add(line, marks)
		out.Legend.Add(text.Plain(series.Name), line, marks)
	}
	out.Y.Min, out.Y.Max = 0, 1.15*out.Y.Max
	if p.YMax > 0 {
		out.Y.Max = min(out.Y.Max, p.YMax)
	}
	if p.LogX {
		var ticks plot.ConstantTicks
		out.X.Min, out.X.Max = out.X.Min/1.1, out.X.Max*1.1
		for x := 1; float64(x) <= out.X.Max; x *= 2 {
			ticks = append(ticks, plot.Tick{Value: float64(x), Label: strconv.Itoa(x)})
		}
		out.X.Scale, out.X.Tick.Marker = plot.LogScale{}, ticks
	}
	return out, nil
}
