package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/packmul/packmul/cmd/packmul/internal/bench"
	"github.com/packmul/packmul/cmd/packmul/internal/chart"
	"github.com/packmul/packmul/cmd/packmul/internal/mathflags"
	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/loadgen"
	"github.com/packmul/packmul/tensor"
)

type loadgenFlags struct {
	preset, model, name, conf, outDir, plot string
	transposed, search                      bool
	math                                    mathflags.Flags
	layers                                  *list[layerName]
	dtype                                   *list[tensor.DType]
	backend                                 *list[linear.Backend]
	streams, batch, rows                    *list[int]
	pools                                   *poolFlags
	scenario                                loadgen.Scenario
	overrides                               []func(*loadgen.Settings) // flags beat the conf file
}

func defineLoadgen(flags *flag.FlagSet) func(*invocation) error {
	f := &loadgenFlags{
		layers:  listFlag(flags, "layers", "", "with -model, the "+layersUsage+" (default every matrix)", parseLayerName),
		dtype:   oneFlag(flags, "type", "f32", "`type` of a preset's weights: f32, bf16 or f16", parseType),
		backend: oneFlag(flags, "backend", "auto", "`backend`: auto, fallback or onednn", parseBackend),
		streams: oneFlag(flags, "streams", "1", "`number` of streams, which share the weights and have pools of their own", between(1, 1024)),
		batch:   oneFlag(flags, "batch", "", "batch waiting queries, up to this `number` of samples (default no batching)", between(1, 1<<16)),
		rows:    oneFlag(flags, "rows", "1", "`number` of rows of x in one sample", between(1, 1<<16)),
		pools:   definePoolFlags(flags, false),
	}
	flags.StringVar(&f.preset, "preset", "bert-base", "the `model` of which one block is served: "+bench.PresetNames())
	flags.StringVar(&f.model, "model", "", "a `checkpoint` to serve instead")
	flags.BoolVar(&f.transposed, "transposed", false, "with -layers, the weights are stored [in, out]")
	f.math.Define(flags)
	flags.TextVar(&f.scenario, "scenario", loadgen.Server, "`scenario`: SingleStream, MultiStream, Server or Offline")
	flags.StringVar(&f.conf, "conf", "", "a user.conf `file`; flags beat it")
	flags.StringVar(&f.name, "name", "", "the model's `name` in the conf file (default the preset, or the checkpoint's file name)")
	flags.BoolVar(&f.search, "search", false, "search for the highest valid QPS, in Server")
	flags.StringVar(&f.plot, "plot", "", "draw latency against load into this .svg or .png `file`; implies -search")
	flags.StringVar(&f.outDir, "outdir", "", "write mlperf_log_summary.txt and .json into this `folder`")

	override(f, flags, "qps", "target `rate` (default half the measured capacity in Server, and above it in Offline)", parseRate,
		func(s *loadgen.Settings, v float64) { s.TargetQPS = v })
	override(f, flags, "latency", "Server's latency `bound` (default 100ms)", parseDuration,
		func(s *loadgen.Settings, v time.Duration) { s.TargetLatency = v })
	override(f, flags, "min-duration", "the shortest `duration` of a run (default 10s)", parseDuration,
		func(s *loadgen.Settings, v time.Duration) { s.MinDuration = v })
	override(f, flags, "min-queries", "the least `number` of queries in a run (default 100)", between(1, 1<<30),
		func(s *loadgen.Settings, v int) { s.MinQueries = v })
	override(f, flags, "issue-threads", "`number` of threads that issue Server's queries", between(0, 1024),
		func(s *loadgen.Settings, v int) { s.IssueThreads = v })
	override(f, flags, "seed", "`seed` of Server's schedule", func(s string) (uint64, error) { return strconv.ParseUint(s, 10, 64) },
		func(s *loadgen.Settings, v uint64) { s.Seed = v })
	return f.run
}

func override[T any](f *loadgenFlags, flags *flag.FlagSet, name, usage string, parse func(string) (T, error), set func(*loadgen.Settings, T)) {
	flags.Func(name, usage, func(written string) error {
		value, err := parse(written)
		f.overrides = append(f.overrides, func(s *loadgen.Settings) { set(s, value) })
		return err
	})
}

func parseRate(s string) (float64, error) {
	rate, err := strconv.ParseFloat(s, 64)
	if err != nil || !(rate > 0) {
		return 0, errors.New("want a positive number")
	}
	return rate, nil
}

func parseDuration(s string) (time.Duration, error) {
	d, err := time.ParseDuration(s)
	if err != nil || d <= 0 {
		return 0, errors.New("want a positive duration with its unit, such as 100ms or 10s")
	}
	return d, nil
}

// settings merges the defaults, the conf file and the flags, and checks all that can be before the layers load.
func (f *loadgenFlags) settings(warnings io.Writer) (s loadgen.Settings, err error) {
	f.search = f.search || f.plot != ""
	switch {
	case f.search && f.scenario != loadgen.Server:
		return s, usagef("-search and -plot are for the Server scenario, not %v", f.scenario)
	case f.model == "" && f.layers.given, f.transposed && !f.layers.given:
		return s, usagef("-layers needs -model, and -transposed needs -layers")
	case f.plot != "":
		if err := chart.Check(f.plot); err != nil {
			return s, usageError{err}
		}
	}
	s.Scenario, s.Name = f.scenario, cmp.Or(f.name, f.preset)
	if f.model != "" && f.name == "" {
		s.Name = strings.TrimSuffix(strings.TrimSuffix(filepath.Base(f.model), ".gguf"), ".safetensors")
	}
	if f.conf != "" {
		passedOver, err := s.ReadConf(f.conf, s.Name)
		if err != nil {
			return s, err
		}
		for _, warning := range passedOver {
			fmt.Fprintln(warnings, "warning:", warning)
		}
	}
	for _, apply := range f.overrides {
		apply(&s)
	}
	if f.outDir != "" {
		err = os.MkdirAll(f.outDir, 0o777)
	}
	return s, err
}

func (f *loadgenFlags) run(in *invocation) error {
	settings, err := f.settings(in.stderr)
	if err != nil {
		return err
	}
	s, closeService, err := f.startService(in.ctx, settings, in.stderr)
	defer closeService()
	if err != nil {
		return err
	}
	// With every slot computing, the issuing threads would wait their turn, and that would count as latency.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + max(1, settings.IssueThreads)))

	capacity, err := s.capacity(s.batch)
	if err != nil {
		return err
	}
	info := s.stack[0].Info()
	fmt.Fprintf(in.stderr, "%s: layers %d, streams %d, kernel %s: about %.0f samples a second at most\n",
		text.Plain(settings.Name), len(s.stack), len(s.streams), info.Kernel, capacity)
	switch {
	case settings.TargetQPS > 0:
	case settings.Scenario == loadgen.Server:
		settings.TargetQPS = roundRate(capacity / 2)
	case settings.Scenario == loadgen.Offline:
		settings.TargetQPS = roundRate(capacity * 1.5) // a run that ends early is invalid
	}

	var result *loadgen.Result
	if f.search {
		result, err = f.searchPeak(in, s, settings)
	} else {
		if settings.Scenario == loadgen.Server {
			fmt.Fprintf(in.stderr, "running Server at %g QPS\n", settings.TargetQPS)
		} else {
			fmt.Fprintf(in.stderr, "running %v\n", settings.Scenario)
		}
		result, err = s.run(in.ctx, settings)
	}
	if result != nil {
		err = errors.Join(err, result.WriteSummary(in.stdout))
	}
	if err == nil && f.outDir != "" {
		err = result.WriteFiles(f.outDir)
	}
	return err
}

func roundRate(rate float64) float64 {
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", rate), 64) // it was just printed
	return rounded
}

// searchPeak returns the best valid run, or else the last one.
func (f *loadgenFlags) searchPeak(in *invocation, s *service, settings loadgen.Settings) (*loadgen.Result, error) {
	settings.MinQueries = max(settings.MinQueries, loadgen.QueriesNeeded(0, cmp.Or(settings.Percentile, 0.99)))
	settings.Timeout = time.Second // by then the verdict is certain
	peak, err := loadgen.FindPeak(in.ctx, settings.TargetQPS, func(ctx context.Context, qps float64) (*loadgen.Result, error) {
		settings.TargetQPS = roundRate(qps)
		result, err := s.run(ctx, settings)
		if err == nil {
			fmt.Fprintf(in.stderr, "%g QPS: %v at the percentile, %s\n", settings.TargetQPS, result.AtPercentile.Round(time.Microsecond),
				map[bool]string{true: "VALID", false: "INVALID"}[result.Valid])
		}
		return result, err
	})
	if err != nil {
		return peak.Best, err
	}
	best := cmp.Or(peak.Best, peak.Trials[len(peak.Trials)-1])
	if best.Valid {
		fmt.Fprintf(in.stdout, "Highest valid QPS: %g\n\n", best.Settings.TargetQPS)
	} else {
		fmt.Fprintf(in.stdout, "No rate was valid, down to %g QPS.\n\n", best.Settings.TargetQPS)
	}
	if f.plot != "" {
		err = chart.Save(f.plot, []chart.Panel{latencyPanel(peak.Trials)})
	}
	return best, err
}

func latencyPanel(trials []*loadgen.Result) chart.Panel {
	settings := trials[0].Settings
	milliseconds := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	panel := chart.Panel{
		Title: settings.Name + ", Server", XLabel: "queries a second", YLabel: "latency (ms)",
		YMax: 3 * milliseconds(settings.TargetLatency), // an overloaded run would flatten the rest
	}
	byRate := func(a, b *loadgen.Result) int { return cmp.Compare(a.Settings.TargetQPS, b.Settings.TargetQPS) }
	for _, r := range slices.SortedFunc(slices.Values(trials), byRate) {
		panel.Add(fmt.Sprintf("p%.6g", 100*settings.Percentile), r.Settings.TargetQPS, milliseconds(r.AtPercentile))
		panel.Add("bound", r.Settings.TargetQPS, milliseconds(settings.TargetLatency))
		panel.Add("median", r.Settings.TargetQPS, milliseconds(r.Latency.P50))
	}
	return panel
}
