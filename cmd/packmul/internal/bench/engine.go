package bench

import (
	"errors"
	"runtime"
	"time"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/packmul/packmul/fallback"
	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/linear"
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
	load func(w tensor.Matrix, opts linear.Options) (engine, error)
}

// errNotApplicable leaves a peer's cell empty.
var errNotApplicable = errors.New("the peer cannot run this case")

// BuiltinPeers lists the peers that this build holds.
func BuiltinPeers() []Peer {
	return append([]Peer{{"gonum", loadGonum}, {"repack", loadRepacking}}, linkedPeers()...)
}

// turns is the part of an engine that lives in this process.
type turns struct {
	y, x tensor.Matrix
	next int
}

func (t *turns) repeat(calls, copies int, call func(which int) error) (time.Duration, error) {
	start := time.Now()
	for range calls {
		if t.next++; t.next >= copies {
			t.next = 0
		}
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

func loadPackmul(w tensor.Matrix, opts linear.Options) (*packmul, error) {
	p := &packmul{}
	for range copiesOf(w) {
		layer, err := linear.New(w, nil, &opts)
		if err != nil {
			p.close()
			return nil, err
		}
		p.layers = append(p.layers, layer)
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

// rotated returns w in the given type, as many times as its own size asks for.
func rotated(w tensor.Matrix, dtype tensor.DType) []tensor.Matrix {
	copies := []tensor.Matrix{w}
	if w.DType() != dtype {
		copies[0] = w.Convert(dtype)
	}
	for len(copies) < copiesOf(copies[0]) {
		copies = append(copies, w.Convert(dtype))
	}
	return copies
}

// repacking is the fallback with its weights packed on every call, into memory that it keeps.
type repacking struct {
	turns
	opts    linear.Options
	spec    backend.Spec
	sources []tensor.Matrix
	layer   backend.Layer
}

func loadRepacking(w tensor.Matrix, opts linear.Options) (engine, error) {
	level, err := isa.Selected()
	if err != nil {
		return nil, err
	}
	r := &repacking{opts: opts, sources: rotated(w, w.DType())}
	r.spec = backend.Spec{Weight: backend.WeightsOf(view.Matrix(w)), BF16Math: opts.BF16Math, Packing: backend.Plain, ISA: level, Crew: crew.Of(opts.Pool)}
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

// gonumPeer has float32 only, so 16-bit weights are widened beforehand.
type gonumPeer struct {
	turns
	opts    linear.Options
	weights []tensor.Matrix
	useGemv bool
}

func loadGonum(w tensor.Matrix, opts linear.Options) (engine, error) {
	return &gonumPeer{opts: opts, weights: rotated(w, tensor.Float32)}, nil
}

func (g *gonumPeer) prepare(y, x tensor.Matrix) error {
	g.y, g.x, g.useGemv = y, x, false
	gemm, err := g.time(1)
	if err != nil || x.Rows() > 1 {
		return err
	}
	g.useGemv = true
	gemv, err := g.time(1)
	g.useGemv = gemv < gemm
	return err
}

func (g *gonumPeer) time(calls int) (time.Duration, error) {
	if threads := PoolFor(g.opts, g.x.Rows()).Options().Threads; threads != runtime.GOMAXPROCS(0) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads)) // gonum has no other limit
	}
	general := func(m tensor.Matrix) blas32.General {
		return blas32.General{Rows: m.Rows(), Cols: m.Cols(), Stride: m.Cols(), Data: tensor.Data[float32](m)}
	}
	y, x := general(g.y), general(g.x)
	return g.repeat(calls, len(g.weights), func(i int) error {
		if g.useGemv {
			blas32.Gemv(blas.NoTrans, 1, general(g.weights[i]),
				blas32.Vector{N: x.Cols, Inc: 1, Data: x.Data}, 0, blas32.Vector{N: y.Cols, Inc: 1, Data: y.Data})
		} else {
			blas32.Gemm(blas.NoTrans, blas.Trans, 1, x, general(g.weights[i]), 0, y)
		}
		return nil
	})
}

func (g *gonumPeer) close() {}
