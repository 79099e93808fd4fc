package bench

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"gonum.org/v1/gonum/stat"

	"github.com/packmul/packmul/cmd/packmul/internal/chart"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/internal/testing/measure"
)

// A column is a heading and a cell for each row.
type column struct {
	heading string
	cells   []string
}

func (c column) constant() bool { return len(slices.Compact(slices.Clone(c.cells))) <= 1 }

func columnOf[T any](heading string, rows []T, cell func(*T) string) column {
	c := column{heading: heading}
	for i := range rows {
		c.cells = append(c.cells, cell(&rows[i]))
	}
	return c
}

// markdown lines the cells up, so that the table reads in a terminal too.
func markdown(columns []column) string {
	lines := make([]string, len(columns[0].cells)+2)
	for _, c := range columns {
		cells, width := append([]string{c.heading, ""}, c.cells...), 2
		for i := range cells {
			cells[i] = text.Markdown(cells[i])
			width = max(width, utf8.RuneCountInString(cells[i]))
		}
		cells[1] = strings.Repeat("-", width-1) + ":"
		for i, cell := range cells {
			lines[i] += fmt.Sprintf("| %*s ", width, cell)
		}
	}
	return strings.Join(lines, "|\n") + "|\n"
}

// caseColumns returns the columns that tell rows apart, and a caption of the settings that all rows share.
func caseColumns(rows []Row) (columns []column, shared []string) {
	if layers := columnOf("layer", rows, func(r *Row) string { return r.Layer }); strings.Join(layers.cells, "") != "" {
		columns = append(columns, layers)
	}
	columns = append(columns,
		columnOf("N×K", rows, func(r *Row) string { return fmt.Sprintf("%d×%d", r.N, r.K) }),
		columnOf("M", rows, func(r *Row) string { return strconv.Itoa(r.M) }))
	for _, c := range []column{
		columnOf("weights", rows, (*Row).weights),
		columnOf("b", rows, func(r *Row) string { return string(r.Order) }),
		columnOf("packing", rows, (*Row).packing),
		columnOf("backend", rows, func(r *Row) string { return r.Backend }),
		columnOf("kernel", rows, func(r *Row) string { return r.Kernel }),
		columnOf("threads", rows, func(r *Row) string { return strconv.Itoa(r.Threads) }),
		columnOf("pool", rows, func(r *Row) string { return r.Pool }),
	} {
		if !c.constant() {
			columns = append(columns, c)
		} else if c.cells[0] != "" {
			shared = append(shared, c.heading+" "+c.cells[0])
		}
	}
	return columns, shared
}

func (r *Row) weights() string {
	if r.IsInt16 {
		return r.Type + " (" + arithmetic.Int16.Option() + ")"
	}
	if r.IsRounded {
		return r.Type + " (" + arithmetic.BFloat16.Option() + ")"
	}
	return r.Type
}

func (r *Row) packing() string {
	switch {
	case r.Order != "":
		return ""
	case r.CompactBytes > 0:
		return "compact"
	}
	return "plain"
}

func duration(seconds float64) string {
	switch d := time.Duration(seconds * float64(time.Second)); {
	case d < time.Microsecond:
		return fmt.Sprintf("%.0f ns", seconds*1e9)
	case d < time.Millisecond:
		return fmt.Sprintf("%.1f µs", seconds*1e6)
	}
	return fmt.Sprintf("%.2f ms", seconds*1e3)
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func ratio(value float64) string {
	if value == 0 {
		return "n/a"
	}
	return fmt.Sprintf("%.2f×", value)
}

// WriteMarkdown writes the report as a table for people.
func (r *Report) WriteMarkdown(w io.Writer) error {
	rows := r.Rows
	columns, shared := caseColumns(rows)
	columns = append(columns,
		columnOf("time", rows, func(r *Row) string { return duration(measure.Median(r.Seconds)) }),
		columnOf("±", rows, func(r *Row) string { return percent(r.spread()) }),
		columnOf("GFLOPS", rows, func(r *Row) string { return fmt.Sprintf("%.1f", r.gigaflop()/measure.Median(r.Seconds)) }),
		columnOf("GB/s", rows, func(r *Row) string { return fmt.Sprintf("%.1f", r.gigabytes()/measure.Median(r.Seconds)) }),
		columnOf("roofline", rows, func(r *Row) string {
			if share, limit := r.roofline(); limit != "" {
				return fmt.Sprintf("%.0f%% %s", 100*share, limit)
			}
			return "n/a"
		}))
	if rows[0].Error > 0 {
		columns = append(columns, columnOf("error", rows, func(r *Row) string { return fmt.Sprintf("%.1e", r.Error) }))
	}
	if r.sweepsThreads() {
		columns = append(columns, columnOf("efficiency", rows, func(row *Row) string { return percent(r.efficiency(row)) }))
	}
	var notes string
	against := func(name string, speedUp func(*Row) float64) {
		columns = append(columns, columnOf("vs "+name, rows, func(r *Row) string { return ratio(speedUp(r)) }))
		notes += r.summary("vs "+text.Markdown(name), false, speedUp)
		notes += r.summary(arithmetic.Int16.Option()+" vs "+text.Markdown(name), true, speedUp)
	}
	for i, peer := range rows[0].Peers {
		against(peer.Name, func(r *Row) float64 { return r.speedUp(i) })
	}
	if len(rows[0].rivals()) > 1 {
		against("the fastest", (*Row).overFastest)
	}
	if last := rows[len(rows)-1]; last.PeakGFLOPS != nil {
		var peaks, reads []float64
		for _, row := range rows {
			if row.Threads == last.Threads {
				peaks, reads = append(peaks, row.PeakGFLOPS...), append(reads, row.ReadGBps...)
			}
		}
		notes += fmt.Sprintf("- measured limits, threads %d: FMA peak %.0f GFLOPS, reads %.1f GB/s\n", last.Threads, measure.Median(peaks), measure.Median(reads))
	}
	caption := text.Markdown(strings.Join(append([]string{r.CPU, r.System}, shared...), ", "))
	_, err := fmt.Fprintf(w, "%s\n\n%s\n%s", caption, markdown(columns), notes)
	return err
}

// summary returns a line on the rows with integers, or on the others. It is empty if none has a ratio.
func (r *Report) summary(label string, isInt16 bool, speedUp func(*Row) float64) string {
	var ratios []float64
	for _, row := range r.Rows {
		if times := speedUp(&row); times > 0 && row.IsInt16 == isInt16 {
			ratios = append(ratios, times)
		}
	}
	if len(ratios) == 0 {
		return ""
	}
	return fmt.Sprintf("- %s: geometric mean %s, from %s to %s\n", label,
		ratio(stat.GeometricMean(ratios, nil)), ratio(slices.Min(ratios)), ratio(slices.Max(ratios)))
}

// WriteCSV writes the report with every column, for programs and spreadsheets.
func (r *Report) WriteCSV(w io.Writer) error {
	headings := strings.Fields("version cpu layer n k m type bf16_math backend kernel threads pool " +
		"seconds spread gflops gbps roofline_share roofline_limit")
	for _, peer := range r.Rows[0].Peers {
		headings = append(headings, "vs_"+text.Plain(peer.Name))
	}
	// Later columns come last, and only where they say something, so that the released ones keep their places.
	extended := slices.ContainsFunc(r.Rows, func(r Row) bool { return r.CompactBytes > 0 || r.Order != "" || r.Cached })
	if extended {
		headings = append(headings, "packing", "mul_b", "cached")
	}
	number := func(v float64) string {
		if v == 0 {
			return ""
		}
		return strconv.FormatFloat(v, 'g', 5, 64)
	}
	records := [][]string{headings}
	for _, row := range r.Rows {
		seconds := measure.Median(row.Seconds)
		share, limit := row.roofline()
		record := []string{
			strconv.Itoa(r.Version), text.Cell(r.CPU), text.Cell(row.Layer), strconv.Itoa(row.N), strconv.Itoa(row.K), strconv.Itoa(row.M),
			row.Type, strconv.FormatBool(row.IsRounded), row.Backend, row.Kernel, strconv.Itoa(row.Threads), text.Cell(row.Pool),
			number(seconds), number(row.spread()), number(row.gigaflop() / seconds), number(row.gigabytes() / seconds), number(share), limit,
		}
		for i := range row.Peers {
			record = append(record, number(row.speedUp(i)))
		}
		if extended {
			record = append(record, row.packing(), string(row.Order), strconv.FormatBool(row.Cached))
		}
		records = append(records, record)
	}
	return csv.NewWriter(w).WriteAll(records)
}

// Panels returns GFLOPS against M, in a panel for each shape and type.
func (r *Report) Panels() []chart.Panel {
	rows := slices.Clone(r.Rows)
	slices.SortStableFunc(rows, func(a, b Row) int { return a.M - b.M })
	settings := columnOf("", rows, func(r *Row) string {
		return strings.TrimSuffix(fmt.Sprintf(", threads %d, %s", r.Threads, r.Pool), ", ")
	})
	var panels []chart.Panel
	for i, row := range rows {
		isInt16 := row.IsInt16
		row.IsInt16 = false // it shares a panel, in which its kernel names it
		title := strings.TrimSpace(fmt.Sprintf("%s %d×%d, %s", row.Layer, row.N, row.K, row.weights()))
		at := slices.IndexFunc(panels, func(p chart.Panel) bool { return p.Title == title })
		if at < 0 {
			at, panels = len(panels), append(panels, chart.Panel{Title: title, XLabel: "M", YLabel: "GFLOPS", LogX: true})
		}
		add := func(name string, seconds []float64) {
			if !settings.constant() {
				name += settings.cells[i]
			}
			if len(seconds) > 0 {
				panels[at].Add(name, float64(row.M), row.gigaflop()/measure.Median(seconds))
			}
		}
		add(strings.Join(strings.Fields(fmt.Sprint("packmul ", row.Kernel, " ", row.Order, " ", map[bool]string{true: "plain"}[row.PlainPacking])), " "), row.Seconds)
		if isInt16 && i > 0 && !rows[i-1].IsInt16 { // the row before has given the peers
			continue
		}
		for _, peer := range row.Peers {
			add(peer.Name, peer.Seconds)
		}
	}
	return panels
}
