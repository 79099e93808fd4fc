package transformer

import (
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

// A block is a mixer and a feed-forward part, each of which adds to the residual stream.
//
// In a description, its parts have only names and sizes. Loading one returns a copy that has its tensors too.
type block struct {
	blockNorms
	mixer       mixer
	feedForward feedForward
}

// blockNorms come before each branch, or after its sum. An output norm comes between a branch and its sum.
type blockNorms struct{ mixerNorm, mixerOutputNorm, feedForwardNorm, feedForwardOutputNorm norm }

// A mixer lets each token see others.
type mixer interface {
	load(l *loader, at string) mixer
	// mix may return only the wanted rows, if it is told that no others are needed.
	mix(p *Pass, block int, x tensor.Matrix, onlyWanted bool) branch
	// newMemory returns what a sequence remembers of its tokens here, or nil if that is nothing.
	newMemory(dtype tensor.DType) (memory, error)
	// memoryCost returns the most that such a memory holds.
	memoryCost(dtype tensor.DType) (Cost, error)
}

// A feedForward part works on each token by itself.
type feedForward interface {
	load(l *loader, at string) feedForward
	forward(p *Pass, x tensor.Matrix) branch
}

// A branch is a part's result before its last layer, which can then add to the residual stream in the same step.
type branch struct {
	values tensor.Matrix
	last   *projection
}

func (b block) load(l *loader, at string) block {
	b.mixerNorm = l.norm(at, b.mixerNorm, l.Width)
	b.mixer = b.mixer.load(l, at)
	b.mixerOutputNorm = l.norm(at, b.mixerOutputNorm, l.Width)
	b.feedForwardNorm = l.norm(at, b.feedForwardNorm, l.Width)
	b.feedForward = b.feedForward.load(l, at)
	b.feedForwardOutputNorm = l.norm(at, b.feedForwardOutputNorm, l.Width)
	return b
}

// runBlock returns the residual stream after a block. After the last, that has only the wanted rows.
func (p *Pass) runBlock(i int, x tensor.Matrix) tensor.Matrix {
	b := &p.stack[i]
	onlyWanted := i == len(p.stack)-1 && p.hasUnwanted()
	mixed := b.mixer.mix(p, i, p.branchInput(x, b.mixerNorm), onlyWanted)
	if onlyWanted {
		if mixed.values.Rows() == x.Rows() {
			mixed.values = p.keepWanted(mixed.values)
		}
		x = p.keepWanted(x)
	}
	p.addBranch(x, mixed, b.mixerOutputNorm, b.mixerNorm)
	fed := b.feedForward.forward(p, p.branchInput(x, b.feedForwardNorm))
	p.addBranch(x, fed, b.feedForwardOutputNorm, b.feedForwardNorm)
	return x
}

func (p *Pass) branchInput(x tensor.Matrix, n norm) tensor.Matrix {
	if p.normsFollow || !n.exists() {
		return x
	}
	y := p.normed.Matrix(x.Rows(), x.Cols())
	p.normalize(y, x, n)
	return y
}

func (p *Pass) addBranch(x tensor.Matrix, b branch, outputNorm, sumNorm norm) {
	if outputNorm.exists() {
		y := p.normed.Matrix(x.Rows(), x.Cols())
		p.project(b.last, y, b.values)
		p.normalize(y, y, outputNorm)
		p.check(nn.Add(x, x, y, p.pool))
	} else {
		p.accumulate(b.last, x, b.values)
	}
	if p.normsFollow {
		p.normalize(x, x, sumNorm)
	}
}
