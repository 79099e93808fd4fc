package kernel

import "github.com/packmul/packmul/internal/memory/view"

// Gemm is the kernel for one instruction set, one type of weights and one width of panel.
type Gemm struct {
	*ISA
	Tiles      *Tiles
	Weights    view.DType // as packed
	Input      view.DType // the type in which tiles read x
	layout     layout
	panelWidth int
	depthBytes int // of one panel in one stream, for each k
}

// Gemm returns the kernel whose panel holds so many outputs with the least to spare, or else the
// widest. With bf16Math, it rounds the weights to bfloat16 if this instruction set can multiply those.
func (isa *ISA) Gemm(weights view.DType, outputs int, bf16Math bool) *Gemm {
	if isa.withoutDot != nil && !bf16Math {
		isa = isa.withoutDot
	}
	set := &isa.widths[0]
	for i := range isa.widths {
		if isa.widths[i].panelWidth >= outputs {
			set = &isa.widths[i]
		}
	}
	g := &Gemm{ISA: isa, Tiles: &set.tilesF32, Weights: weights, Input: view.Float32, layout: words, panelWidth: set.panelWidth}
	switch {
	case isa.withoutDot != nil:
		g.Tiles, g.Weights, g.Input = &set.tilesDot, view.BFloat16, view.BFloat16
	case weights == view.BFloat16:
		g.Tiles, g.layout = &set.tilesBF16, isa.bf16Layout
	case weights == view.Float16:
		g.Tiles, g.layout = &set.tilesF16, halves
	}
	if isa == portable {
		g.layout = rowBlocks
	}
	g.depthBytes = g.Weights.Size() * g.panelWidth / g.streams
	return g
}

// Narrowed returns the same kernel, with the panel that best holds so many outputs.
func (g *Gemm) Narrowed(outputs int) *Gemm {
	return g.Gemm(g.Weights, outputs, g.withoutDot != nil)
}

// PanelWidth returns the number of outputs in a panel of weights.
func (g *Gemm) PanelWidth() int { return g.panelWidth }

// DepthUnit divides every offset along k at which a tile may start.
func (g *Gemm) DepthUnit() int {
	if g.layout == rowBlocks {
		return portableBlock
	}
	return 64 // whole turns of every loop, and whole cache lines of x
}
