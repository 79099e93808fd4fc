package linear_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/acl"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// The promises about results are checked in internal/testing/conformance.

func TestBadLayers(t *testing.T) {
	w, closed := tensor.New(tensor.Float32, 4, 6), testkit.Pool(t, pool.Options{})
	require.NoError(t, closed.Close())
	for message, c := range map[string]struct {
		w    tensor.Matrix
		bias []float32
		opts linear.Options
		want error
	}{
		"the slice has 5": {w: tensor.Of(4, 6, make([]float32, 5)), want: linear.ErrShape},
		"bias has 5":      {w: w, bias: make([]float32, 5), want: linear.ErrShape},
		"weight.T()":      {w: w, bias: make([]float32, 6), want: linear.ErrShape},
		"Activation(9)":   {w: w, opts: linear.Options{Activation: 9}, want: linear.ErrUnsupported},
		"choose one":      {w: w, opts: linear.Options{BF16Math: true, Int16Math: true}, want: linear.ErrUnsupported},
		"Backend(9)":      {w: w, opts: linear.Options{Backend: 9}, want: linear.ErrUnsupported},
		"limit":           {w: tensor.Strided(math.MaxInt, math.MaxInt, 0, 0, []float32{1}), want: linear.ErrUnsupported},
		"limit of":        {w: tensor.Strided(1<<30, 1<<30, 0, 0, []float32{1}), want: linear.ErrUnsupported},
		"pool: closed":    {w: w, opts: linear.Options{Pool: closed}, want: pool.ErrClosed},
	} {
		_, err := linear.New(c.w, c.bias, &c.opts)
		require.ErrorIs(t, err, c.want, message)
		require.ErrorContains(t, err, message)
	}
}

func TestDispatch(t *testing.T) {
	choose := func(backendVariable, isaVariable string, dtype tensor.DType, opts linear.Options) (linear.Info, error) {
		t.Setenv("PACKMUL_BACKEND", backendVariable)
		t.Setenv("PACKMUL_ISA", isaVariable)
		layer, err := linear.New(tensor.New(dtype, 64, 64), nil, &opts)
		if err != nil {
			return linear.Info{}, err
		}
		return layer.Info(), layer.Close()
	}
	expect := func(backend linear.Backend, reason string) func(linear.Info, error) {
		return func(info linear.Info, err error) {
			require.NoError(t, err)
			assert.Equal(t, backend, info.Backend, info.Reason)
			assert.Contains(t, info.Reason, reason)
		}
	}
	dot := isa.Default() != isa.Default().Base()

	if acl.Supported() {
		expect(linear.OneDNN, "with ACL")(choose("", "", tensor.Float32, linear.Options{}))
		expect(linear.Fallback, "BF16Math")(choose("auto", "", tensor.Float16, linear.Options{}))
		expect(map[bool]linear.Backend{true: linear.OneDNN, false: linear.Fallback}[dot], "ACL")(choose("", "", tensor.BFloat16, linear.Options{BF16Math: true}))
	} else {
		expect(linear.Fallback, "oneDNN")(choose("", "", tensor.Float32, linear.Options{}))
	}
	expect(linear.Fallback, "PACKMUL_BACKEND")(choose("fallback", "", tensor.Float32, linear.Options{}))
	expect(linear.Fallback, "Options.Backend")(choose("onednn", "", tensor.Float32, linear.Options{Backend: linear.Fallback}))

	for capped, want := range map[string]string{"portable": "portable", "": isa.Native().Base().String()} {
		info, err := choose("fallback", capped, tensor.BFloat16, linear.Options{})
		require.NoError(t, err)
		assert.Equal(t, want, info.Kernel)
	}
	for _, variables := range [][2]string{{"cuda", ""}, {"", "mmx"}} {
		_, err := choose(variables[0], variables[1], tensor.Float32, linear.Options{})
		require.ErrorIs(t, err, linear.ErrUnsupported)
		require.ErrorContains(t, err, variables[0]+variables[1])
	}
	if info, err := choose("", "", tensor.Float32, linear.Options{Backend: linear.OneDNN}); err == nil {
		assert.Regexp(t, `oneDNN \d+\.\d+`, info.Reason)
	} else {
		require.ErrorIs(t, err, linear.ErrUnsupported)
		assert.Regexp(t, `-tags acl|Armv8\.2`, err.Error())
	}
}

func TestEachCallUsesItsPool(t *testing.T) {
	rows, batches, own := testkit.Pool(t, pool.Options{}), testkit.Pool(t, pool.Options{}), testkit.Pool(t, pool.Options{})
	layer := newLayer(t, 8, 8, linear.Options{Pool: rows, BatchPool: batches})
	for _, c := range []struct {
		m          int
		call, want *pool.Pool
	}{{1, nil, rows}, {2, nil, batches}, {1, own, own}, {2, own, own}} {
		all := []*pool.Pool{rows, batches, own}
		for _, p := range all {
			p.Pause()
		}
		require.NoError(t, layer.ForwardWith(tensor.New(tensor.Float32, c.m, 8), tensor.New(tensor.Float32, c.m, 8), linear.Call{Pool: c.call}))
		for _, p := range all {
			assert.Equal(t, p != c.want, p.Options().Paused, "work resumes its own pool, and no other")
		}
	}
}

func TestPoolThatClosesDuringACallLeavesItWholeOrUntouched(t *testing.T) {
	if testing.Short() {
		t.Skip("a call of several passes is too slow for -short")
	}
	const m, k = 20000, 1024
	layer := layerOf(t, tensor.Strided(16, k, 0, 0, []float32{1}), linear.Options{})
	x := tensor.Strided(m, k, 0, 0, []float32{1}).Convert(tensor.BFloat16)
	for delay := range 8 {
		p, y := testkit.Pool(t, pool.Options{}), tensor.New(tensor.Float32, m, 16)
		time.AfterFunc(time.Duration(delay)*time.Millisecond, func() { assert.NoError(t, p.Close()) })
		want := float32(k)
		if err := layer.ForwardWith(y, x, linear.Call{Pool: p}); err != nil {
			require.ErrorIs(t, err, pool.ErrClosed)
			want = 0
		}
		require.Equal(t, [2]float32{want, want}, [2]float32{y.At(0, 0), y.At(m-1, 15)})
	}
}

func TestInt16MathSaysWhereItIsNotUsed(t *testing.T) {
	w := tensor.New(tensor.Float32, 64, 64)
	infoOf := func(w tensor.Matrix) linear.Info { return layerOf(t, w, linear.Options{Int16Math: true}).Info() }
	t.Setenv("PACKMUL_BACKEND", "")
	t.Run("where it gains", func(t *testing.T) {
		testkit.NeedInt16Math(t)
		assert.Equal(t, linear.Fallback, infoOf(w).Backend)
		assert.True(t, infoOf(w).Int16)
		assert.Contains(t, infoOf(tensor.Of(1, 1, []float32{1e35})).Reason, "stays in float32 despite Options.Int16Math")
		_, err := linear.New(w, nil, &linear.Options{Int16Math: true, Backend: linear.OneDNN})
		require.ErrorIs(t, err, linear.ErrUnsupported)
		require.ErrorContains(t, err, "oneDNN has no Int16Math")
	})
	t.Setenv("PACKMUL_ISA", "portable")
	assert.Contains(t, infoOf(w).Reason, "integers would be no faster")
}
