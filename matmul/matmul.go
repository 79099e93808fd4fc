// Package matmul multiplies two matrices that both change,
//
//	c = a·b
//
// with the kernels of package linear and all its promises. For weights that stay
// the same from call to call, a linear.Layer is faster, since it packs them once.
package matmul

import (
	"fmt"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// Options changes one call. The zero value is a good start.
type Options struct {
	Accumulate bool       // c += a·b
	Pool       *pool.Pool // nil: pool.Default()
}

// Mul computes
//
//	c = a·b
//
// for a [M, K] and b [K, N], of any types and strides. opts may be nil.
// Mul(c, x, w.T(), nil) gives the bits of the fallback's Forward without a bias.
// An error matches linear.ErrShape or linear.ErrOverlap, and leaves c untouched.
func Mul(c, a, b tensor.Matrix, opts *Options) error {
	p := engine.Product{Y: view.Matrix(c), X: view.Matrix(a)}
	var on *pool.Pool
	if opts != nil {
		p.Accumulate, on = opts.Accumulate, opts.Pool
	}
	if err := check(&p.Y, &p.X, (*view.Matrix)(&b)); err != nil {
		return err
	}
	return multiply(on, &p, view.Matrix(b))
}

func check(c, a, b *view.Matrix) error {
	if err := backend.CheckOperands(backend.As("a", a), backend.As("b", b), backend.As("c", c)); err != nil {
		return err
	}
	switch {
	case a.Cols() != b.Rows():
		return fmt.Errorf("%w: a is %d×%d, so b must have %[3]d rows, but it is %d×%d", backend.ErrShape, a.Rows(), a.Cols(), b.Rows(), b.Cols())
	case c.Rows() != a.Rows() || c.Cols() != b.Cols():
		return fmt.Errorf("%w: c is %d×%d, but a·b is %d×%d", backend.ErrShape, c.Rows(), c.Cols(), a.Rows(), b.Cols())
	}
	return backend.CheckOverlaps(backend.As("c", c), backend.As("a", a), backend.As("b", b))
}
