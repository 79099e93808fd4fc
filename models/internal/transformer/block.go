package transformer

import (
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/models/internal/seqstate"
	"github.com/packmul/packmul/tensor"
)

// A block is a family.Block with its tensors.
type block struct {
	mixerNorm, mixerOutputNorm, feedForwardNorm, feedForwardOutputNorm norm

	mixer       mixer
	feedForward feedForward
	tail        *tail // or nil
}

type mixer interface {
	// mix may return only the wanted rows, if it is told that no others are needed.
	mix(p *Pass, block int, x tensor.Matrix, onlyWanted bool) branch
	remembers() seqstate.Part
}

type feedForward interface {
	forward(p *Pass, s stream) branch
}

// A branch is a part's result before its last layer, which can then add to the residual stream in the same step.
type branch struct {
	values tensor.Matrix
	last   *projection // nil: the values are the result
}

func (l *loader) block(at string, described family.Block) (b block) {
	b.mixerNorm = l.norm(at, described.MixerNorm, l.Width)
	switch own := described.Mixer.(type) {
	case family.Attention:
		b.mixer = l.attention(at, own)
	case family.Disentangled:
		b.mixer = l.disentangled(at, own)
	case family.Recurrence:
		b.mixer = l.recurrence(at, own)
	}
	b.mixerOutputNorm = l.norm(at, described.MixerOutputNorm, l.Width)
	b.feedForwardNorm = l.norm(at, described.FeedForwardNorm, l.Width)
	switch own := described.FeedForward.(type) {
	case family.PlainFeedForward:
		b.feedForward = l.plainFeedForward(at, own)
	case family.GatedFeedForward:
		b.feedForward = l.gatedFeedForward(at, own)
	case family.Experts:
		b.feedForward = l.experts(at, own)
	case family.WithSharedExpert:
		b.feedForward = l.withSharedExpert(at, own)
	case family.BesideExperts:
		b.feedForward = l.besideExperts(at, own)
	}
	b.feedForwardOutputNorm = l.norm(at, described.FeedForwardOutputNorm, l.Width)
	if described.Tail != nil {
		b.tail = l.tail(at, *described.Tail)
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
	case p.NormsFollow:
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
		p.apply(b.last, x, b.values, linear.Call{Accumulate: true})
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
	if p.NormsFollow || !next.exists() {
		return stream{x, x}
	}
	return stream{x, p.layerInput(&p.normed, x.Rows(), x.Cols())}
}

// firstStream starts from the embedding.
func (p *Pass) firstStream() stream {
	x := p.embed()
	p.perLayerRows = p.embedPerLayer(x)
	if p.NormsFollow {
		return stream{x, x}
	}
	return p.normalized(x, p.stack[0].mixerNorm)
}
