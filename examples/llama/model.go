package main

import (
	"fmt"
	"io"
	"runtime/debug"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

type model struct {
	*config
	embedding          tensor.Matrix
	stack              []block
	finalNorm          []float32
	head               *linear.Layer
	silu               *linear.Layer
	layers             []*linear.Layer // all of them
	rowPool, batchPool *pool.Pool
}

type block struct {
	attentionNorm, feedForwardNorm []float32
	qkv, output, gateUp, down      *linear.Layer
}

// A loader packs one layer at a time, so memory holds little more than the packed weights. It keeps the first error.
type loader struct {
	*model
	file *weights.File
	opts linear.Options
	err  error
}

func loadModel(file *weights.File, c *config, opts linear.Options, progress io.Writer) (*model, error) {
	// The heap holds large, short-lived matrices and no pointers, so collecting often is cheap.
	defer debug.SetGCPercent(debug.SetGCPercent(20))
	m := &model{config: c, rowPool: opts.Pool, batchPool: opts.BatchPool}
	l := &loader{model: m, file: file, opts: opts}

	fmt.Fprintf(progress, "loading %.60q, %.0f MB ", c.name, c.bytes/1e6)
	m.head, m.finalNorm = l.layer(c.headName), l.vector("output_norm.weight")
	for i := 0; i < c.blocks && l.err == nil; i++ {
		name := func(part string) string { return blockTensor(i, part) }
		m.stack = append(m.stack, block{
			attentionNorm: l.vector(name("attn_norm")), feedForwardNorm: l.vector(name("ffn_norm")),
			qkv:    l.layer(name("attn_q"), name("attn_k"), name("attn_v")),
			output: l.layer(name("attn_output")),
			gateUp: l.layer(name("ffn_gate"), name("ffn_up")),
			down:   l.layer(name("ffn_down")),
		})
		if quarter := 4 * (i + 1) / c.blocks; quarter > 4*i/c.blocks {
			fmt.Fprintf(progress, "%d%%", 25*quarter)
		} else {
			fmt.Fprint(progress, ".")
		}
	}
	fmt.Fprintln(progress)
	// Only the gate's half of gateUp is activated. A layer without inputs, called
	// with Accumulate, applies its vectorised activation to y in place.
	l.opts.Activation, l.opts.Backend = linear.SiLU, linear.Fallback
	m.silu = l.pack(tensor.New(tensor.Float32, c.hidden, 0))
	debug.FreeOSMemory()
	if m.embedding = l.matrix(embeddingName); l.err != nil {
		m.close()
		return nil, l.err
	}
	info := m.stack[0].qkv.Info()
	fmt.Fprintf(progress, "backend %v, kernel %s\n", info.Backend, info.Kernel)
	return m, nil
}

func (m *model) close() {
	for _, layer := range m.layers {
		_ = layer.Close() // it cannot fail
	}
}

func (l *loader) vector(name string) (v []float32) {
	if l.err == nil {
		v, l.err = l.file.Vector(name)
	}
	return v
}

func (l *loader) matrix(name string) (m tensor.Matrix) {
	if l.err == nil {
		m, l.err = l.file.Matrix(name)
	}
	return m
}

// layer makes one layer of matrices that read the same input, so that they take one call.
func (l *loader) layer(names ...string) *linear.Layer {
	var parts []tensor.Matrix
	for _, name := range names {
		parts = append(parts, l.matrix(name))
	}
	if l.err != nil {
		return nil
	}
	return l.pack(concatenate(parts))
}

func (l *loader) pack(weight tensor.Matrix) (layer *linear.Layer) {
	if l.err != nil {
		return nil
	}
	if layer, l.err = linear.New(weight, nil, &l.opts); l.err == nil {
		l.layers = append(l.layers, layer)
	}
	return layer
}

func concatenate(parts []tensor.Matrix) tensor.Matrix {
	dtype := parts[0].DType()
	switch mixed := slices.ContainsFunc(parts, func(m tensor.Matrix) bool { return m.DType() != dtype }); {
	case len(parts) == 1:
		return parts[0]
	case mixed || dtype == tensor.Float32:
		return concatenateAs[float32](tensor.Float32, parts)
	case dtype == tensor.Float16:
		return concatenateAs[tensor.F16](dtype, parts)
	}
	return concatenateAs[tensor.BF16](dtype, parts)
}

func concatenateAs[T tensor.Element](dtype tensor.DType, parts []tensor.Matrix) tensor.Matrix {
	var data [][]T
	rows := 0
	for _, part := range parts {
		if part.DType() != dtype {
			part = part.Convert(dtype)
		}
		data, rows = append(data, tensor.Data[T](part)), rows+part.Rows()
	}
	return tensor.Of(rows, parts[0].Cols(), slices.Concat(data...))
}
