package engine

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/pool"
)

func integers(dtype view.DType, height, cols int) view.Matrix {
	m := view.New(dtype, height, cols)
	for i := range height * cols {
		m.Set(i/cols, i%cols, float32(i%7+i/cols%3-4))
	}
	return m
}

// packed gives an operand its memory and its weights.
func packed(o Operand, w view.Matrix) *Operand {
	s := TakeScratch(0)
	defer s.Release()
	o.Data, o.Side = mem.Start(mem.Aligned(o.Bytes())), mem.Start(mem.Aligned(o.SideBytes()))
	if o.HasIntegers() {
		gains := slices.Repeat([]float32{1}, len(o.Gains()))
		copy(o.Gains(), gains)
		for p := range o.Panels() {
			if err := o.PackRounded(s, p, w.Slice(p*o.Width, min((p+1)*o.Width, o.Out), 0, o.In), gains); err != nil {
				panic(err)
			}
		}
		return &o
	}
	if !o.IsCompact() {
		o.Pack(s, 0, w)
		return &o
	}
	escapes := make([][]uint32, o.Panels())
	for p := range escapes {
		escapes[p], _ = o.Compress(s, p, w.Slice(p*o.Width, min((p+1)*o.Width, o.Out), 0, o.In))
	}
	o.SetEscapes(escapes)
	return &o
}

// x is converted whole, in batches if it is tall, or by each task if no buffer is free.
func TestEveryWayOfConvertingX(t *testing.T) {
	const n, k = 3, 2051
	call, err := crew.Of(pool.Default()).Begin()
	require.NoError(t, err)
	defer call.End()
	for _, set := range runnableSets() {
		w := integers(view.Float32, n, k)
		operand := packed(*shapeOf(set, view.Float32, n, k), w)
		check := func(m int) {
			p := Product{X: integers(view.Float16, m, k), Y: view.New(view.Float32, m, n)}
			require.NoError(t, Multiply(call, &p, operand))
			for i := range m * n {
				var want float32
				for c := range k {
					want += p.X.At(i/n, c) * w.At(i%n, c)
				}
				require.Equal(t, want, p.Y.At(i/n, i%n), "%v, M=%d", set.Level, m)
			}
		}
		check(21)
		if !testing.Short() {
			check(tuning.SharedBytes/k/2 + 7)
		}
		for range shareds {
			require.NotNil(t, TryTakeShared())
		}
		check(21)
		for i := range shareds {
			shareds[i].Release()
		}
	}
}
