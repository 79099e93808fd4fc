package checkpoint

import (
	"maps"
	"slices"

	"github.com/packmul/packmul/internal/files/watch"
	"github.com/packmul/packmul/internal/headroom"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// Weights own a loaded model's layers and files.
type Weights struct {
	Parameters, Bytes int64 // as the checkpoint stores them

	tensors   *tensors
	files     []*watch.File            // that passes read
	named     map[string]*linear.Layer // by their names in a packed file
	added     []*linear.Layer
	stopGuard func()
}

// Has reports whether the checkpoint has such a tensor.
func (w *Weights) Has(name string) bool { return w.tensors.has(name) }

// Source returns one of the checkpoint's weights. CheckFiles must follow all that reads it.
func (w *Weights) Source(weight Weight) (tensor.Source, error) { return w.tensors.source(weight) }

// Own has the weights count one more layer, and close it.
func (w *Weights) Own(layer *linear.Layer) { w.added = append(w.added, layer) }

// Close frees the weights. No pass may be running.
func (w *Weights) Close() error {
	w.stopGuard()
	w.closeLayers()
	return w.tensors.close()
}

func (w *Weights) allLayers() []*linear.Layer {
	return slices.AppendSeq(slices.Clone(w.added), maps.Values(w.named))
}

func (w *Weights) closeLayers() {
	for _, layer := range w.allLayers() {
		layer.Close()
	}
}

// CheckFiles follows all that reads the checkpoint or the packed file. One check for a pass costs far less than one
// for each layer and each token.
func (w *Weights) CheckFiles() error {
	for _, file := range w.files {
		if err := file.Check(); err != nil {
			return err
		}
	}
	return nil
}

// OffHeapBytes returns the size of the weights that lie outside the Go heap.
func (w *Weights) OffHeapBytes() (bytes int64) {
	for _, layer := range w.allLayers() {
		if info := layer.Info(); info.Mapped || headroom.IsOffHeap(info.PackedBytes) {
			bytes += info.PackedBytes
		}
	}
	return bytes
}
