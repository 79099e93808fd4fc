//go:build acl && !noacl

package onednn

import (
	"github.com/packmul/packmul/internal/backend/dnnl"
	"github.com/packmul/packmul/internal/backend/packed"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// describe returns a primitive, perhaps freed by now, whose weights have the given format.
func (l *layer) describe(format packed.Format) *dnnl.Matmul {
	found, _ := l.formats.Load(format)
	matmul, _ := found.(*dnnl.Matmul)
	return matmul
}

func (l *layer) ReadRows(dst view.Matrix, first int) error {
	weights, err := l.store.AcquireAny()
	if err != nil {
		return err
	}
	defer l.store.Release(weights)
	blocking, dtype := &l.describe(weights.Format).Blocking, l.shape.Weights
	for i := range dst.Rows() {
		for k := range dst.Cols() {
			from := weights.Data.Add(blocking.Offset(k, first+i) * dtype.Size())
			if dtype != view.Float32 && dtype == dst.DType() {
				*mem.At[uint16](dst.Ptr(i, k)) = *mem.At[uint16](from) // through float32, a NaN would be made quiet
			} else {
				value := view.Dense(dtype, 1, 1, 1, from)
				dst.Set(i, k, value.At(0, 0))
			}
		}
	}
	return nil
}

// Stored gives plain rows, since oneDNN's formats belong to its version.
func (l *layer) Stored() packed.Stored {
	stored := packed.Stored{Fill: l.ReadRows, Bias: l.bias, Source: l.source}
	dtype := l.source
	if l.shape.Weights == view.BFloat16 {
		dtype, stored.Rounded = view.BFloat16, l.source != view.BFloat16
	}
	stored.Layout = engine.RowMajor(dtype, l.shape.N, l.shape.K)
	return stored
}
