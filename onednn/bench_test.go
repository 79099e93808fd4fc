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
	"github.com/packmul/packmul/internal/crew"
	"github.com/packmul/packmul/internal/dnnl"
	"github.com/packmul/packmul/internal/kernel"
	"github.com/packmul/packmul/internal/testkit"
	"github.com/packmul/packmul/internal/view"
	"github.com/packmul/packmul/pool"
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
	made, _, err := New(backend.Spec{Weight: ones(size), ISA: kernel.Native(), Crew: workers}, false)
	require.NoError(b, err)
	defer made.Close()
	l, _ := made.(*layer)

	for _, m := range []int{1, 64} {
		call := backend.Call{Y: ones(m), X: ones(m), Crew: workers}
		measure := func(b *testing.B, within func(step func() error) error) {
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
		b.Run(fmt.Sprint("M=", m), func(b *testing.B) { measure(b, func(step func() error) error { return step() }) })
		b.Run(fmt.Sprint("M=", m, "-in-a-step"), func(b *testing.B) { measure(b, workers.Step) })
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
