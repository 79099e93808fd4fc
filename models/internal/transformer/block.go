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
	tail        *tail // or nil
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
	forward(p *Pass, s stream) branch
}

// A branch is a part's result before its last layer, which can then add to the residual stream in the same step.
type branch struct {
	values tensor.Matrix
	last   *projection // nil: the values are the result
}

func (b block) load(l *loader, at string) block {
	b.mixerNorm = l.norm(at, b.mixerNorm, l.Width)
	b.mixer = b.mixer.load(l, at)
	b.mixerOutputNorm = l.norm(at, b.mixerOutputNorm, l.Width)
	b.feedForwardNorm = l.norm(at, b.feedForwardNorm, l.Width)
	b.feedForward = b.feedForward.load(l, at)
	b.feedForwardOutputNorm = l.norm(at, b.feedForwardOutputNorm, l.Width)
	if b.tail != nil {
		b.tail = b.tail.load(l, at)
	}
	return b
}

// A stream is the residual stream, and what the next branch reads of it.
type stream struct{ sum, input tensor.Matrix }

// runBlock returns the stream after a block. From the one at which the pass narrows, that has only the wanted rows.
func (p *Pass) runBlock(i int, s stream) stream {
	b := &p.stack[i]
	onlyWanted := i == p.narrowsAt
	mixed := b.mixer.mix(p, i, s.input, onlyWanted)
	if onlyWanted {
		if mixed.values.Rows() == s.sum.Rows() {
			mixed.values = p.keepWanted(mixed.values)
		}
		s.sum = p.narrow(s.sum)
	}
	between, after := b.feedForwardNorm, norm{}
	switch {
	case p.normsFollow:
		between, after = b.mixerNorm, b.feedForwardNorm
	case i+1 < len(p.stack):
		after = p.stack[i+1].mixerNorm
	}
	s = p.addBranch(s.sum, mixed, b.mixerOutputNorm, between)
	fed := b.feedForward.forward(p, s)
	if b.tail == nil {
		return p.addBranch(s.sum, fed, b.feedForwardOutputNorm, after)
	}
	p.addBranch(s.sum, fed, b.feedForwardOutputNorm, norm{})
	b.tail.apply(p, i, s.sum)
	return p.normalized(s.sum, after)
}

// addBranch adds within the branch's last layer if it can, and otherwise within the norm that follows.
func (p *Pass) addBranch(x tensor.Matrix, b branch, outputNorm, next norm) stream {
	if b.last != nil && !outputNorm.exists() {
		p.accumulate(b.last, x, b.values)
		return p.normalized(x, next)
	}
	term := p.valuesOf(b)
	p.normalize(term, term, outputNorm)
	s := p.streamOf(x, next)
	p.addAndNormalize(s.input, x, term, next)
	return s
}

// valuesOf takes a branch through its last layer.
func (p *Pass) valuesOf(b branch) tensor.Matrix {
	if b.last == nil {
		return b.values
	}
	y := p.added.Matrix(b.values.Rows(), p.Width)
	p.project(b.last, y, b.values)
	return y
}

func (p *Pass) normalized(x tensor.Matrix, next norm) stream {
	s := p.streamOf(x, next)
	p.normalize(s.input, x, next)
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
func (p *Pass) firstStream() stream {
	x := p.embed()
	p.perLayerRows = p.embedPerLayer(x)
	if p.normsFollow {
		return stream{x, x}
	}
	return p.normalized(x, p.stack[0].mixerNorm)
}
