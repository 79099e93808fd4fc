package transformer

import (
	"cmp"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// A Sequence is one text's share of a pass.
type Sequence struct {
	Tokens   []int       // which CheckTokens has passed
	Types    []int       // nil: all are 0
	Caches   []*nn.Cache // by block, with the tokens that came before. All sequences of a pass have them, or none.
	From, To int         // the tokens whose results are wanted
}

// A Pass takes tokens of several sequences through a model together, a row for each.
// It is only scratch memory, for one goroutine at a time.
type Pass struct {
	*Model
	// Operations and BytesRead add up the arithmetic of all runs, and the weights that they have read.
	Operations, BytesRead float64
	// Culprit is the sequence whose cache could not grow in the last run, or −1.
	Culprit int

	pool                               *pool.Pool
	err                                error
	sequences                          []Sequence
	lengths, wanted, positions, starts []int
	errs                               []error
	caches                             []*nn.Cache
	state, normed, wide, logits        Buffer
}

// A Buffer is memory for a matrix, which is reused.
type Buffer []float32

// Matrix views the buffer, with no particular content.
func (b *Buffer) Matrix(rows, cols int) tensor.Matrix {
	*b = slices.Grow((*b)[:0], rows*cols)[:rows*cols]
	return tensor.Of(rows, cols, *b)
}

// Rows views some of a matrix's rows.
func Rows(m tensor.Matrix, first, count int) tensor.Matrix {
	return m.Slice(first, first+count, 0, m.Cols())
}

// Row returns a row of a contiguous float32 matrix.
func Row(m tensor.Matrix, i int) []float32 { return tensor.Data[float32](Rows(m, i, 1)) }

func columns(m tensor.Matrix, first, count int) tensor.Matrix {
	return m.Slice(0, m.Rows(), first, first+count)
}

// do keeps a run's first error. The operators check their own arguments, so later ones do no harm.
func (p *Pass) do(err error) { p.err = cmp.Or(p.err, err) }

// Run returns the wanted rows, in order: logits if the model was loaded to generate, and
// otherwise its last states. They are valid until the next run. After an error, caches may have grown.
func (p *Pass) Run(sequences []Sequence, threads *pool.Pool) (tensor.Matrix, error) {
	p.sequences, p.pool, p.err, p.Culprit = sequences, threads, nil, -1
	x := p.embed()
	for i := 0; i < len(p.stack) && p.err == nil; i++ {
		x = p.runBlock(i, x)
	}
	p.normalize(x, x, p.finalNorm)
	if p.head != nil && p.err == nil {
		logits := p.logits.Matrix(x.Rows(), p.Vocabulary)
		p.apply(p.head, logits, x, false)
		x = logits
	}
	p.sequences = nil
	return x, p.err
}

func (p *Pass) runBlock(i int, x tensor.Matrix) tensor.Matrix {
	b := &p.stack[i]
	mixed := p.attend(i, p.branchInput(x, b.attentionNorm))
	if mixed.Rows() < x.Rows() {
		x = p.keepWanted(x)
	}
	p.join(x, b.output, mixed, b.attentionOutputNorm, b.attentionNorm)

	input := p.branchInput(x, b.feedForwardNorm)
	hidden := p.wide.Matrix(x.Rows(), b.up.Out())
	p.apply(b.up, hidden, input, false)
	if p.gated {
		gate := columns(hidden, 0, p.hidden)
		p.do(nn.Gate(gate, gate, columns(hidden, p.hidden, p.hidden), p.activation, p.pool))
		hidden = gate
	}
	p.join(x, b.down, hidden, b.feedForwardOutputNorm, b.feedForwardNorm)
	return x
}

func (p *Pass) branchInput(x tensor.Matrix, n norm) tensor.Matrix {
	if p.normsFollow || n.gain == nil {
		return x
	}
	y := p.normed.Matrix(x.Rows(), x.Cols())
	p.normalize(y, x, n)
	return y
}

// join adds a branch's last layer to x.
func (p *Pass) join(x tensor.Matrix, layer *linear.Layer, input tensor.Matrix, outputNorm, sumNorm norm) {
	if outputNorm.gain == nil {
		p.apply(layer, x, input, true)
	} else {
		y := p.normed.Matrix(x.Rows(), x.Cols())
		p.apply(layer, y, input, false)
		p.normalize(y, y, outputNorm)
		p.do(nn.Add(x, x, y, p.pool))
	}
	if p.normsFollow {
		p.normalize(x, x, sumNorm)
	}
}

// apply computes y = x·Wᵀ + b, or adds that to y.
func (p *Pass) apply(layer *linear.Layer, y, x tensor.Matrix, accumulates bool) {
	if x.Rows() == 0 {
		return
	}
	p.do(layer.ForwardWith(y, x, linear.Call{Pool: p.pool, Accumulate: accumulates}))
	p.Operations += 2 * float64(x.Rows()) * float64(layer.In()) * float64(layer.Out())
	p.BytesRead += float64(p.packedBytes[layer])
}

func (p *Pass) normalize(y, x tensor.Matrix, n norm) {
	switch {
	case n.gain == nil:
	case p.norm == rmsNorm || p.norm == rmsNormFromOne:
		p.do(nn.RMSNorm(y, x, n.gain, p.epsilon, p.pool))
	default:
		p.do(nn.LayerNorm(y, x, n.gain, n.bias, p.epsilon, p.pool))
	}
}

// keepWanted moves the wanted rows to the top of m, and returns them.
func (p *Pass) keepWanted(m tensor.Matrix) tensor.Matrix {
	kept, start := 0, 0
	for _, s := range p.sequences {
		for row := start + s.From; row < start+s.To; row++ {
			if kept < row {
				p.do(m.ReadRows(Rows(m, kept, 1), row))
			}
			kept++
		}
		start += len(s.Tokens)
	}
	return Rows(m, 0, kept)
}
