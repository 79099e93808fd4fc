package checkpoint

import (
	"fmt"
	"io"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// Options says how to load a model.
type Options struct {
	Layers    linear.Options
	Packed    string    // a file that keeps the packed layers
	Generates bool      // whether the head that gives logits is wanted
	Log       io.Writer // or nil
}

// arithmeticNote is as released packed files have it, unless the layers multiply integers. A file of those is packed
// again on a CPU where they are slow.
func (o *Options) arithmeticNote() string {
	note := fmt.Sprint("BF16Math ", o.Layers.BF16Math)
	if o.multipliesIntegers() {
		note += ", Int16Math"
	}
	return note
}

func (o *Options) multipliesIntegers() bool {
	if !o.Layers.Int16Math {
		return false
	}
	trial, err := linear.New(tensor.New(tensor.Float32, 1, 1), nil, &o.Layers)
	if err != nil { // the model's own layers will report it
		return false
	}
	defer trial.Close()
	return trial.Info().Int16
}
