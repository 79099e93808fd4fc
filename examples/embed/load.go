package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"gonum.org/v1/gonum/blas/blas32"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

// A loader reads a BERT's tensors. It keeps the first error.
type loader struct {
	*encoder
	file   *weights.File
	prefix string
	err    error
}

func load(path string, threads *pool.Pool) (e *encoder, err error) {
	file, err := weights.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	c, err := readConfig(filepath.Dir(file.Paths()[0]))
	if err != nil {
		return nil, err
	}
	e = &encoder{config: c, pool: threads}
	l := &loader{encoder: e, file: file}
	if _, err := file.Describe("bert.embeddings.word_embeddings.weight"); err == nil {
		l.prefix = "bert."
	}
	e.words, e.places, e.firstNorm = l.table("word", 1), l.table("position", c.Positions), l.norm("embeddings")
	e.addToPlaces(l.table("token_type", 1))
	for i := 0; i < c.Blocks && l.err == nil; i++ {
		at := fmt.Sprintf("encoder.layer.%d.", i)
		e.stack = append(e.stack, block{
			qkv:    l.layer(c.Width, c.Width, linear.None, at+"attention.self.query", at+"attention.self.key", at+"attention.self.value"),
			output: l.layer(c.Width, c.Width, linear.None, at+"attention.output.dense"), attentionNorm: l.norm(at + "attention.output"),
			up:   l.layer(c.Hidden, c.Width, activations[c.Activation], at+"intermediate.dense"),
			down: l.layer(c.Width, c.Hidden, linear.None, at+"output.dense"), feedForwardNorm: l.norm(at + "output"),
		})
	}
	if l.err != nil {
		e.close()
	}
	return e, l.err
}

// addToPlaces adds the first token type's embedding, which every token has, to each position's.
func (e *encoder) addToPlaces(types tensor.Matrix) {
	for i := 0; i < e.places.Rows() && types.Rows() > 0; i++ {
		blas32.Axpy(1, rowOf(types, 0), rowOf(e.places, i))
	}
}

func (l *loader) check(err error, name string, fits bool) {
	l.err = cmp.Or(l.err, err)
	if l.err == nil && !fits {
		l.err = fmt.Errorf("tensor %q does not have the shape that config.json gives it", l.prefix+name)
	}
}

func (l *loader) table(kind string, leastRows int) tensor.Matrix {
	name := "embeddings." + kind + "_embeddings.weight"
	m, err := l.file.Matrix(l.prefix + name)
	l.check(err, name, m.Rows() >= leastRows && m.Cols() == l.Width)
	if l.err != nil {
		return tensor.Matrix{}
	}
	if m.DType() != tensor.Float32 {
		return m.Convert(tensor.Float32)
	}
	return m
}

// vector reads a tensor that may have any of these names.
func (l *loader) vector(size int, names ...string) (v []float32) {
	err := weights.ErrNotFound
	for i := len(names) - 1; i >= 0 && errors.Is(err, weights.ErrNotFound); i-- {
		v, err = l.file.Vector(l.prefix + names[i])
	}
	l.check(err, names[0], len(v) == size)
	return v
}

func (l *loader) norm(owner string) norm {
	stem := owner + ".LayerNorm."
	return norm{l.vector(l.Width, stem+"weight", stem+"gamma"), l.vector(l.Width, stem+"bias", stem+"beta")}
}

// layer makes one layer of parts that read the same input, each [out, in].
func (l *loader) layer(out, in int, activation linear.Activation, parts ...string) (layer *linear.Layer) {
	var sources []tensor.Source
	var bias []float32
	for _, part := range parts {
		source, err := l.file.Source(l.prefix + part + ".weight")
		l.check(err, part+".weight", err == nil && source.Rows() == out && source.Cols() == in)
		sources, bias = append(sources, source), append(bias, l.vector(out, part+".bias")...)
	}
	if l.err == nil {
		layer, l.err = linear.NewFrom(sources, bias, &linear.Options{Activation: activation, Pool: l.pool})
	}
	return layer
}
