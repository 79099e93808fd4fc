package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/packmul/packmul/cmd/packmul/internal/mathflags"
	"github.com/packmul/packmul/cmd/packmul/internal/npy"
	"github.com/packmul/packmul/internal/files/atomicfile"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

func defineRun(flags *flag.FlagSet) func(*invocation) error {
	checkpoint := flags.String("weights", "", "the checkpoint: a safetensors or GGUF `file`, an index of shards, a model's folder, or packed layers")
	names := listFlag(flags, "layers", "", layersUsage, parseLayerName)
	input := flags.String("input", "", "a .npy `file` whose last dimension is the first layer's inputs")
	output := flags.String("output", "", "the float32 .npy `file` to write")
	transposed := flags.Bool("transposed", false, "the weights are stored [in, out], as GPT-2's are")
	backend := oneFlag(flags, "backend", "auto", "`backend`: auto, fallback or onednn", parseBackend)
	var math mathflags.Flags
	math.Define(flags)
	pools := definePoolFlags(flags, false)

	return func(in *invocation) error {
		for _, required := range []string{"weights", "layers", "input", "output"} {
			if flags.Lookup(required).Value.String() == "" {
				return usagef("-%s is missing. For example: -weights model.safetensors -layers fc1:relu,fc2 -input x.npy -output y.npy", required)
			}
		}
		if err := atomicfile.Check(*output); err != nil {
			return err
		}
		file, err := os.Open(*input)
		if err != nil {
			return err
		}
		defer closeAll(file)
		defer context.AfterFunc(in.ctx, func() { closeAll(file) })() // ends a wait for a pipe
		x, err := openInput(file)
		if err != nil {
			return cmp.Or(in.ctx.Err(), err)
		}
		defer closeAll(x)
		opts, closePools, err := pools.settings()[0].open(in.stderr)
		if err != nil {
			return err
		}
		defer closePools()
		opts = math.Layers(opts)
		opts.Backend = backend.first()
		stack, err := loadStack(in.ctx, *checkpoint, names.values, *transposed, opts)
		if err != nil {
			return err
		}
		defer closeAll(stack...)

		if width := x.Width(); width != stack[0].In() {
			return fmt.Errorf("%s has shape %s, but layer %s takes %d inputs, so the last dimension must be %[4]d%s", *input,
				npy.FormatShape(x.Shape()), names.values[0].name, stack[0].In(), transposedHint(width == stack[0].Out(), *transposed))
		}
		shape := append(slices.Clone(x.Shape()[:len(x.Shape())-1]), stack[len(stack)-1].Out())
		if err := atomicfile.Write(*output, func(w io.Writer) error { return apply(in.ctx, w, shape, stack, x, *input) }); err != nil {
			return cmp.Or(in.ctx.Err(), err)
		}
		info := stack[0].Info()
		fmt.Fprintf(in.stderr, "wrote %s: float32 %s, backend %v, kernel %s\n", *output, npy.FormatShape(shape), info.Backend, info.Kernel)
		return nil
	}
}

func openInput(file *os.File) (*npy.Reader, error) {
	x, err := npy.Open(file)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	case len(x.Shape()) == 0:
		err = fmt.Errorf("%s holds a single number, not a vector or rows of them", file.Name())
	case x.Width() == 0:
		err = fmt.Errorf("%s has shape %s, so its rows are empty", file.Name(), npy.FormatShape(x.Shape()))
	default:
		return x, nil
	}
	return nil, errors.Join(err, x.Close())
}

// batchRows bounds a batch's memory, and its work, which is how long an interrupt waits.
func batchRows(stack []*linear.Layer) (rows, widest int) {
	const values, multiplyAdds = 4 << 20, 1 << 33
	rows = 1 << 16
	for _, layer := range stack {
		widest = max(widest, layer.In(), layer.Out())
		rows = min(rows, values/max(widest, 1), int(min(multiplyAdds/max(float64(layer.In())*float64(layer.Out()), 1), 1<<16)))
	}
	return max(rows, 1), widest
}

// apply passes x through the stack and writes the result, a batch at a time.
func apply(ctx context.Context, w io.Writer, shape []int, stack []*linear.Layer, x *npy.Reader, name string) error {
	if err := npy.WriteHeader(w, shape); err != nil {
		return err
	}
	most, widest := batchRows(stack)
	most = min(most, x.RowsLeft())
	values, next := make([]float32, most*widest), make([]float32, most*widest)
	for x.RowsLeft() > 0 {
		rows := min(most, x.RowsLeft())
		if err := x.ReadRows(values[:rows*x.Width()]); err != nil {
			return fmt.Errorf("reading %s: %v", name, err) //nolint:errorlint // unwrapped, it would pass for the output's error
		}
		for _, layer := range stack {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err := layer.Forward(tensor.Of(rows, layer.Out(), next), tensor.Of(rows, layer.In(), values)); err != nil {
				return err
			}
			values, next = next, values
		}
		if err := npy.WriteValues(w, values[:rows*shape[len(shape)-1]]); err != nil {
			return err
		}
	}
	return ctx.Err()
}
