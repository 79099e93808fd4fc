package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

type model struct {
	*config
	embeddings         tensor.Source // in the checkpoint, unless they are tied to head
	stack              []block
	finalNorm          []float32
	head               *linear.Layer
	layers             map[string]*linear.Layer // all of them
	rowPool, batchPool *pool.Pool
}

type block struct {
	attentionNorm, queryNorm, keyNorm, feedForwardNorm []float32
	qkv, output, gateUp, down                          *linear.Layer
}

// A loader takes each layer from a file of packed ones, or else packs it straight from the checkpoint. It keeps the first error.
type loader struct {
	*model
	file   *weights.File
	packed *linear.File
	opts   linear.Options
	err    error
}

// loadModel returns a model that reads from file for as long as it is used. packed may be nil.
func loadModel(file *weights.File, packed *linear.File, c *config, opts linear.Options, progress io.Writer) (*model, error) {
	m := &model{config: c, layers: map[string]*linear.Layer{}, rowPool: opts.Pool, batchPool: opts.BatchPool}
	l := &loader{model: m, file: file, packed: packed, opts: opts}

	fmt.Fprintf(progress, "loading %.60q, %.0f MB ", c.name, c.bytes/1e6)
	m.embeddings, m.head, m.finalNorm = l.source(embedding, 0), l.layer(0, head), l.vector(c.weightName(finalNorm, 0))
	for i := 0; i < c.blocks && l.err == nil; i++ {
		b := block{
			attentionNorm: l.vector(c.weightName(attentionNorm, i)), feedForwardNorm: l.vector(c.weightName(feedForwardNorm, i)),
			qkv: l.layer(i, query, key, value), output: l.layer(i, attentionOutput), gateUp: l.layer(i, gate, up), down: l.layer(i, down),
		}
		if c.headNorms {
			b.queryNorm, b.keyNorm = l.vector(c.weightName(queryNorm, i)), l.vector(c.weightName(keyNorm, i))
		}
		m.stack = append(m.stack, b)
		if quarter := 4 * (i + 1) / c.blocks; quarter > 4*i/c.blocks {
			fmt.Fprintf(progress, "%d%%", 25*quarter)
		} else {
			fmt.Fprint(progress, ".")
		}
	}
	fmt.Fprintln(progress)
	if l.err != nil {
		m.close()
		return nil, l.err
	}
	return m, nil
}

func (m *model) close() {
	for _, layer := range m.layers {
		layer.Close()
	}
}

func (l *loader) vector(name string) (v []float32) {
	if l.err == nil {
		v, l.err = l.file.Vector(name)
	}
	return v
}

func (l *loader) source(p part, block int) (s tensor.Source) {
	if l.err == nil {
		s, l.err = l.file.Source(l.weightName(p, block))
	}
	return s
}

// layer makes one layer of parts that read the same input, so that they take one call.
func (l *loader) layer(block int, parts ...part) (layer *linear.Layer) {
	var sources []tensor.Source
	var bias []float32
	for _, p := range parts {
		sources = append(sources, l.source(p, block))
		if slices.Contains(l.biased, p) {
			bias = append(bias, l.vector(l.biasName(p, block))...)
		}
	}
	name := l.names.stem(parts[0], block)
	switch {
	case l.err != nil:
	case l.packed != nil:
		layer, l.err = l.packed.Layer(name, &l.opts)
	default:
		layer, l.err = linear.NewFrom(sources, bias, &l.opts)
	}
	if l.err == nil {
		l.layers[name] = layer
	}
	return layer
}

// embed writes a token's embedding.
func (m *model) embed(dst tensor.Matrix, token int) error {
	if m.tied {
		return m.head.Row(tensor.Data[float32](dst), token)
	}
	return m.embeddings.ReadRows(dst, token)
}
