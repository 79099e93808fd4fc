package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/packmul/packmul/internal/atomicfile"
	"github.com/packmul/packmul/internal/npy"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

const bf16MathUsage = "allow rounding weights and inputs to bfloat16, where the CPU has instructions for it"

func defineRun(flags *flag.FlagSet) func(*invocation) error {
	checkpoint := flags.String("weights", "", "the checkpoint: a safetensors or GGUF `file`, an index of shards, or a model's folder")
	names := listFlag(flags, "layers", "", layersUsage, parseLayerName)
	input := flags.String("input", "", "a .npy `file` whose last dimension is the first layer's inputs")
	output := flags.String("output", "", "the float32 .npy `file` to write")
	transposed := flags.Bool("transposed", false, "the weights are stored [in, out], as GPT-2's are")
	backend := oneFlag(flags, "backend", "auto", "`backend`: auto, fallback or onednn", parseBackend)
	bf16Math := flags.Bool("bf16-math", false, bf16MathUsage)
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
		x, err := readInput(*input)
		if err != nil {
			return err
		}
		opts, closePools, err := pools.settings()[0].open(in.stderr)
		if err != nil {
			return err
		}
		defer closePools()
		opts.Backend, opts.BF16Math = backend.first(), *bf16Math
		stack, err := loadStack(*checkpoint, names.values, *transposed, opts)
		if err != nil {
			return err
		}
		defer closeAll(stack...)

		last := len(x.Shape) - 1
		if width := x.Shape[last]; width != stack[0].In() {
			return fmt.Errorf("%s has shape %s, but layer %s takes %d inputs, so the last dimension must be %[4]d%s", *input,
				npy.FormatShape(x.Shape), names.values[0].name, stack[0].In(), transposedHint(width == stack[0].Out(), *transposed))
		}
		shape := append(slices.Clone(x.Shape[:last]), stack[len(stack)-1].Out())
		if err := atomicfile.Write(*output, func(w io.Writer) error { return apply(in.ctx, w, shape, stack, x.Data) }); err != nil {
			return err
		}
		info := stack[0].Info()
		fmt.Fprintf(in.stderr, "wrote %s: float32 %s, backend %v, kernel %s\n", *output, npy.FormatShape(shape), info.Backend, info.Kernel)
		return nil
	}
}

func readInput(path string) (npy.Array, error) {
	file, err := os.Open(path)
	if err != nil {
		return npy.Array{}, err
	}
	defer closeAll(file)
	x, err := npy.Read(bufio.NewReader(file))
	switch {
	case err != nil:
		return x, fmt.Errorf("%s: %w", path, err)
	case len(x.Shape) == 0:
		return x, fmt.Errorf("%s holds a single number, not a vector or rows of them", path)
	case x.Shape[len(x.Shape)-1] == 0:
		return x, fmt.Errorf("%s has shape %s, so its rows are empty", path, npy.FormatShape(x.Shape))
	}
	return x, nil
}

// apply passes x through the stack and writes the result, in batches that bound the memory between layers.
func apply(ctx context.Context, w io.Writer, shape []int, stack []*linear.Layer, x []float32) error {
	const batchRows = 1024
	if err := npy.WriteHeader(w, shape); err != nil {
		return err
	}
	width := stack[0].In()
	for batch := range slices.Chunk(x, batchRows*width) {
		values := tensor.Of(len(batch)/width, width, batch)
		for _, layer := range stack {
			if err := ctx.Err(); err != nil {
				return err
			}
			y := tensor.New(tensor.Float32, values.Rows(), layer.Out())
			if err := layer.Forward(y, values); err != nil {
				return err
			}
			values = y
		}
		if err := npy.WriteValues(w, tensor.Data[float32](values)); err != nil {
			return err
		}
	}
	return nil
}
