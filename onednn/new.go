//go:build acl && !noacl

package onednn

import (
	"errors"
	"fmt"
	"slices"

	"github.com/packmul/packmul/acl"
	"github.com/packmul/packmul/cgo"
	"github.com/packmul/packmul/fallback"
	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/backend/dnnl"
	"github.com/packmul/packmul/internal/backend/packed"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/prepack"
)

func newLayer(spec backend.Spec, isAuto bool) (backend.Layer, string, error) {
	if cgo.HasACL && !acl.Supported() {
		return nil, "", backend.Declined("the linked oneDNN and ACL need Armv8.2, which this CPU lacks")
	}
	versions, err := cgo.Start()
	if err != nil {
		return nil, "", err
	}
	if isAuto && !dnnl.HasPreferred() {
		return nil, "", backend.Declined(versions + " is linked without ACL, so it runs only on request (PACKMUL_BACKEND=onednn)")
	}
	if spec.Weight.Rows == 0 || spec.Weight.Cols == 0 {
		if isAuto {
			return nil, "", backend.Declined("ACL takes no layer without weights")
		}
		// oneDNN may leave y unwritten when there is nothing to multiply.
		empty, err := fallback.New(spec)
		return empty, versions + " is not called for a layer without weights", err
	}
	shapes, err := acl.Shapes(spec, isAuto)
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", versions, err)
	}
	known := faultsOf(versions)
	shapes = slices.DeleteFunc(shapes, known.spoils)
	if len(shapes) == 0 {
		return nil, "", backend.Declined(versions + " is right only on float32 weights here, which would pass the limit of 4 GiB for one matrix")
	}

	// oneDNN's reorder takes the whole matrix.
	weight, err := new(backend.Window).View(&spec.Weight, 0, spec.Weight.Rows)
	if err != nil {
		return nil, "", err
	}
	// Some of oneDNN's x86 kernels flush bfloat16 subnormals, which only the bfloat16 arithmetic allows.
	if spec.Arithmetic == arithmetic.Float32 && hasSubnormalBF16(&weight) {
		shapes = slices.DeleteFunc(shapes, func(s dnnl.Shape) bool { return s.Weights != view.Float32 })
		if len(shapes) == 0 {
			return nil, "", backend.Declined("the weights hold subnormals, and as float32 would pass the limit of 4 GiB for one matrix")
		}
	}

	l := &layer{routines: rows.For(spec.ISA), source: spec.Weight.Type, activation: spec.Activation, faults: known}
	if len(spec.Bias) > 0 {
		l.bias = slices.Clone(spec.Bias)
	}
	err = spec.Crew.Lend(func(t *crew.Thread) error {
		s := seatOf(t)
		matmul, err := l.pick(s, shapes, isAuto)
		if err != nil {
			return err
		}
		return l.pack(s, matmul, weight)
	})
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", versions, err)
	}
	return l, fmt.Sprintf("%s runs the layer as %s, on %v x and %v weights", versions, l.impls.names[0], l.shape.Input, l.shape.Weights), nil
}

// pick takes the first shape that has a fast implementation. When ACL declines,
// oneDNN moves on silently, and the implementation's name is the only sign.
func (l *layer) pick(s *seat, shapes []dnnl.Shape, isAuto bool) (*dnnl.Matmul, error) {
	for i, shape := range shapes {
		matmul, err := s.matmul(shape)
		if errors.Is(err, dnnl.ErrUnimplemented) {
			continue
		}
		if err != nil {
			return nil, err
		}
		fast := dnnl.IsPreferred(matmul.Impl) || !isAuto && !cgo.HasACL && !dnnl.IsReference(matmul.Impl)
		if fast || !isAuto && i == len(shapes)-1 {
			l.shape = shape
			l.impls.record(matmul.Impl, shape.M)
			return matmul, nil
		}
	}
	last := shapes[len(shapes)-1]
	return nil, backend.Declined(fmt.Sprintf("there is no fast kernel for %d×%d %v weights on this CPU", last.N, last.K, last.Weights))
}

func (l *layer) pack(s *seat, matmul *dnnl.Matmul, weight view.Matrix) error {
	rowStride, _ := weight.Strides()
	if !weight.HasDenseRows(l.shape.Weights) || rowStride < weight.Cols() || !weight.Aligned() {
		dense := view.New(l.shape.Weights, weight.Rows(), weight.Cols())
		s.run(pass{routines: l.routines, dst: dense, src: weight})
		weight = dense
	}
	plain, err := cgo.PlainLayout(weight)
	if err != nil {
		return err
	}
	l.formats.Store(matmul.Format, matmul)
	l.store, err = prepack.New(matmul.Format, func(w *packed.Weights) error {
		return cgo.Reorder(s.team, matmul.Layout, w.Data, plain, weight.Ptr(0, 0))
	})
	return err
}

func hasSubnormalBF16(w *view.Matrix) bool {
	const magnitude, smallestNormal = 0x7fff, 0x0080
	for i := 0; i < w.Rows() && w.DType() == view.BFloat16; i++ {
		for j := range w.Cols() {
			if bits := *mem.At[uint16](w.Ptr(i, j)) & magnitude; bits != 0 && bits < smallestNormal {
				return true
			}
		}
	}
	return false
}
