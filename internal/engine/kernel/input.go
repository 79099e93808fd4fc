package kernel

import "github.com/packmul/packmul/internal/memory/view"

// A step reads 32 bits of a row of x: one float32, or a pair of bfloat16.
const stepBytes = 4

// Steps returns the steps that cover so many values of k.
func (g *Gemm) Steps(depth int) int { return (depth*g.Input.Size() + stepBytes - 1) / stepBytes }

// InputWidth returns depth rounded up to whole steps.
func (g *Gemm) InputWidth(depth int) int { return g.Steps(depth) * stepBytes / g.Input.Size() }

// CanRead reports whether tiles can read x where it lies.
func (g *Gemm) CanRead(x *view.Matrix) bool {
	return x.HasDenseRows(g.Input) && x.Cols()*g.Input.Size()%stepBytes == 0
}

// CopyInput converts x into dst, which is InputWidth wide, and zeroes the padding.
func (g *Gemm) CopyInput(w *Workspace, dst, x view.Matrix) {
	g.Copy(w, dst.Slice(0, x.Rows(), 0, x.Cols()), x)
	for row := 0; row < x.Rows() && dst.Cols() > x.Cols(); row++ {
		dst.Set(row, x.Cols(), 0)
	}
}
