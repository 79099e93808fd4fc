// Package coarse holds a copy of a model's layers at 4.5 bits a weight, from which a decoder guesses its next tokens.
// No result ever comes from it.
package coarse

import (
	"errors"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// A Copy is for one goroutine at a time.
type Copy struct {
	Layers *transformer.Layers // for a pass, once the copy is whole
	Bytes  int64               // by then

	model  *transformer.Model
	sample []int // nil once the layers have seen it
	layers []*layer
	filled int
}

// NewCopy returns a copy that takes no memory yet, or nil if this CPU has no kernel for one.
// The sample is the tokens of a short text.
func NewCopy(m *transformer.Model, sample []int) *Copy {
	if kernels() == nil {
		return nil
	}
	c, shared := &Copy{model: m}, new(workspace)
	if m.CheckTokens(sample, nil) == nil {
		c.sample = sample[:min(len(sample), m.Context)]
	}
	c.Layers = m.Substitute(func(exact *linear.Layer, bias []float32, then linear.Activation) transformer.Layer {
		own := newLayer(exact, bias, then, shared)
		c.layers = append(c.layers, own)
		c.Bytes += int64(own.bytes())
		return own
	})
	return c
}

// TileRows returns how many rows the copy multiplies as it reads its weights once.
func (c *Copy) TileRows() int { return c.layers[0].kernels.Rows() }

// IsWhole reports whether a pass can use the copy.
func (c *Copy) IsWhole() bool { return c.filled == len(c.layers) }

// Grow works on the copy for a few milliseconds. Its first step takes longer, unless isWanted ends it early.
func (c *Copy) Grow(threads *pool.Pool, isWanted func() bool) error {
	if len(c.sample) > 1 {
		return c.observe(threads, isWanted)
	}
	next := c.layers[c.filled]
	err := next.fill(threads)
	if next.isFilled() {
		c.filled++
	}
	return err
}

// An observer is an exact layer that shows its input to its copy.
type observer struct {
	copy   *layer
	tokens int
}

func (o observer) ForwardWith(y, x tensor.Matrix, call linear.Call) error {
	if x.Rows() == o.tokens { // an expert sees too few
		o.copy.observe(transformer.Rows(x, 1, x.Rows()-1)) // a text's first token is unlike the others
	}
	return o.copy.exact.ForwardWith(y, x, call)
}

// observe shows the layers which of their inputs are large, so that they can round those weights more finely.
func (c *Copy) observe(threads *pool.Pool, isWanted func() bool) error {
	next := 0
	observers := c.model.Substitute(func(*linear.Layer, []float32, linear.Activation) transformer.Layer {
		next++
		return observer{c.layers[next-1], len(c.sample)}
	})
	pass := transformer.Pass{Model: c.model, StandIns: observers, IsAbandoned: isWanted}
	_, err := pass.Run([]transformer.Sequence{{Tokens: c.sample, To: len(c.sample)}}, threads)
	if errors.Is(err, transformer.ErrAbandoned) {
		return nil
	}
	c.sample = nil
	return err
}

// Close frees the copy.
func (c *Copy) Close() {
	for _, own := range c.layers {
		own.close()
	}
	c.filled = 0
}
