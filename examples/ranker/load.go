package main

import (
	"cmp"
	"sync"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

// A Ranker is safe for any number of goroutines.
type Ranker struct {
	users, items, history, tags tensor.Matrix
	fc1, fc2, fc3               *linear.Layer
	buffers                     sync.Pool // of *[]float32
}

// Load reads the state_dict of model.py, and packs its layers.
func Load(path string, int16Math bool) (*Ranker, error) {
	file, err := weights.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	l := loader{file: file, int16Math: int16Math}
	r := &Ranker{
		users:   l.matrix("users.weight"),
		items:   l.matrix("items.weight"),
		history: l.matrix("history.weight"),
		tags:    l.matrix("tags.weight"),
		buffers: sync.Pool{New: func() any { return new([]float32) }},
	}
	r.fc1 = l.layer(l.matrix("fc1.weight"), l.vector("fc1.bias"), linear.Options{
		BatchNorm: l.norm("bn1"), Activation: linear.LeakyReLU, NegativeSlope: 0.1,
	})
	r.fc2 = l.layer(l.matrix("fc2.weight"), l.vector("fc2.bias"), linear.Options{Activation: linear.Tanh})

	// With the temperature in its weights, the last layer can apply the sigmoid itself.
	weight, bias := l.matrix("fc3.weight").Convert(tensor.Float32), l.vector("fc3.bias")
	temperature, err := file.Scalar("temperature")
	l.err = cmp.Or(l.err, err)
	for _, values := range [][]float32{tensor.Data[float32](weight), bias} {
		for i := range values {
			values[i] /= float32(temperature)
		}
	}
	r.fc3 = l.layer(weight, bias, linear.Options{InputBatchNorm: l.norm("bn2"), Activation: linear.Sigmoid})
	if l.err != nil {
		return nil, l.err
	}
	return r, nil
}

// A loader keeps its first error, so that Load checks only once.
type loader struct {
	file      *weights.File
	int16Math bool
	err       error
}

func (l *loader) matrix(name string) tensor.Matrix {
	m, err := l.file.Matrix(name)
	l.err = cmp.Or(l.err, err)
	return m
}

func (l *loader) vector(name string) []float32 {
	v, err := l.file.Vector(name)
	l.err = cmp.Or(l.err, err)
	return v
}

func (l *loader) norm(name string) *linear.BatchNorm {
	return &linear.BatchNorm{
		Mean:     l.vector(name + ".running_mean"),
		Variance: l.vector(name + ".running_var"),
		Weight:   l.vector(name + ".weight"),
		Bias:     l.vector(name + ".bias"),
	}
}

func (l *loader) layer(weight tensor.Matrix, bias []float32, opts linear.Options) *linear.Layer {
	opts.Int16Math = l.int16Math
	layer, err := linear.New(weight, bias, &opts)
	l.err = cmp.Or(l.err, err)
	return layer
}
