package transformer

import (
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

// A stream is the residual stream, and what the next branch reads of it.
type stream struct{ sum, input tensor.Matrix }

// runBlock returns the stream after a block. After the last, that has only the wanted rows.
func (p *Pass) runBlock(i int, s stream) stream {
	b := &p.stack[i]
	isLast := i == len(p.stack)-1
	onlyWanted := isLast && p.hasUnwanted()
	mixed := b.mixer.mix(p, i, s.input, onlyWanted)
	if onlyWanted {
		if mixed.values.Rows() == s.sum.Rows() {
			mixed.values = p.keepWanted(mixed.values)
		}
		s.sum = p.keepWanted(s.sum)
	}
	between, after := b.feedForwardNorm, norm{}
	switch {
	case p.normsFollow:
		between, after = b.mixerNorm, b.feedForwardNorm
	case !isLast:
		after = p.stack[i+1].mixerNorm
	}
	s = p.addBranch(s.sum, mixed, b.mixerOutputNorm, between)
	return p.addBranch(s.sum, b.feedForward.forward(p, s.input), b.feedForwardOutputNorm, after)
}

// addBranch adds within the branch's last layer if it can, and otherwise within the norm that follows.
func (p *Pass) addBranch(x tensor.Matrix, b branch, outputNorm, next norm) stream {
	if !outputNorm.exists() {
		p.accumulate(b.last, x, b.values)
		s := p.streamOf(x, next)
		p.normalize(s.input, x, next)
		return s
	}
	term := p.added.Matrix(x.Rows(), x.Cols())
	p.project(b.last, term, b.values)
	p.normalize(term, term, outputNorm)
	s := p.streamOf(x, next)
	p.addAndNormalize(s.input, x, term, next)
	return s
}

// streamOf says where the result of the next norm goes.
func (p *Pass) streamOf(x tensor.Matrix, next norm) stream {
	if p.normsFollow || !next.exists() {
		return stream{x, x}
	}
	return stream{x, p.layerInput(&p.normed, x.Rows(), x.Cols())}
}

// firstStream starts from the embedding.
func (p *Pass) firstStream(x tensor.Matrix) stream {
	if p.normsFollow {
		return stream{x, x}
	}
	s := p.streamOf(x, p.stack[0].mixerNorm)
	p.normalize(s.input, x, p.stack[0].mixerNorm)
	return s
}
