//go:build acl && !noacl

package bench

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/cgo"
	"github.com/packmul/packmul/internal/backend/dnnl"
	"github.com/packmul/packmul/internal/backend/packed"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/prepack"
	"github.com/packmul/packmul/tensor"
)

// BenchmarkPacking compares New with oneDNN's reorder, each into fresh memory of the same kind.
func BenchmarkPacking(b *testing.B) {
	w := measure.Generate(tensor.Float32, 4096, 4096, 1)
	source := view.Matrix(w)
	_, err := cgo.Start()
	require.NoError(b, err)
	peer := &onednnPeer{crew: crew.Of(pool.Default())}
	matmul, err := cgo.NewMatmul(dnnl.Shape{M: 128, N: 4096, K: 4096, Threads: peer.crew.Threads()})
	require.NoError(b, err)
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
	b.ReportMetric(measure.Median(ratios), "×-oneDNN")
}

func TestRepackingOneDNNPacksOnEveryCall(t *testing.T) {
	if linkedPeers() == nil {
		t.Skip("ACL cannot run on this CPU")
	}
	load := workload{w: measure.Generate(tensor.Float32, 48, 32, 1), copiesOf: map[tensor.DType][]tensor.Matrix{}}
	load.opts.Pool = pool.Default()
	peer, err := loadRepackingOneDNN(load)
	require.NoError(t, err)
	defer peer.close()
	y := tensor.New(tensor.Float32, 4, 48)
	require.NoError(t, peer.prepare(y, measure.Generate(tensor.Float32, 4, 32, 2)))
	require.NotZero(t, tensor.Data[float32](y)[0])

	clear(tensor.Data[float32](load.copiesOf[tensor.Float32][0]))
	_, err = peer.time(1)

	require.NoError(t, err)
	require.Equal(t, make([]float32, 4*48), tensor.Data[float32](y))
}
