package checkpoint

import (
	"fmt"
	"io"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/linear"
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
	if level, _ := isa.Selected(); o.Layers.Int16Math && kernel.Int16Gains(level) { // a layer reports the error
		note += ", Int16Math"
	}
	return note
}
