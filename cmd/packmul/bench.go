package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/packmul/packmul/cmd/packmul/internal/bench"
	"github.com/packmul/packmul/cmd/packmul/internal/chart"
	"github.com/packmul/packmul/cmd/packmul/internal/mathflags"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

const defaultPreset = "llama-3.1-8b"

func defineBench(flags *flag.FlagSet) func(*invocation) error {
	presets := listFlag(flags, "preset", "", "`models` whose layer shapes to time: "+bench.PresetNames()+" (default "+defaultPreset+")", bench.Preset)
	shapes := listFlag(flags, "shapes", "", "`shapes` to time, each outputs by inputs, such as 14336x4096", parseShape)
	model := flags.String("model", "", "a `checkpoint`, or a file of packed layers, whose own layers to time, one of each shape")
	wholeModel := flags.String("decoder", "", "a `model` whose tokens to time beside a plain read of memory")
	products := listFlag(flags, "mul", "", "`products` to time with matmul.Mul, each MxKxN, such as 512x64x512", parseProduct)
	orders := listFlag(flags, "mul-b", "kn,nk", "`orders` in which a product's b is stored: kn, nk", named(bench.KN, bench.NK))
	packings := listFlag(flags, "packing", "auto", "`packings`: auto, which is compact where that pays, or plain", named(bench.AutoPacking, bench.PlainPacking))
	cached := flags.Bool("cached", false, "call the same weights again and again, rather than taking large ones from memory")
	rows := listFlag(flags, "m", "1,16,64", "`rows` of x", between(1, 1<<24))
	types := listFlag(flags, "types", "", "`types` of the weights: f32, bf16, f16 (default f32, or as in -model)", parseType)
	backends := listFlag(flags, "backends", "auto", "`backends`: auto, fallback, onednn", parseBackend)
	var math mathflags.Flags
	math.Define(flags)
	peers := listFlag(flags, "peers", "", "`peers` to time too: gonum, repack (packing on every call), packed (a layer, beside -mul), onednn if linked, or none; onednn-bf16 and onednn-repack run only if they are named (default all)", parsePeer)
	var externals []bench.Peer
	flags.Func("external", "a further peer, as `NAME=COMMAND`; may be repeated (see docs/benchmarks.md)", func(s string) error {
		name, command, _ := strings.Cut(s, "=")
		if name == "" || strings.TrimSpace(command) == "" {
			return errors.New("want NAME=COMMAND")
		}
		externals = append(externals, bench.External(name, strings.Fields(command)))
		return nil
	})
	repetitions := oneFlag(flags, "r", "3", "`number` of repetitions", between(1, 10000))
	sample := flags.Duration("sample", 50*time.Millisecond, "how long each engine runs in each repetition, at least")
	format := flags.String("o", "md", "output `format`: md, csv or json")
	picture := flags.String("plot", "", "draw GFLOPS against M into this .svg or .png `file`")
	pools := definePoolFlags(flags, true)

	return func(in *invocation) error {
		if err := refuseLayerFlags(flags); err != nil && *wholeModel != "" {
			return err
		}
		write := map[string]func(*bench.Report, io.Writer) error{
			"md": (*bench.Report).WriteMarkdown, "csv": (*bench.Report).WriteCSV, "json": (*bench.Report).WriteJSON,
		}[*format]
		if write == nil {
			return usagef("-o must be md, csv or json, not %q", *format)
		}
		if *sample <= 0 || *sample > time.Minute {
			return usagef("-sample must be positive and at most 1m, not %v", *sample)
		}
		sweep := bench.Sweep{
			Layers: append(bench.Distinct(slices.Concat(presets.values...)), shapes.values...),
			Rows:   rows.values, Types: types.values, Backends: backends.values, Packings: packings.values, Math: math, Cached: *cached,
			Peers: slices.Concat(peers.values...), Repetitions: repetitions.first(), Sample: *sample,
			Progress: func(done, total int, next string) { fmt.Fprintf(in.stderr, "[%d/%d] %s\n", done+1, total, next) },
		}
		// Programs read the other formats, and expect a row for each case that they have asked for.
		sweep.AddsInt16 = *format == "md" && !mathflags.AreGiven(flags) && int16Gains()
		if !peers.given {
			sweep.Peers = slices.DeleteFunc(bench.BuiltinPeers(), func(p bench.Peer) bool { return p.IsOptional })
		}
		sweep.Peers = append(sweep.Peers, externals...)
		if *model != "" {
			file, err := openModel(*model)
			if err != nil {
				return err
			}
			defer closeAll(file)
			layers, err := layersOf(file, true, in.stderr)
			if err != nil {
				return fmt.Errorf("%s: %w", *model, err)
			}
			sweep.Layers = append(sweep.Layers, layers...)
		}
		for _, product := range products.values {
			for _, product.Order = range orders.values {
				sweep.Layers = append(sweep.Layers, product)
			}
		}
		if len(sweep.Layers) == 0 {
			sweep.Layers = bench.Distinct(bench.Presets[defaultPreset])
		}
		for _, setting := range pools.settings() {
			sweep.Settings = append(sweep.Settings, bench.Setting{
				Label: strings.Join(setting.labels, " "),
				Open:  func() (linear.Options, func(), error) { return setting.open(in.stderr) },
			})
		}
		if *wholeModel != "" {
			return benchDecoder(in, *wholeModel, sweep)
		}
		return runSweep(in, sweep, write, *picture)
	}
}

// int16Gains reports whether Int16Math changes anything, with this CPU and these variables.
func int16Gains() bool {
	layer, err := linear.New(tensor.New(tensor.Float32, 1, 1), nil, &linear.Options{Int16Math: true})
	if err != nil {
		return false
	}
	defer closeAll(layer)
	return layer.Info().Int16
}

func runSweep(in *invocation, sweep bench.Sweep, write func(*bench.Report, io.Writer) error, picture string) error {
	if err := checkRows(slices.Max(sweep.Rows), sweep.Layers); err != nil {
		return err
	}
	if picture != "" {
		if err := chart.Check(picture); err != nil {
			return usageError{err}
		}
		if panels := len(sweep.Layers) * max(1, len(sweep.Types)); panels > chart.MaxPanels {
			return usagef("-plot takes up to %d shapes and types, not %d", chart.MaxPanels, panels)
		}
	}
	report, err := bench.Run(in.ctx, sweep)
	if err != nil {
		return err
	}
	fmt.Fprint(in.stderr, "Every result was checked.\n\n")
	if err := write(report, in.stdout); err != nil || picture == "" {
		return err
	}
	return chart.Save(picture, report.Panels())
}

func parsePeer(name string) ([]bench.Peer, error) {
	names := "none"
	for _, peer := range bench.BuiltinPeers() {
		if strings.EqualFold(peer.Name, name) {
			return []bench.Peer{peer}, nil
		}
		names += ", " + peer.Name
	}
	if !strings.EqualFold(name, "none") {
		return nil, fmt.Errorf("%q is not one of %s (onednn needs a build with -tags acl)", name, names)
	}
	return nil, nil
}

func defineCompare(*flag.FlagSet) func(*invocation) error {
	return func(in *invocation) error {
		if len(in.operands) != 2 {
			return usagef("name two reports, the old and the new")
		}
		var reports [2]*bench.Report
		for i, path := range in.operands {
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			reports[i], err = bench.ReadReport(file)
			closeAll(file)
			if err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
		return bench.Compare(in.stdout, reports[0], reports[1])
	}
}
