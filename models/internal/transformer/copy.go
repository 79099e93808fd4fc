package transformer

import (
	"github.com/packmul/packmul/internal/coarse"
	"github.com/packmul/packmul/pool"
)

// A Copy is a model's layers at about 4 bits a weight. A pass on it gives only guesses.
// It is for one goroutine at a time.
type Copy struct {
	Bytes int64 // once it is whole

	layers    []*coarse.Layer // in the order of Model.projections
	filled    int
	workspace coarse.Workspace
}

// NewCopy returns a copy that takes no memory yet, or nil if this CPU has no kernel for one.
func (m *Model) NewCopy() *Copy {
	if coarse.Kernel() == "" {
		return nil
	}
	c := &Copy{}
	for _, p := range m.projections {
		layer := coarse.New(p.layer, p.bias, p.activation)
		c.layers = append(c.layers, layer)
		c.Bytes += int64(layer.Bytes())
	}
	return c
}

// IsWhole reports whether a pass can use the copy.
func (c *Copy) IsWhole() bool { return c.filled == len(c.layers) }

// Grow works on the copy for a few milliseconds.
func (c *Copy) Grow(threads *pool.Pool) error {
	next := c.layers[c.filled]
	err := next.Fill(&c.workspace, threads)
	if next.IsFilled() {
		c.filled++
	}
	return err
}

// Close frees the copy.
func (c *Copy) Close() {
	for _, layer := range c.layers {
		layer.Close()
	}
	c.filled = 0
}
