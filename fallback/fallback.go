// Package fallback is the pure-Go backend: one driver over the kernels of every
// instruction set. It serves package linear, which programs use instead.
package fallback

import (
	"fmt"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/backend/packed"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/prepack"
)

// A layer's weights are cut into panels of adjacent outputs, which lie end to
// end in each of the kernel's streams. That one format serves every call.
type layer struct {
	gemm        *kernel.Gemm
	edge        *kernel.Gemm // for the last panel, which may be narrower
	store       packed.Store
	weights     mem.Ptr
	panels      int
	fullPanels  int // those that gemm reads
	panelBytes  int // in one stream
	streamBytes int
	bias        []float32 // padded to whole panels, or nil
	activation  kernel.Activation
}

// newLayer lays out a layer, without its weights.
func newLayer(gemm *kernel.Gemm, out, in int) *layer {
	width := gemm.PanelWidth()
	l := &layer{gemm: gemm, edge: gemm.Narrowed((out-1)%width + 1), panels: ceilDiv(out, width)}
	l.fullPanels, l.panelBytes = l.panels, gemm.PanelBytes(in)
	bytes := l.panels * l.panelBytes
	if l.edge.PanelWidth() < width {
		l.fullPanels--
		bytes += l.edge.PanelBytes(in) - l.panelBytes
	}
	l.streamBytes = gemm.StreamStride(bytes)
	return l
}

func (l *layer) bytes() int { return l.gemm.Streams() * l.streamBytes }

// isThin reports whether reading x costs more than reading the weights, in all but the smallest batches.
func (l *layer) isThin() bool {
	return l.panels*l.gemm.PanelWidth() <= thinOutputs && l.bytes() <= cachedBytes
}

// New packs a layer for the fallback's kernels.
func New(spec backend.Spec) (backend.Layer, error) {
	out, in := spec.Weight.Rows(), spec.Weight.Cols()
	gemm := spec.ISA.Gemm(spec.Weight.DType(), out, spec.BF16Math)
	width := gemm.PanelWidth()
	if (float64(out)+float64(width))*(float64(in)+16)*float64(gemm.Weights.Size()) > view.MaxBytes {
		return nil, fmt.Errorf("%w: %d×%d weights are past the limit of %d bytes",
			backend.ErrUnsupported, out, in, view.MaxBytes)
	}
	l := newLayer(gemm, out, in)
	l.activation = spec.Activation
	if len(spec.Bias) > 0 {
		l.bias = make([]float32, l.panels*width)
		copy(l.bias, spec.Bias)
	}
	var err error
	l.store, err = prepack.New(packed.Format{ID: gemm.Name, Bytes: l.bytes()}, func(w *packed.Weights) error {
		l.weights = w.Data
		return l.Overwrite(spec)
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (l *layer) Overwrite(spec backend.Spec) error {
	if l.panelBytes == 0 {
		return spec.Crew.Compute(0, nil) // nothing to pack, but a closed pool is an error all the same
	}
	weight, width := spec.Weight, l.gemm.PanelWidth()
	perTask := ceilDiv(packTaskBytes, l.panelBytes*l.gemm.Streams())
	return spec.Crew.Compute(ceilDiv(l.panels, perTask), func(task, worker int) {
		s := takeScratch(worker)
		defer s.release()
		for p := task * perTask; p < min((task+1)*perTask, l.panels); p++ {
			rows := weight.Slice(p*width, min((p+1)*width, weight.Rows()), 0, weight.Cols())
			gemm := l.gemm
			if p == l.fullPanels {
				gemm = l.edge
			}
			gemm.PackPanel(s.workspace, l.weights.Add(p*l.panelBytes), l.streamBytes, rows)
		}
	})
}

func (l *layer) State() backend.State {
	bytes, packs := l.store.Usage()
	return backend.State{Kernel: l.gemm.Name, PackedBytes: bytes, Packs: packs}
}

func (l *layer) Close() {
	l.store.Close()
	l.weights, l.bias = mem.Ptr{}, nil
}

// ceilDiv spares a tiny call the divisions by one that it would mostly make.
func ceilDiv(a, b int) int {
	if b == 1 {
		return a
	}
	return (a + b - 1) / b
}
