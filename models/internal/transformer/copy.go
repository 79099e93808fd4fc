package transformer

import (
	"errors"

	"github.com/packmul/packmul/internal/coarse"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// A Copy is a model's layers at about 4 bits a weight. A pass on it gives only guesses.
// It is for one goroutine at a time.
type Copy struct {
	Bytes int64 // once it is whole

	model     *Model
	sample    []int           // nil once the layers have seen it
	layers    []*coarse.Layer // in the order of Model.projections
	filled    int
	workspace coarse.Workspace
	halves    Buffer
}

// NewCopy returns a copy that takes no memory yet, or nil if this CPU has no kernel for one.
// The sample is the tokens of a short text.
func (m *Model) NewCopy(sample []int) *Copy {
	if coarse.Kernel() == "" {
		return nil
	}
	c := &Copy{model: m}
	if m.CheckTokens(sample, nil) == nil {
		c.sample = sample[:min(len(sample), m.Context)]
	}
	for _, p := range m.projections {
		activation := p.activation
		if p.gated {
			activation = linear.None
		}
		layer := coarse.New(p.layer, p.bias, activation)
		c.layers = append(c.layers, layer)
		c.Bytes += int64(layer.Bytes())
	}
	return c
}

// IsWhole reports whether a pass can use the copy.
func (c *Copy) IsWhole() bool { return c.filled == len(c.layers) }

// Grow works on the copy for a few milliseconds. Its first step takes longer, unless isWanted ends it early.
func (c *Copy) Grow(threads *pool.Pool, isWanted func() bool) error {
	if len(c.sample) > 1 {
		return c.observe(threads, isWanted)
	}
	next := c.layers[c.filled]
	err := next.Fill(&c.workspace, threads)
	if next.IsFilled() {
		c.filled++
	}
	return err
}

// observe shows the layers which of their inputs are large, so that they can round those weights more finely.
func (c *Copy) observe(threads *pool.Pool, isWanted func() bool) error {
	pass := Pass{Model: c.model, observer: c, IsAbandoned: isWanted}
	_, err := pass.Run([]Sequence{{Tokens: c.sample, To: len(c.sample)}}, threads)
	if errors.Is(err, ErrAbandoned) {
		return nil
	}
	c.sample = nil
	return err
}

func (c *Copy) forward(w *projection, y, x tensor.Matrix, call linear.Call) error {
	layer := c.layers[w.index]
	if !w.gated {
		return layer.Forward(&c.workspace, y, x, call)
	}
	halves := c.halves.Matrix(y.Rows(), 2*y.Cols())
	if err := layer.Forward(&c.workspace, halves, x, linear.Call{Pool: call.Pool}); err != nil {
		return err
	}
	return nn.Gate(y, columns(halves, 0, y.Cols()), columns(halves, y.Cols(), y.Cols()), w.activation, call.Pool)
}

// Close frees the copy.
func (c *Copy) Close() {
	for _, layer := range c.layers {
		layer.Close()
	}
	c.filled = 0
}
