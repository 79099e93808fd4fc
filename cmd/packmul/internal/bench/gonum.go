package bench

import (
	"runtime"
	"time"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// gonumPeer has float32 only, so 16-bit weights are widened beforehand.
type gonumPeer struct {
	turns
	opts             linear.Options
	weights          []tensor.Matrix
	useGemv          bool
	forGemm, forGemv blas.Transpose
}

func loadGonum(l workload) (engine, error) {
	g := &gonumPeer{opts: l.opts, weights: l.rotated(tensor.Float32), forGemm: blas.Trans, forGemv: blas.NoTrans}
	if l.order == KN {
		g.forGemm, g.forGemv = blas.NoTrans, blas.Trans
	}
	return g, nil
}

func (g *gonumPeer) prepare(y, x tensor.Matrix) error {
	g.y, g.x, g.useGemv = y, x, false
	gemm, err := g.time(1)
	if err != nil || x.Rows() > 1 {
		return err
	}
	g.useGemv = true
	gemv, err := g.time(1)
	g.useGemv = gemv < gemm
	return err
}

func (g *gonumPeer) time(calls int) (time.Duration, error) {
	if threads := PoolFor(g.opts, g.x.Rows()).Options().Threads; threads != runtime.GOMAXPROCS(0) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads)) // gonum has no other limit
	}
	general := func(m tensor.Matrix) blas32.General {
		return blas32.General{Rows: m.Rows(), Cols: m.Cols(), Stride: m.Cols(), Data: tensor.Data[float32](m)}
	}
	y, x := general(g.y), general(g.x)
	return g.repeat(calls, len(g.weights), func(i int) error {
		if g.useGemv {
			blas32.Gemv(g.forGemv, 1, general(g.weights[i]),
				blas32.Vector{N: x.Cols, Inc: 1, Data: x.Data}, 0, blas32.Vector{N: y.Cols, Inc: 1, Data: y.Data})
		} else {
			blas32.Gemm(blas.NoTrans, g.forGemm, 1, x, general(g.weights[i]), 0, y)
		}
		return nil
	})
}

func (g *gonumPeer) close() {}
