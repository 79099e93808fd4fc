package acl

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/backend/dnnl"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/memory/view"
)

func TestShapes(t *testing.T) {
	const f32, bf16, f16 = view.Float32, view.BFloat16, view.Float16
	for _, c := range []struct {
		stored   view.DType
		n        int
		math     arithmetic.Arithmetic
		onlyACL  bool
		want     [][2]view.DType
		declined string
	}{
		{stored: f32, n: 64, onlyACL: true, want: [][2]view.DType{{f32, f32}}},
		{stored: f32, n: 64, math: arithmetic.BFloat16, onlyACL: true, want: [][2]view.DType{{bf16, bf16}, {f32, f32}}},
		{stored: f16, n: 64, math: arithmetic.BFloat16, onlyACL: true, want: [][2]view.DType{{bf16, bf16}}},
		{stored: f16, n: 64, want: [][2]view.DType{{f32, f16}, {f32, f32}}},
		{stored: bf16, n: 64, onlyACL: true, declined: "only under Options.BF16Math"},
		{stored: f32, n: 1 << 18, declined: "4 GiB"},
		{stored: f32, n: 1 << 18, math: arithmetic.BFloat16, want: [][2]view.DType{{bf16, bf16}}},
	} {
		spec := backend.Spec{Weight: backend.Weights{Type: c.stored, Rows: c.n, Cols: 4096}, Arithmetic: c.math}
		shapes, err := Shapes(spec, c.onlyACL)
		if c.declined != "" {
			require.ErrorAs(t, err, new(backend.Declined))
			require.ErrorContains(t, err, c.declined)
		}
		var got [][2]view.DType
		for _, s := range shapes {
			got = append(got, [2]view.DType{s.Input, s.Weights})
			assert.Equal(t, min(128, dnnl.MaxRows(c.n, 4096)), s.M)
		}
		assert.Equal(t, c.want, got, "%+v", c)
	}
}
