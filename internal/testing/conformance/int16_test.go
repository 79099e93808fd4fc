package conformance

import (
	"errors"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats/scalar"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

func (s subject) isInt16() bool { return s.math == arithmetic.Int16 }

func (r source) gaussian() float32 { return float32(r.NormFloat64()) }

func definedProduct(x, w tensor.Matrix, bias []float32) tensor.Matrix {
	if w.Cols() == 0 {
		return tensor.Strided(x.Rows(), w.Rows(), 0, 1, append(slices.Clone(bias), make([]float32, w.Rows())...))
	}
	return tensor.Of(x.Rows(), w.Rows(), arithmetic.Int16Product(floats(x), floats(w), bias, w.Cols()))
}

func product(t *testing.T, layer *linear.Layer, x tensor.Matrix) tensor.Matrix {
	y := tensor.New(tensor.Float32, x.Rows(), layer.Out())
	require.NoError(t, layer.Forward(y, x))
	return y
}

func scaledBy(m tensor.Matrix, factor func(i, k int) float64) tensor.Matrix {
	values := floats(m)
	for at := range values {
		values[at] *= float32(factor(at/m.Cols(), at%m.Cols()))
	}
	return tensor.Of(m.Rows(), m.Cols(), values).Convert(m.DType())
}

// A hardCase changes Gaussian values by a factor for each row and column.
type hardCase struct {
	x, w  func(i, k int) float64
	error float64 // of a row of y, as a share of its length
}

func hardCases() map[string]hardCase {
	same := func(int, int) float64 { return 1 }
	where := func(is func(i, k int) bool, factor float64) func(i, k int) float64 {
		return func(i, k int) float64 { return map[bool]float64{true: factor, false: 1}[is(i, k)] }
	}
	someInputs := func(_, k int) bool { return k%61 == 7 }
	scattered := func(i, k int) bool { return (i*131+k*k)%199 == 0 }
	byRow := func(i, _ int) float64 { return math.Pow(10, float64(i%11*5-25)) }
	return map[string]hardCase{
		"Gaussian":                     {same, same, 3e-4},
		"outliers in x":                {where(scattered, 300), same, 5e-4},
		"outliers in W":                {same, where(scattered, 300), 5e-4},
		"outliers in some inputs of x": {where(someInputs, 100), same, 5e-4},
		"outliers in both":             {where(someInputs, 100), where(scattered, 50), 1.5e-3},
		"rows of x from 1e-25 to 1e25": {byRow, same, 5e-4},
		"rows of W from 1e-25 to 1e25": {same, byRow, 5e-4},
		"large in x and small in W":    {where(someInputs, 1000), where(someInputs, 0.001), 5e-4},
		"small in x and large in W":    {where(someInputs, 0.001), where(someInputs, 1000), 5e-4},
		"huge in x and unused in W":    {where(someInputs, 1e5), where(someInputs, 0), 5e-4},
	}
}

func TestInt16HasTheBitsOfItsDefinitionAndIsNearFloat64(t *testing.T) {
	m, n, k := 11, scaled(150, 70), scaled(1100, 300)
	for name, c := range hardCases() {
		for _, dtype := range dtypes[:2] {
			r := seeded(len(name))
			x := scaledBy(matrix(tensor.Float32, m, k, r.gaussian), c.x)
			w := scaledBy(matrix(dtype, n, k, r.gaussian), c.w)
			want := definedProduct(x, w, nil)
			t.Run(name+", "+dtype.String(), func(t *testing.T) {
				for i, got := range rowsOf(want) {
					var wrong, length float64
					for j := range got {
						exact, _ := arithmetic.Reference(floats(x.Slice(i, i+1, 0, k)), floats(w.Slice(j, j+1, 0, k)))
						wrong, length = math.Hypot(wrong, got[j]-exact), math.Hypot(length, exact)
					}
					require.Less(t, wrong/length, c.error, "row %d", i)
				}
				forSubjectsThat(t, subject.isInt16, func(t *testing.T, s subject) {
					require.Equal(t, bitsOf(want), bitsOf(product(t, s.newLayer(t, w, nil, linear.Options{}), x)))
				})
			})
		}
	}
}

func TestInt16KeepsItsBits(t *testing.T) {
	forSubjectsThat(t, subject.isInt16, func(t *testing.T, s subject) {
		require.Equal(t, "c1244ea8cd325c51226d079971092e6924121c6a4d665276238ef286223207aa", s.hashOfBits(t))
	})
}

// requireNoOverflow multiplies a row by itself and by its negative, which give the largest sums that there are.
func (s subject) requireNoOverflow(t *testing.T, row []float32) {
	negated := floats(scaledBy(tensor.Of(1, len(row), row), func(int, int) float64 { return -1 }))
	// With an even row among them, the gains leave the others' shapes alone.
	w := tensor.Of(3, len(row), slices.Concat(row, negated, vector(len(row), constant(1))))
	x := tensor.Strided(9, len(row), 0, 1, row)
	layer := s.newLayer(t, w, nil, linear.Options{})
	y := product(t, layer, x)
	require.NoError(t, layer.Close())
	require.Equal(t, bitsOf(definedProduct(x, w, nil)), bitsOf(y))
	exact, _ := arithmetic.Reference(row, row)
	for j, want := range []float64{exact, -exact} {
		require.True(t, scalar.EqualWithinAbsOrRel(want, float64(y.At(0, j)), 1e-30, 4*arithmetic.Int16Error),
			"%v, not %v", y.At(0, j), want)
	}
}

func TestNoInputOverflowsAnInt16Sum(t *testing.T) {
	forSubjectsThat(t, subject.isInt16, func(t *testing.T, s subject) {
		for seed := range scaled(300, 30) {
			r := seeded(seed)
			size := float32(math.Pow(2, 20*r.NormFloat64()/4))
			equal := 1 + r.IntN(pick(r, 9, 128))
			row := vector(1+r.IntN(300), pick(r, constant(size), r.gaussian, constant(0)))
			for range pick(r, 0, 1, equal) {
				row[r.IntN(len(row))] = size * pick[float32](r, 1, -1, 1e6)
			}
			s.requireNoOverflow(t, row)
		}
	})
}

func FuzzInt16Sums(f *testing.F) {
	f.Add([]byte{255, 255, 255, 255, 255, 255, 255, 255}, uint8(128), float32(1.999))
	f.Add([]byte{255, 0, 1, 128, 127}, uint8(200), float32(1))
	f.Fuzz(func(t *testing.T, pattern []byte, length uint8, size float32) {
		if len(pattern) == 0 || !(size > 1e-9 && size < 1e9) {
			return
		}
		row := make([]float32, 1+int(length))
		for k := range row {
			row[k] = size * (float32(pattern[k%len(pattern)]) - 128)
		}
		forSubjectsThat(t, subject.isInt16, func(t *testing.T, s subject) { s.requireNoOverflow(t, row) })
	})
}

func TestUnderInt16ANaNOrAnInfinityShowsOnlyInItsRow(t *testing.T) {
	forSubjectsThat(t, subject.isInt16, func(t *testing.T, s subject) {
		for seed := range scaled(60, 12) {
			r := seeded(seed)
			m, n, k := 1+r.IntN(20), 1+r.IntN(90), 1+r.IntN(300)
			w, x := matrix(pick(r, dtypes...), n, k, r.uniform), r.uniformMatrix(m, k)
			layer, row := s.newLayer(t, w, nil,
				linear.Options{Activation: pick(r, linear.None, linear.ReLU)}), r.IntN(m)
			want := product(t, layer, x)
			fill(want.Slice(row, row+1, 0, n), constant(nan))
			special := pick(r, nan, inf, -inf)
			set(x, row, pick(r, 0, k-1, r.IntN(k)), special)
			require.Equal(t, bitsOf(want), bitsOf(product(t, layer, x)), "seed %d", seed)

			set(w, r.IntN(n), r.IntN(k), special)
			exact, err := linear.New(w, nil, s.options(linear.Options{}))
			require.NoError(t, err)
			require.Contains(t, exact.Info().Reason, "stays in float32")
			s.exact().check(t, exact, want, problem{w: w, x: x})
			require.NoError(t, exact.Close())
		}
	})
}

func TestInt16FilesKeepTheirBitsOnEveryKernel(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testkit.Root(t), "testdata", "packed", "v2-*.safetensors"))
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(paths), 4)
	forEachSubject(t, func(t *testing.T, s subject) {
		s.math = arithmetic.Int16
		for _, path := range paths {
			file, err := linear.Open(path)
			require.NoError(t, err)
			for name, sample := range samples() {
				if name != "empty" {
					_, err = file.Layer(name, s.exact().options(linear.Options{}))
					require.ErrorContains(t, err, "Int16Math")
				}
				layer, err := file.Layer(name, s.options(linear.Options{}))
				require.NoError(t, err)
				s.checkStoredInt16(t, layer, sample)
				require.NoError(t, layer.Close())
			}
			require.NoError(t, file.Close())
		}
	})
}

func (s subject) checkStoredInt16(t *testing.T, layer *linear.Layer, made sample) {
	x, path := seeded(1).uniformMatrix(13, layer.In()), filepath.Join(t.TempDir(), "again")
	err := linear.Save(path, map[string]*linear.Layer{"layer": layer}, nil)
	if s.backend == linear.Fallback {
		require.NoError(t, err)
		require.Equal(t, bitsOf(definedProduct(x, made.w, made.bias)), bitsOf(product(t, layer, x)))
		return
	}
	require.True(t, errors.Is(err, linear.ErrUnsupported) || layer.In() == 0)
	rounded := tensor.New(tensor.Float32, layer.Out(), layer.In())
	require.NoError(t, layer.ReadRows(rounded, 0))
	s.exact().check(t, layer, tensor.New(tensor.Float32, 13, layer.Out()), problem{w: rounded, x: x, bias: made.bias})
}

// definedWeights returns what the integers of some weights stand for.
func definedWeights(w tensor.Matrix) tensor.Matrix {
	gains := arithmetic.GainsOf(floats(w), w.Cols())
	var all []float32
	for row := range slices.Chunk(floats(w), w.Cols()) {
		rounded := arithmetic.RoundRow(row, arithmetic.Inverses(gains))
		for k, integer := range rounded.Integers {
			all = append(all, float32(integer)*rounded.Scales[k/arithmetic.Block]*gains[k])
		}
	}
	return tensor.Of(w.Rows(), w.Cols(), all)
}
