package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"time"

	"github.com/packmul/packmul/cmd/packmul/internal/mathflags"
	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// Setting is the pools of one point of a sweep.
type Setting struct {
	Label string // what sets it apart, beyond its threads
	// Open starts the pools, and returns options that name them.
	Open func() (opts linear.Options, closePools func(), err error)
}

// Sweep is every combination to time.
type Sweep struct {
	Layers      []Layer
	Rows        []int
	Types       []tensor.DType // empty: as loaded, or float32
	Backends    []linear.Backend
	Packings    []Packing
	Math        mathflags.Flags
	AddsInt16   bool // time the fallback under Int16Math too
	Cached      bool // call one copy of the weights again and again, however large
	Settings    []Setting
	Peers       []Peer
	Repetitions int
	Sample      time.Duration // how long one engine runs in one repetition, at least
	Progress    func(done, total int, next string)
}

// Packing is whether a layer may be compact.
type Packing string

// The packings.
const (
	AutoPacking  Packing = "auto"
	PlainPacking Packing = "plain"
)

func (p Packing) String() string { return string(p) }

// PoolFor returns the pool that a layer with these options uses for so many rows.
func PoolFor(opts linear.Options, rows int) *pool.Pool {
	if rows > 1 && opts.BatchPool != nil {
		return opts.BatchPool
	}
	return opts.Pool
}

type runner struct {
	Sweep
	limits      *measure.Limits
	report      *Report
	setting     Setting
	opts        linear.Options
	done, total int // cases
}

// Run times the sweep, and checks every engine's result.
func Run(ctx context.Context, sweep Sweep) (*Report, error) {
	limits, err := measure.NewLimits()
	if err != nil {
		return nil, err
	}
	defer limits.Close()
	r := &runner{Sweep: sweep, limits: limits, report: newReport()}
	r.Peers = slices.DeleteFunc(slices.Clone(r.Peers), func(p Peer) bool { return !slices.ContainsFunc(r.Layers, p.serves) })
	for _, layer := range r.Layers {
		r.total += len(r.Settings) * max(1, len(r.Types)) * len(r.rowsOf(layer))
	}
	for _, r.setting = range sweep.Settings {
		if err := r.runSetting(ctx); err != nil {
			return nil, err
		}
	}
	return r.report, nil
}

func (p Peer) serves(l Layer) bool { return !p.ours || p.forProducts == (l.M > 0) }

func (r *runner) rowsOf(l Layer) []int {
	if l.M > 0 {
		return []int{l.M}
	}
	return r.Rows
}

func (r *runner) runSetting(ctx context.Context) error {
	opts, closePools, err := r.setting.Open()
	if err != nil {
		return err
	}
	defer closePools()
	r.opts = r.Math.Layers(opts)
	for _, layer := range r.Layers {
		for i := range max(1, len(r.Types)) {
			w, err := layer.Weights(r.Types[i:min(i+1, len(r.Types))]...)
			if err == nil {
				err = r.runLayer(ctx, layer, r.representable(w))
			}
			if err != nil {
				return fmt.Errorf("%d×%d: %w", layer.N, layer.K, err)
			}
			debug.FreeOSMemory()
		}
	}
	return nil
}

// representable rounds m where the arithmetic may, so that one check serves every engine.
func (r *runner) representable(m tensor.Matrix) tensor.Matrix {
	if r.Math.Arithmetic() == arithmetic.BFloat16 {
		return m.Convert(tensor.BFloat16).Convert(m.DType())
	}
	return m
}

// A contestant is an engine, and its samples for the current M.
type contestant struct {
	engine
	name     string
	info     *linear.Info // nil for a peer
	plain    bool
	rounding arithmetic.Arithmetic // that changes the operands which it is given
	error    float64
	calls    int // in one sample; 0 if it sits this case out
	seconds  []float64
}

func (r *runner) runLayer(ctx context.Context, layer Layer, w tensor.Matrix) error {
	var field []*contestant
	defer func() {
		for _, c := range field {
			c.close()
		}
	}()
	load := workload{w: w, order: layer.Order, cached: r.Cached, opts: r.opts, math: r.Math.Arithmetic(), copiesOf: map[tensor.DType][]tensor.Matrix{}}
	if err := r.enter(&field, layer, load); err != nil {
		return err
	}
	proof := newChecker(w)
	for _, m := range r.rowsOf(layer) {
		row := Row{Case: Case{
			Layer: layer.Name, N: layer.N, K: layer.K, M: m, Type: w.DType().String(),
			IsRounded: r.Math.Arithmetic() == arithmetic.BFloat16,
			Threads:   PoolFor(r.opts, m).Options().Threads, Pool: r.setting.Label, Order: layer.Order, Cached: r.Cached,
		}, FromMemory: !r.Cached && bytesOf(w) > cachedBytes}
		r.Progress(r.done, r.total, fmt.Sprintf("%d×%d %s, M = %d", row.N, row.K, row.Type, m))
		r.done++
		if err := r.runCase(ctx, row, field, proof); err != nil {
			return fmt.Errorf("at M = %d: %w", m, err)
		}
	}
	return nil
}

// ourOptions lists the ways in which packmul computes a layer.
func (r *runner) ourOptions(layer Layer) (all []linear.Options) {
	for i := 0; i < len(r.Backends)*len(r.Packings) && layer.M == 0; i++ {
		opts := r.opts
		opts.Backend, opts.PlainPacking = r.Backends[i/len(r.Packings)], r.Packings[i%len(r.Packings)] == PlainPacking
		all = append(all, opts)
		if r.AddsInt16 && opts.Backend != linear.OneDNN {
			opts.Int16Math = true
			all = append(all, opts)
		}
	}
	return all
}

// enter adds packmul's engines to the field, and then the peers.
func (r *runner) enter(field *[]*contestant, layer Layer, load workload) error {
	if layer.M > 0 {
		level, err := backend.Level()
		if err != nil {
			return err
		}
		*field = append(*field, &contestant{engine: loadMultiplying(load), name: "matmul", info: &linear.Info{Kernel: level.Base().String()}})
	}
	for _, opts := range r.ourOptions(layer) {
		own := load
		own.opts = opts
		loaded, err := loadPackmul(own)
		if err != nil {
			return err
		}
		c := &contestant{engine: loaded, name: opts.Backend.String(), info: new(loaded.layers[0].Info()), plain: opts.PlainPacking}
		if opts.Int16Math {
			c.rounding = arithmetic.Int16
		}
		*field = append(*field, c)
	}
	for _, peer := range r.Peers {
		var loaded engine = absent{}
		if peer.serves(layer) {
			var err error
			loaded, err = peer.load(load)
			if err != nil {
				return fmt.Errorf("%s: %w", peer.Name, err)
			}
		}
		c := &contestant{engine: loaded, name: peer.Name}
		if peer.rounds {
			c.rounding = arithmetic.BFloat16
		} else if peer.ours && load.opts.Int16Math {
			c.rounding = arithmetic.Int16
		}
		*field = append(*field, c)
	}
	return nil
}

func (r *runner) runCase(ctx context.Context, row Row, field []*contestant, proof *checker) error {
	x := r.representable(measure.Generate(tensor.Float32, row.M, row.K, 2))
	y := tensor.New(tensor.Float32, row.M, row.N)
	for _, c := range field {
		if err := r.warmUp(c, y, x, proof); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	for repetition := range r.Repetitions {
		for _, c := range field {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err := r.sample(c, repetition); err != nil {
				return err
			}
		}
		if r.limits != nil {
			gflops, gbps, err := r.limits.Measure(PoolFor(r.opts, row.M))
			if err != nil {
				return err
			}
			row.PeakGFLOPS, row.ReadGBps = append(row.PeakGFLOPS, gflops), append(row.ReadGBps, gbps)
		}
	}
	ours := len(field) - len(r.Peers)
	for _, c := range field[ours:] {
		row.Peers = append(row.Peers, PeerTimes{Name: c.name, Seconds: c.seconds})
	}
	for _, c := range field[:ours] {
		row.Backend, row.Kernel, row.Seconds, row.PlainPacking, row.CompactBytes = c.name, c.info.Kernel, c.seconds, c.plain, 0
		row.IsInt16, row.Error = c.rounding == arithmetic.Int16, c.error
		if c.info.Compact {
			row.CompactBytes = c.info.PackedBytes
		}
		r.report.Rows = append(r.report.Rows, row)
	}
	return nil
}

// warmUp checks c's result, and finds how many calls fill a sample.
func (r *runner) warmUp(c *contestant, y, x tensor.Matrix, proof *checker) error {
	c.calls, c.seconds = 0, nil
	stale := tensor.Data[float32](y)
	for i := range stale {
		stale[i] = float32(math.NaN())
	}
	start := time.Now()
	err := c.prepare(y, x)
	took := time.Since(start)
	if errors.Is(err, errNotApplicable) {
		return nil
	}
	if err == nil {
		err = proof.check(y, x, c.rounding)
	}
	if err != nil {
		return err
	}
	if c.info != nil {
		c.error = proof.errorOf(y, x)
	}
	defer c.settle()
	// gonum sets nothing up, and its large calls would be most of a run. So such a call is also its first sample.
	_, isGonum := c.engine.(*gonumPeer)
	if isGonum && x.Rows() > 1 && took >= r.Sample {
		c.calls, c.seconds = 1, []float64{took.Seconds()}
	}
	for calls := 1; c.calls == 0; calls *= 4 {
		took, err = c.time(calls)
		if err != nil {
			return err
		}
		if took >= r.Sample/8 || calls > 1<<28 {
			c.calls = 1 + int(float64(calls)*float64(r.Sample)/float64(max(took, 1)))
		}
	}
	return nil
}

func (r *runner) sample(c *contestant, repetition int) error {
	if c.calls == 0 || len(c.seconds) > repetition {
		return nil
	}
	// The engine's threads are asleep, and the caches hold another's data.
	const manyCalls = 32 // of a layer that has to find its way back into the cache
	warmUp := c.calls / 8
	if c.calls >= manyCalls {
		warmUp = c.calls / 4
	}
	if _, err := c.time(warmUp); err != nil {
		return err
	}
	took, err := c.time(c.calls)
	c.seconds = append(c.seconds, max(took, 1).Seconds()/float64(c.calls))
	c.settle()
	return err
}

// settle waits until c's idle threads stop spinning, which would slow the next engine.
func (c *contestant) settle() {
	pause := 20 * time.Millisecond // libgomp spins 300,000 times
	switch c.engine.(type) {
	case *external:
		pause = 250 * time.Millisecond // Intel's OpenMP spins for 200 ms
	case *gonumPeer, *repacking, *multiplying, absent:
		pause = time.Millisecond
	case *packmul:
		if c.info != nil && c.info.Backend == linear.Fallback {
			pause = time.Millisecond
		}
	}
	time.Sleep(pause)
}
