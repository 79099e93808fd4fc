//go:build acl && !noacl

package onednn

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/cgo"
	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/backend/dnnl"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// BenchmarkBridgeOverhead compares Forward with its own primitive, run back to back on
// its own thread and memory. Other copies of those would differ by more than the bridge adds.
func BenchmarkBridgeOverhead(b *testing.B) {
	const size, calls = 4096, 4
	ones := func(rows int) view.Matrix {
		m := view.New(view.Float32, rows, size)
		for i := range rows * size {
			m.Set(i/size, i%size, 1)
		}
		return m
	}
	workers := crew.Of(pool.Default())
	made, _, err := New(backend.Spec{Weight: backend.WeightsOf(ones(size)), ISA: isa.Native(), Crew: workers}, false)
	require.NoError(b, err)
	defer made.Close()
	l, _ := made.(*layer)

	for _, m := range []int{1, 64} {
		call := backend.Call{Y: ones(m), X: ones(m), Crew: workers}
		timed := func(b *testing.B, within func(step func() error) error) {
			var ratios []float64
			for b.Loop() {
				require.NoError(b, within(func() (err error) {
					through := testkit.Time(func() {
						for i := 0; i < calls && err == nil; i++ {
							err = l.Forward(call)
						}
					})
					ratios = append(ratios, float64(through)/float64(timeAlone(b, l, call, calls)))
					return err
				}))
			}
			slices.Sort(ratios)
			b.ReportMetric(100*(ratios[len(ratios)/2]-1), "%-added")
		}
		b.Run(fmt.Sprint("M=", m), func(b *testing.B) { timed(b, func(step func() error) error { return step() }) })
		b.Run(fmt.Sprint("M=", m, "-in-a-step"), func(b *testing.B) { timed(b, workers.Step) })
	}
}

func timeAlone(b *testing.B, l *layer, call backend.Call, calls int) (took time.Duration) {
	assert.NoError(b, call.Crew.Lend(func(t *crew.Thread) error {
		s, shape := seatOf(t), l.shape
		shape.M = call.X.Rows()
		matmul, err := s.matmul(shape)
		if err != nil {
			return err
		}
		weights, err := l.store.Acquire(matmul.Format, nil) // Forward has packed it
		if err != nil {
			return err
		}
		defer l.store.Release(weights)
		operands := dnnl.Operands{Y: call.Y.Ptr(0, 0), X: call.X.Ptr(0, 0), Weights: weights.Data, Scratch: s.pad.Room(matmul.ScratchBytes)}
		took = testkit.Time(func() {
			for i := 0; i < calls && err == nil; i++ {
				err = cgo.Run(matmul, s.team, &operands)
			}
		})
		return err
	}))
	return took
}

// BenchmarkPassesOnTwoThreads has every pass around the matmul: bfloat16 x and y, a bias and SiLU.
func BenchmarkPassesOnTwoThreads(b *testing.B) {
	const m, n, k = 512, 8192, 256
	x, y := view.Matrix(measure.Generate(tensor.BFloat16, m, k, 1)), view.New(view.BFloat16, m, n)
	on := func(threads int) func() {
		workers := crew.Of(testkit.Pool(b, pool.Options{Threads: threads}))
		l, _, err := New(backend.Spec{
			Weight: backend.WeightsOf(view.Matrix(measure.Generate(tensor.Float32, n, k, 2))), Bias: make([]float32, n),
			Activation: rows.SiLU, ISA: isa.Native(), Crew: workers,
		}, false)
		require.NoError(b, err)
		b.Cleanup(l.Close)
		return func() {
			for range 4 {
				require.NoError(b, l.Forward(backend.Call{Y: y, X: x, Crew: workers}))
			}
		}
	}
	b.ReportMetric(testkit.TimeRatio(b, on(1), on(2)), "×-on-2-threads")
}
