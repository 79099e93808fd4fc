package bench

import (
	"errors"
	"time"

	"github.com/packmul/packmul/fallback"
	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/matmul"
	"github.com/packmul/packmul/tensor"
)

// An engine is one way of computing a layer whose weights it has loaded.
type engine interface {
	// prepare does what is not timed, and leaves a result in y.
	prepare(y, x tensor.Matrix) error
	// time repeats the prepared call, taking turns over the copies of the weights.
	time(calls int) (time.Duration, error)
	close()
}

// Peer is something to compare packmul with.
type Peer struct {
	Name string
	// IsOptional marks one that runs only if it is named.
	IsOptional bool
	// rounds marks one that multiplies in bfloat16 whatever the others do, and so is no rival of theirs.
	rounds bool
	load   func(workload) (engine, error)
	// ours marks packmul itself, used in another way. That serves either products or layers.
	ours, forProducts bool
}

// errNotApplicable leaves a peer's cell empty.
var errNotApplicable = errors.New("the peer cannot run this case")

const repackPeer, packedPeer, roundingPeer = "repack", "packed", "onednn-bf16"

// BuiltinPeers lists the peers that this build holds.
func BuiltinPeers() []Peer {
	return append([]Peer{
		{Name: "gonum", load: loadGonum},
		{Name: repackPeer, load: loadRepacking, ours: true},
		{Name: packedPeer, load: func(l workload) (engine, error) { return loadPackmul(l) }, ours: true, forProducts: true},
	}, linkedPeers()...)
}

// absent is a peer that sits a case out.
type absent struct{}

func (absent) prepare(_, _ tensor.Matrix) error { return errNotApplicable }
func (absent) time(int) (time.Duration, error)  { return 0, errNotApplicable }
func (absent) close()                           {}

// turns is the part of an engine that lives in this process.
type turns struct {
	y, x tensor.Matrix
	next int
}

func (t *turns) repeat(calls, copies int, call func(which int) error) (time.Duration, error) {
	start := time.Now()
	for range calls {
		t.next = (t.next + 1) % copies
		if err := call(t.next); err != nil {
			return 0, err
		}
	}
	return time.Since(start), nil
}

// prepareBy records the operands, and calls once on each of so many copies.
func (t *turns) prepareBy(e engine, y, x tensor.Matrix, copies int) error {
	t.y, t.x = y, x
	_, err := e.time(copies)
	return err
}

// packmul is the public API, as a program uses it.
type packmul struct {
	turns
	layers []*linear.Layer
}

func loadPackmul(l workload) (*packmul, error) {
	p := &packmul{}
	for copies := 1; len(p.layers) < copies; {
		layer, err := linear.New(l.w, nil, &l.opts)
		if err != nil {
			p.close()
			return nil, err
		}
		p.layers = append(p.layers, layer)
		copies = l.copies(bytesOf(l.w))
		if copies > 1 {
			copies = max(copies, measure.UncachedBytes()/int(layer.Info().PackedBytes)) // they may be compact
		}
	}
	return p, nil
}

func (p *packmul) prepare(y, x tensor.Matrix) error {
	if p.layers[0].Info().Backend == linear.OneDNN {
		return p.prepareBy(p, y, x, len(p.layers)) // each may have to repack
	}
	return p.prepareBy(p, y, x, 1)
}

func (p *packmul) time(calls int) (time.Duration, error) {
	return p.repeat(calls, len(p.layers), func(i int) error { return p.layers[i].Forward(p.y, p.x) })
}

func (p *packmul) close() {
	for _, layer := range p.layers {
		_ = layer.Close() // it cannot fail
	}
}

// multiplying is matmul.Mul.
type multiplying struct {
	turns
	opts linear.Options
	bs   []tensor.Matrix
}

func loadMultiplying(l workload) *multiplying {
	m := &multiplying{opts: l.opts, bs: l.rotated(l.w.DType())}
	for i := 0; i < len(m.bs) && l.order == NK; i++ {
		m.bs[i] = m.bs[i].T()
	}
	return m
}

func (m *multiplying) prepare(y, x tensor.Matrix) error { return m.prepareBy(m, y, x, 1) }

func (m *multiplying) time(calls int) (time.Duration, error) {
	opts := &matmul.Options{Pool: PoolFor(m.opts, m.x.Rows())}
	return m.repeat(calls, len(m.bs), func(i int) error { return matmul.Mul(m.y, m.x, m.bs[i], opts) })
}

func (m *multiplying) close() {}

// repacking is the fallback with its weights packed on every call, into memory that it keeps.
type repacking struct {
	turns
	opts    linear.Options
	spec    backend.Spec
	sources []tensor.Matrix
	layer   backend.Layer
}

func loadRepacking(l workload) (engine, error) {
	w, opts := l.w, l.opts
	level, err := isa.Selected()
	if err != nil {
		return nil, err
	}
	if l.math == arithmetic.Int16 && !kernel.Int16Gains(level) {
		l.math = arithmetic.Float32
	}
	r := &repacking{opts: opts, sources: l.rotated(w.DType())}
	r.spec = backend.Spec{
		Weight: backend.WeightsOf(view.Matrix(w)), Arithmetic: l.math,
		IsPlain: true, ISA: level, Crew: crew.Of(opts.Pool),
	}
	r.layer, err = fallback.New(r.spec)
	return r, err
}

func (r *repacking) prepare(y, x tensor.Matrix) error { return r.prepareBy(r, y, x, 1) }

func (r *repacking) time(calls int) (time.Duration, error) {
	overwriter, _ := r.layer.(backend.Overwriter)
	r.spec.Crew = crew.Of(PoolFor(r.opts, r.x.Rows()))
	return r.repeat(calls, len(r.sources), func(i int) error {
		r.spec.Weight = backend.WeightsOf(view.Matrix(r.sources[i]))
		if err := overwriter.Overwrite(r.spec); err != nil {
			return err
		}
		return r.layer.Forward(backend.Call{Y: view.Matrix(r.y), X: view.Matrix(r.x), Crew: r.spec.Crew})
	})
}

func (r *repacking) close() { r.layer.Close() }
