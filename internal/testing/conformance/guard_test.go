//go:build unix

package conformance

import (
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

func mapped(t *testing.T, bytes int) []byte {
	memory, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		t.Skipf("cannot map %d bytes of address space: %v", bytes, err)
	}
	t.Cleanup(func() { require.NoError(t, unix.Munmap(memory)) })
	return memory
}

func over(memory []byte, dtype tensor.DType, rows, cols, rowStride int) tensor.Matrix {
	inner := view.DType(dtype)
	return tensor.Matrix(view.Over(inner, rows, cols, rowStride, 1, mem.Start(memory), len(memory)/inner.Size()))
}

// guarded returns a matrix that starts or ends at a page that faults when touched.
func guarded(t *testing.T, atEnd bool, dtype tensor.DType, rows, cols int, value func() float32) tensor.Matrix {
	page, bytes := os.Getpagesize(), rows*cols*view.DType(dtype).Size()
	memory := mapped(t, (bytes/page+3)*page)
	require.NoError(t, unix.Mprotect(memory[:page], unix.PROT_NONE))
	require.NoError(t, unix.Mprotect(memory[len(memory)-page:], unix.PROT_NONE))
	start := page
	if atEnd {
		start = len(memory) - page - bytes
	}
	m := over(memory[start:start+bytes], dtype, rows, cols, cols)
	fill(m, value)
	return m
}

func TestNoByteOutsideTheViewsIsTouched(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		for seed := range scaled(300, 60) {
			r, atEnd := seeded(seed), seed%4 != 0
			m, n, k := 1+r.IntN(14), 1+r.IntN(pick(r, 20, 140)), 1+r.IntN(pick(r, 10, 70))
			dtype := func() tensor.DType { return pick(r, tensor.Float32, pick(r, dtypes...)) }
			p := problem{
				w: guarded(t, atEnd, dtype(), n, k, r.integer), x: guarded(t, atEnd, dtype(), m, k, r.integer),
				bias:       tensor.Data[float32](guarded(t, atEnd, tensor.Float32, 1, n, r.integer)),
				activation: pick(r, linear.None, linear.GELU), call: linear.Call{Accumulate: seed%3 == 0}, exact: true,
			}
			s.check(t, s.newLayer(t, p.w, p.bias, linear.Options{Activation: p.activation}), guarded(t, atEnd, dtype(), m, n, r.integer), p)
		}
	})
}

func TestViewsAtOddAddresses(t *testing.T) {
	if testkit.Race {
		t.Skip("the race detector refuses misaligned pointers")
	}
	forEachSubject(t, func(t *testing.T, s subject) {
		r := seeded(6)
		for _, dtype := range dtypes {
			odd := func(rows, cols int) tensor.Matrix {
				m := over(mapped(t, 1<<16)[1:], dtype, rows, cols, cols)
				fill(m, r.integer)
				return m
			}
			p := problem{w: odd(70, 50), x: odd(9, 50), exact: true}
			s.check(t, s.newLayer(t, p.w, nil, linear.Options{}), odd(9, 70), p)
		}
	})
}

// The rows lie so far apart that their offsets pass 32 bits. Only the pages that they are on are ever touched.
func TestOffsetsPast32Bits(t *testing.T) {
	const rows, stride = 9, min(1<<29+3, math.MaxInt/64)
	forEachSubject(t, func(t *testing.T, s subject) {
		r := seeded(7)
		far := func(cols int) tensor.Matrix {
			m := over(mapped(t, 4*rows*stride), tensor.Float32, rows, cols, stride)
			fill(m, r.integer)
			return m
		}
		p := problem{w: far(40), x: far(40), exact: true}
		s.check(t, s.newLayer(t, p.w, nil, linear.Options{}), far(rows), p)
		p.w = matrix(tensor.Float32, 128, 40, r.integer)
		s.check(t, s.newLayer(t, p.w, nil, linear.Options{}), far(128), p)
	})
}

func TestMulTouchesNoByteOutsideTheViews(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, s subject) {
		for seed := range scaled(400, 80) {
			r, atEnd := seeded(seed), seed%4 != 0
			m, n, k := 1+r.IntN(pick(r, 4, 20)), 1+r.IntN(pick(r, 20, 300)), 1+r.IntN(pick(r, 10, 100))
			either := func(rows, cols int) tensor.Matrix {
				if dtype := pick(r, tensor.Float32, pick(r, dtypes...)); r.IntN(2) == 0 {
					return guarded(t, atEnd, dtype, cols, rows, r.integer).T()
				}
				return guarded(t, atEnd, pick(r, dtypes...), rows, cols, r.integer)
			}
			s.checkMul(t, either(m, n), problem{w: either(n, k), x: either(m, k), exact: true})
		}
	})
}

func TestOperatorsTouchNoByteOutsideTheViews(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		for cols := 1; cols <= 130; cols++ {
			r := seeded(cols)
			made := func(rows, cols int) tensor.Matrix {
				return guarded(t, cols%5 != 0 || r.IntN(2) == 0, tensor.Float32, rows, cols, func() float32 { return r.uniform() + 0.5 })
			}
			for _, op := range rowOperators(r, 2, cols, nil, made) {
				op.check(t, made(2, cols), made(2, cols))
			}
			checkAttention(t, nn.Attention{Heads: 1, Causal: true}, made(2, cols), made(2, cols), made(9, cols), made(9, cols))
			checkConvolution(t, made(2, cols), made(2, cols), made(1, cols), made(2, cols), linear.SiLU)
			for _, dtype := range dtypes {
				table := guarded(t, cols%2 == 0, dtype, 3, cols, r.uniform)
				checkLookups(t, made(2, cols), table, []int{2, 0, 2}, []int{0, 1}, nil)
			}
			logits := matrix(tensor.Float32, 2, 5, r.integer)
			checkMixture(t, nn.Router{TopK: 2}, new(nn.Routes), made(2, cols), made(2, cols), logits, made(4, cols))
			p := newDeltaProblem(r, nn.DeltaRule{Heads: 1, KeySize: 131 - cols, ValueSize: cols}, 2, made)
			p.check(t, made(2, cols), tensor.Data[float32](made(1, p.StateValues())))
		}
	})
}
