//go:build acl && !noacl

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/cgo"
	"github.com/packmul/packmul/internal/crew"
	"github.com/packmul/packmul/internal/dnnl"
	"github.com/packmul/packmul/internal/mem"
	"github.com/packmul/packmul/internal/packed"
	"github.com/packmul/packmul/internal/testkit"
	"github.com/packmul/packmul/internal/view"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/prepack"
	"github.com/packmul/packmul/tensor"
)

// ownChoice returns the primitive that the bridge makes for a 4096×4096 layer, and a thread to run it on.
func ownChoice(b *testing.B, m int) (*onednnPeer, *dnnl.Matmul) {
	_, err := cgo.Start()
	require.NoError(b, err)
	peer := &onednnPeer{crew: crew.Of(pool.Default())}
	var matmul *dnnl.Matmul
	require.NoError(b, peer.onThread(func(team dnnl.Team) (err error) {
		matmul, err = cgo.NewMatmul(dnnl.Shape{M: m, N: 4096, K: 4096, Threads: team.Threads})
		return err
	}))
	return peer, matmul
}

// BenchmarkBridgeOverhead compares Forward with the same primitive, run back to back on one thread.
func BenchmarkBridgeOverhead(b *testing.B) {
	w := Generate(tensor.Float32, 4096, 4096, 1)
	for _, m := range []int{1, 64} {
		b.Run(fmt.Sprint("M=", m), func(b *testing.B) {
			x, y := Generate(tensor.Float32, m, 4096, 2), tensor.New(tensor.Float32, m, 4096)
			bridge, err := loadPackmul(w, linear.Options{Backend: linear.OneDNN})
			require.NoError(b, err)
			defer bridge.close()
			require.NoError(b, bridge.prepare(y, x))

			direct, matmul := ownChoice(b, m)
			defer direct.close()
			direct.best = &onednnPlan{matmul: matmul, operands: dnnl.Operands{
				Y: mem.Start(tensor.Data[float32](y)), X: mem.Start(tensor.Data[float32](x)), Scratch: mem.Start(mem.Aligned(matmul.ScratchBytes)),
			}}
			require.NoError(b, direct.onThread(func(team dnnl.Team) error { return direct.best.pack(team, w) }))

			var ratios []float64
			for b.Loop() {
				through, err := bridge.time(copiesOf(w))
				require.NoError(b, err)
				alone, err := direct.time(copiesOf(w))
				require.NoError(b, err)
				ratios = append(ratios, float64(through)/float64(alone))
			}
			b.ReportMetric(100*(Median(ratios)-1), "%-added")
		})
	}
}

// BenchmarkPacking compares New with oneDNN's reorder, each into fresh memory of the same kind.
func BenchmarkPacking(b *testing.B) {
	w := Generate(tensor.Float32, 4096, 4096, 1)
	source := view.Matrix(w)
	peer, matmul := ownChoice(b, 128)
	defer cgo.Free(matmul)
	plain, err := cgo.PlainLayout(source)
	require.NoError(b, err)

	var ratios []float64
	for b.Loop() {
		var store packed.Store
		theirs := testkit.Time(func() {
			require.NoError(b, peer.onThread(func(team dnnl.Team) (err error) {
				store, err = prepack.New(matmul.Format, func(dst *packed.Weights) error {
					return cgo.Reorder(team, matmul.Layout, dst.Data, plain, source.Ptr(0, 0))
				})
				return err
			}))
		})
		store.Close()
		time.Sleep(20 * time.Millisecond) // OpenMP's threads stop spinning

		var layer *linear.Layer
		ours := testkit.Time(func() { layer, err = linear.New(w, nil, &linear.Options{Backend: linear.Fallback}) })
		require.NoError(b, err)
		require.NoError(b, layer.Close())
		time.Sleep(20 * time.Millisecond)
		ratios = append(ratios, float64(theirs)/float64(ours))
	}
	b.ReportMetric(Median(ratios), "×-oneDNN")
}
