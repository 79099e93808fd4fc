package checkpoint

import (
	"fmt"
	"io"

	"github.com/packmul/packmul/linear"
)

// Options says how to load a model.
type Options struct {
	Layers    linear.Options
	Packed    string    // a file that keeps the packed layers
	Generates bool      // whether the head that gives logits is wanted
	Log       io.Writer // or nil
}

// arithmeticNote is as released packed files have it.
func (o *Options) arithmeticNote() string { return fmt.Sprint("BF16Math ", o.Layers.BF16Math) }
