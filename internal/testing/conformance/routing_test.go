package conformance

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

// mix sends x through experts, of which number e multiplies its rows by e+1.
func mix(t *testing.T, router nn.Router, routes *nn.Routes, y, x, logits, byExpert tensor.Matrix) {
	require.NoError(t, router.Route(routes, logits))
	require.NoError(t, routes.Gather(byExpert, x))
	next := 0
	for expert := range logits.Cols() {
		first, end := routes.Rows(expert)
		require.Equal(t, next, first)
		own := byExpert.Slice(first, end, 0, x.Cols())
		require.NoError(t, nn.Scale(own, own, float32(expert+1), nil))
		next = end
	}
	require.Equal(t, byExpert.Rows(), next)
	require.NoError(t, routes.Combine(y, byExpert))
}

func checkMixture(t *testing.T, router nn.Router, routes *nn.Routes, y, x, logits, byExpert tensor.Matrix) {
	want := rowsOf(x)
	for token, weights := range rowsOf(logits) {
		softmax(weights)
		order := make([]int, len(weights))
		for i := range order {
			order[i] = i
		}
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(weights[b], weights[a]) })
		factor, total := 0.0, 0.0
		for _, expert := range order[:router.TopK] {
			total += weights[expert]
			if router.Scales != nil {
				weights[expert] *= float64(router.Scales[expert])
			}
			factor += weights[expert] * float64(expert+1)
		}
		if router.Normalizes {
			factor /= total
		}
		for j := range want[token] {
			want[token][j] *= factor
		}
	}
	mix(t, router, routes, y, x, logits, byExpert)
	requireClose(t, want, y, "a mixture")
}

func TestRandomMixtures(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		var routes nn.Routes
		for seed := range scaled(100, 20) {
			r := seeded(seed)
			tokens, cols, experts := r.IntN(20), pick(r, 1+r.IntN(200), 64, 2048+r.IntN(100)), 1+r.IntN(130)
			router := nn.Router{TopK: 1 + r.IntN(min(experts, 8)), Normalizes: r.IntN(2) == 0}
			router.Scales = pick(r, nil, vector(experts, func() float32 { return 2 + r.uniform() }))
			x, logits := r.anywhere(tokens, cols), r.anywhere(tokens, experts)
			fill(x, r.uniform)
			fill(logits, r.integer) // with many ties, which the lower number wins
			byExpert, _ := placed(r, tensor.Float32, tokens*router.TopK, cols)
			checkMixture(t, router, &routes, pick(r, x, r.anywhere(tokens, cols)), x, logits, byExpert)
		}
	})
}

func TestATokensMixtureDependsOnNoOtherToken(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		r, router, routes := seeded(42), nn.Router{TopK: 4, Normalizes: true}, new(nn.Routes)
		x, logits, all := r.uniformMatrix(30, 100), r.uniformMatrix(30, 16), r.uniformMatrix(30, 100)
		set(logits, 0, 3, nan)
		mix(t, router, routes, all, x, logits, r.uniformMatrix(4*30, 100))
		require.True(t, math.IsNaN(float64(all.At(0, 0))), "a NaN must show")
		for i := 1; i < 30; i++ {
			one := r.uniformMatrix(1, 100)
			mix(t, router, routes, one, x.Slice(i, i+1, 0, 100), logits.Slice(i, i+1, 0, 16), r.uniformMatrix(4, 100))
			require.Equal(t, bitsOf(one), bitsOf(all.Slice(i, i+1, 0, 100)))
		}
	})
}

func TestRoutingIsCheckedAndAllocatesNothing(t *testing.T) {
	r, router, routes := seeded(43), nn.Router{TopK: 2}, new(nn.Routes)
	x, logits, byExpert := r.uniformMatrix(5, 64), r.uniformMatrix(5, 8), r.uniformMatrix(10, 64)
	require.ErrorIs(t, routes.Gather(byExpert, x), linear.ErrShape)
	testkit.RequireNoAllocation(t, func() error {
		return cmp.Or(router.Route(routes, logits), routes.Gather(byExpert, x), routes.Combine(x, byExpert))
	})
	for i, err := range []error{
		nn.Router{}.Route(routes, logits),
		nn.Router{TopK: 9}.Route(routes, logits),
		nn.Router{TopK: 1, Scales: []float32{1}}.Route(routes, logits),
		router.Route(nil, logits),
		routes.Gather(x, byExpert),
		routes.Combine(x.Slice(0, 5, 0, 63), byExpert),
	} {
		require.ErrorIs(t, err, linear.ErrShape, "case %d", i)
	}
	require.ErrorIs(t, routes.Combine(byExpert.Slice(0, 5, 0, 64), byExpert), linear.ErrOverlap)
	first, end := routes.Rows(8)
	require.Equal(t, first, end)
}

func TestRecurrencesAndMixturesGiveTheSameBitsOnEveryInstructionSet(t *testing.T) {
	golden, err := os.ReadFile(filepath.Join(testkit.Root(t), "testdata", "same-bits-nn-3.sha256"))
	require.NoError(t, err)
	promisesBits := func(s subject) bool { return s.isInstructionSet() && s.sameBits() }
	forSubjectsThat(t, promisesBits, func(t *testing.T, _ subject) {
		r, hash := seeded(44), sha256.New()
		record := func(y tensor.Matrix, err error) {
			require.NoError(t, err)
			require.NoError(t, binary.Write(hash, binary.LittleEndian, bitsOf(y)))
		}
		for _, size := range []int{1, 7, 48, 128} {
			p := newDeltaProblem(r, nn.DeltaRule{Heads: 2, KeySize: size, ValueSize: size}, 40, r.uniformMatrix)
			x, y := p.in.V, r.uniformMatrix(40, 2*size)
			record(y, p.Forward(y, p.in, nil, nil))
			record(y, nn.Convolve(y, x, r.uniformMatrix(3, 2*size), r.uniformMatrix(4, 2*size), linear.SiLU, nil))
			record(y, nn.SigmoidGate(y, x, y, nil))
			router := nn.Router{TopK: 3, Normalizes: true, Scales: vector(20, r.uniform)}
			mix(t, router, new(nn.Routes), y, x, r.uniformMatrix(40, 20), r.uniformMatrix(3*40, 2*size))
			record(y, nil)
		}
		require.Equal(t, strings.TrimSpace(string(golden)), hex.EncodeToString(hash.Sum(nil)))
	})
}
