package main

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/packmul/packmul/cmd/packmul/internal/mathflags"
	"github.com/packmul/packmul/internal/files/atomicfile"
	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/linear"
)

func definePack(flags *flag.FlagSet) func(*invocation) error {
	path := flags.String("weights", "", "the checkpoint: a safetensors or GGUF `file`, an index of shards, or a model's folder")
	output := flags.String("output", "", "the `file` of packed layers to write")
	names := listFlag(flags, "layers", "", "`layers` to pack (default every matrix)", func(s string) (string, error) { return s, nil })
	transposed := flags.Bool("transposed", false, "the weights are stored [in, out], as GPT-2's are")
	plain := flags.Bool("plain", false, "keep each weight in its own type, even where fewer bits would hold it exactly")
	var math mathflags.Flags
	math.Define(flags)

	return func(in *invocation) error {
		if *path == "" && len(in.operands) > 0 {
			*path, in.operands = in.operands[0], in.operands[1:]
		}
		if *output == "" && len(in.operands) > 0 {
			*output, in.operands = in.operands[0], in.operands[1:]
		}
		if *path == "" || *output == "" || len(in.operands) > 0 {
			return usagef("name one checkpoint and one output. For example: -weights model.safetensors -output model.packed")
		}
		m, err := openModel(*path)
		if err != nil {
			return err
		}
		defer closeAll(m)
		if err := checkPackOutput(m, *output); err != nil {
			return err
		}
		wanted := names.values
		if !names.given {
			wanted = matricesOf(m, in.stderr)
			if len(wanted) == 0 {
				return fmt.Errorf("%s holds no matrix in F32, F16 or BF16", *path)
			}
		}
		opts := math.Layers(linear.Options{Backend: linear.Fallback, PlainPacking: *plain})
		return pack(in, m, wanted, *output, *transposed, opts)
	}
}

// checkPackOutput keeps a slip from replacing the checkpoint.
func checkPackOutput(m *model, output string) error {
	if old, err := os.Stat(output); err == nil && m.packed == nil {
		for _, path := range m.checkpoint.Paths() {
			if part, err := os.Stat(path); err == nil && os.SameFile(old, part) {
				return usagef("%s is part of the checkpoint, which packed layers do not replace", output)
			}
		}
	}
	return atomicfile.Check(output)
}

// matricesOf lists the tensors that can be layers, and says how many others there are.
func matricesOf(m *model, notes io.Writer) (names []string) {
	others := 0
	for _, name := range m.names() {
		if t, _ := m.describe(name); len(t.Shape) == 2 && isReadable(t) { // it was listed
			names = append(names, name)
		} else if len(t.Shape) >= 2 {
			others++
		}
	}
	if others > 0 {
		fmt.Fprintf(notes, "leaving out tensors that are quantized or of higher rank: %d; -layers can name the second kind\n", others)
	}
	return names
}

func pack(in *invocation, m *model, names []string, output string, transposed bool, opts linear.Options) error {
	layers, bytes := map[string]*linear.Layer{}, int64(0)
	defer func() { closeAll(slices.Collect(maps.Values(layers))...) }()
	for i, tensorName := range names {
		name := strings.TrimSuffix(tensorName, weightEnding)
		if layers[name] != nil {
			return fmt.Errorf("two layers would be named %.200q; choose with -layers", name)
		}
		fmt.Fprintf(in.stderr, "[%d/%d] %.200s\n", i+1, len(names), text.Plain(name))
		layer, err := m.layer(tensorName, transposed, opts)
		if err != nil {
			return err
		}
		layers[name], bytes = layer, bytes+layer.Info().PackedBytes
		if in.ctx.Err() != nil {
			return in.ctx.Err()
		}
	}
	var notes map[string]string
	if m.packed != nil {
		notes = m.packed.Notes()
	}
	if err := linear.Save(output, layers, notes); err != nil {
		return err
	}
	fmt.Fprintf(in.stderr, "wrote %s: %d layers, %.1f MB\n", output, len(layers), float64(bytes)/1e6)
	return nil
}
