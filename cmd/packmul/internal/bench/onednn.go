//go:build acl && !noacl

package bench

import (
	"errors"
	"slices"
	"time"

	"github.com/packmul/packmul/acl"
	"github.com/packmul/packmul/cgo"
	"github.com/packmul/packmul/internal/backend/dnnl"
	"github.com/packmul/packmul/internal/backend/packed"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/prepack"
	"github.com/packmul/packmul/tensor"
)

func linkedPeers() []Peer {
	if cgo.HasACL && !acl.Supported() {
		return nil
	}
	return []Peer{
		{Name: "onednn", load: loadOneDNN},
		{Name: roundingPeer, IsOptional: true, rounds: true, load: loadRoundingOneDNN},
		{Name: "onednn-repack", IsOptional: true, load: loadRepackingOneDNN},
	}
}

// onednnPeer is oneDNN at its best, without the bridge: the primitive and x are
// made beforehand, the weights are on huge pages in the faster of two formats,
// and all the calls of a sample come from one thread, with no hand-off.
type onednnPeer struct {
	workload
	crew *crew.Crew
	best *onednnPlan
	// repacks puts the weights' reorder into every call, as a program that packs nothing beforehand does.
	repacks bool
}

type onednnPlan struct {
	turns
	matmul   *dnnl.Matmul
	operands dnnl.Operands
	stores   []packed.Store
	weights  []mem.Ptr
	// sources are unpacked copies in the layout plain, which the calls reorder in turn into the only one of weights.
	sources []tensor.Matrix
	plain   dnnl.Layout
}

func loadOneDNN(l workload) (engine, error) {
	_, err := cgo.Start()
	return &onednnPeer{workload: l}, err
}

func loadRepackingOneDNN(l workload) (engine, error) {
	if l.order != "" { // a product's b is never packed
		return absent{}, nil
	}
	_, err := cgo.Start()
	return &onednnPeer{workload: l, repacks: true}, err
}

func loadRoundingOneDNN(l workload) (engine, error) {
	if isa.Native() == isa.Native().Base() {
		return absent{}, nil
	}
	l.math = arithmetic.BFloat16
	return loadOneDNN(l)
}

func (o *onednnPeer) onThread(task func(dnnl.Team) error) error {
	return o.crew.Lend(func(t *crew.Thread) error {
		threads, pins := t.Team()
		return task(dnnl.Team{Threads: threads, Pins: pins})
	})
}

func (o *onednnPeer) prepare(y, x tensor.Matrix) error {
	o.close()
	o.crew = crew.Of(PoolFor(o.opts, x.Rows()))
	return o.onThread(func(team dnnl.Team) error {
		shape, matmuls, err := o.candidates(x.Rows(), team.Threads)
		if err != nil {
			return err
		}
		input := view.Matrix(x.Convert(tensor.DType(shape.Input)))
		var plans []*onednnPlan
		for _, matmul := range matmuls {
			plan := &onednnPlan{matmul: matmul, operands: dnnl.Operands{
				Y: mem.Start(tensor.Data[float32](y)), X: input.Ptr(0, 0), Scratch: mem.Start(mem.Aligned(matmul.ScratchBytes)),
			}}
			if o.repacks {
				plan.sources = o.rotated(tensor.DType(shape.Weights))
			}
			plans = append(plans, plan)
			err = errors.Join(err, plan.load(team, &o.workload, tensor.DType(shape.Weights)))
		}
		if err == nil {
			o.best, err = fastest(team, plans)
		}
		for _, plan := range plans {
			if plan != o.best {
				plan.free()
			}
		}
		if err == nil {
			_, err = o.best.time(team, 1)
		}
		return err
	})
}

// candidates returns the primitive with oneDNN's own format for m rows, and the
// one with its format for 128 rows, which can be faster.
func (o *onednnPeer) candidates(m, threads int) (dnnl.Shape, []*dnnl.Matmul, error) {
	types := [][2]view.DType{{view.Float32, view.DType(o.w.DType())}, {view.Float32, view.Float32}}
	if o.math == arithmetic.BFloat16 {
		types = slices.Insert(types, 0, [2]view.DType{view.BFloat16, view.BFloat16})
	}
	for _, pair := range types {
		shape := dnnl.Shape{M: m, N: o.w.Rows(), K: o.w.Cols(), Input: pair[0], Weights: pair[1], Threads: threads}
		if o.order != "" { // a product's b is not packed
			var err error
			shape.Layout, err = cgo.PlainLayout(o.asWeights(view.Dense(pair[1], shape.N, shape.K, shape.K, mem.Ptr{})))
			if err != nil {
				return shape, nil, err
			}
		}
		own, err := cgo.NewMatmul(shape)
		if err != nil {
			continue
		}
		if dnnl.IsReference(own.Impl) {
			cgo.Free(own)
			continue
		}
		matmuls, tall := []*dnnl.Matmul{own}, shape
		tall.M = 128
		if typical, err := cgo.NewMatmul(tall); err == nil {
			shape.Layout = typical.Layout
			if typical.Format != own.Format {
				if other, err := cgo.NewMatmul(shape); err == nil {
					matmuls = append(matmuls, other)
				}
			}
			cgo.Free(typical)
		}
		return shape, matmuls, nil
	}
	return dnnl.Shape{}, nil, errNotApplicable
}

func fastest(team dnnl.Team, plans []*onednnPlan) (*onednnPlan, error) {
	const rounds, sample = 3, 20 * time.Millisecond
	best, shortest := plans[0], time.Duration(0)
	for round := 0; round < rounds && len(plans) > 1; round++ {
		for _, plan := range plans {
			var total time.Duration
			calls := 0
			for ; total < sample; calls++ {
				took, err := plan.time(team, 1)
				if err != nil {
					return nil, err
				}
				total += took
			}
			if each := total / time.Duration(calls); shortest == 0 || each < shortest {
				best, shortest = plan, each
			}
		}
	}
	return best, nil
}

// asWeights gives [N, K] weights the strides with which the workload stores them.
func (o *onednnPeer) asWeights(w view.Matrix) view.Matrix {
	if o.order == KN {
		return view.Dense(w.DType(), w.Cols(), w.Rows(), w.Rows(), mem.Ptr{}).T()
	}
	return w
}

func (p *onednnPlan) load(team dnnl.Team, l *workload, dtype tensor.DType) error {
	if l.order != "" {
		for _, b := range l.rotated(dtype) {
			p.weights = append(p.weights, (*view.Matrix)(&b).Ptr(0, 0))
		}
		return nil
	}
	w := l.w
	if w.DType() != dtype {
		w = w.Convert(dtype)
	}
	source := view.Matrix(w)
	plain, err := cgo.PlainLayout(source)
	if err != nil {
		return err
	}
	copies := l.copies(bytesOf(w))
	if l.copies(bytesOf(l.w)) > 1 { // the other engines' come from memory
		copies = max(copies, measure.UncachedBytes()/bytesOf(w))
	}
	if p.sources != nil {
		p.plain, copies = plain, 1
	}
	for range copies {
		store, err := prepack.New(p.matmul.Format, func(dst *packed.Weights) error {
			p.weights = append(p.weights, dst.Data)
			return cgo.Reorder(team, p.matmul.Layout, dst.Data, plain, source.Ptr(0, 0))
		})
		if err != nil {
			return err
		}
		p.stores = append(p.stores, store)
	}
	return nil
}

func (p *onednnPlan) time(team dnnl.Team, calls int) (time.Duration, error) {
	if p.sources != nil {
		return p.timeWithReorders(team, calls)
	}
	return p.repeat(calls, len(p.weights), func(i int) error {
		p.operands.Weights = p.weights[i]
		return cgo.Run(p.matmul, team, &p.operands)
	})
}

func (p *onednnPlan) timeWithReorders(team dnnl.Team, calls int) (time.Duration, error) {
	p.operands.Weights = p.weights[0]
	return p.repeat(calls, len(p.sources), func(i int) error {
		source := view.Matrix(p.sources[i])
		if err := cgo.Reorder(team, p.matmul.Layout, p.weights[0], p.plain, source.Ptr(0, 0)); err != nil {
			return err
		}
		return cgo.Run(p.matmul, team, &p.operands)
	})
}

func (p *onednnPlan) free() {
	cgo.Free(p.matmul)
	for _, store := range p.stores {
		store.Close()
	}
}

func (o *onednnPeer) time(calls int) (took time.Duration, err error) {
	err = o.onThread(func(team dnnl.Team) (err error) {
		took, err = o.best.time(team, calls)
		return err
	})
	return took, err
}

func (o *onednnPeer) close() {
	if o.best != nil {
		o.best.free()
		o.best = nil
	}
}
