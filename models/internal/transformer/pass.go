package transformer

import (
	"cmp"
	"errors"
	"slices"

	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// MaxPassTokens bounds the tokens that one pass adds to a state, and with them the pass's memory.
const MaxPassTokens = 512

// A Sequence is one text's share of a pass.
type Sequence struct {
	Tokens   []int  // which CheckTokens has passed
	Types    []int  // nil: all are 0
	State    *State // with the tokens that came before. All sequences of a pass have one, or none.
	From, To int    // the tokens whose results are wanted
}

// A SequenceError is a failure of one sequence, as when its state cannot grow. The others may run again.
type SequenceError struct {
	error
	Index int
}

func (e SequenceError) Unwrap() error { return e.error }

// ErrAbandoned ends a run whose results nobody wants any more.
var ErrAbandoned = errors.New("the pass was abandoned")

// A Pass takes tokens of several sequences through a model together, a row for each.
// It is only scratch memory, for one goroutine at a time.
type Pass struct {
	*Model
	// Copy, if it is set, stands in for the layers.
	Copy *Copy
	// IsAbandoned, if it is set, is asked before each block.
	IsAbandoned func() bool
	// Operations and BytesRead add up the arithmetic of all runs, and the weights that they have read.
	Operations, BytesRead float64

	observer  *Copy // which is shown each layer's input
	pool      *pool.Pool
	err       error
	sequences []Sequence
	// For each sequence: its first row, its number of rows, and how many of those are wanted.
	starts, lengths, wanted []int
	positions               []int // of each row
	errs                    []error
	caches                  []*nn.Cache

	stream, added, logits Buffer
	normed, wide          inputBuffer
}

// check keeps a run's first error. The operators check their own arguments, so later ones do no harm.
func (p *Pass) check(err error) { p.err = cmp.Or(p.err, err) }

// Run returns the wanted rows, in order: logits if the model was loaded to generate, and otherwise its last
// hidden states. They are valid until the next run. After an error, each state is as it was before.
func (p *Pass) Run(sequences []Sequence, threads *pool.Pool) (tensor.Matrix, error) {
	p.start(sequences, threads)
	s := p.firstStream(p.embed())
	for i := 0; i < len(p.stack) && p.err == nil; i++ {
		s = p.runBlock(i, s)
		if p.IsAbandoned != nil && p.IsAbandoned() {
			p.check(ErrAbandoned)
		}
	}
	x := s.sum
	p.normalize(x, x, p.finalNorm)
	if p.head != nil && p.err == nil {
		logits := p.logits.Matrix(x.Rows(), p.Vocabulary)
		p.project(p.head, logits, x)
		x = logits
	}
	p.err = cmp.Or(p.checkFiles(), p.err)
	p.settleStates()
	return x, p.err
}

func (p *Pass) start(sequences []Sequence, threads *pool.Pool) {
	p.sequences = sequences
	p.pool = threads
	p.err = nil
	p.starts, p.lengths, p.wanted = p.starts[:0], p.lengths[:0], p.wanted[:0]
	p.positions = p.positions[:0]
	for _, s := range sequences {
		p.starts = append(p.starts, len(p.positions))
		p.lengths = append(p.lengths, len(s.Tokens))
		p.wanted = append(p.wanted, s.To-s.From)
		p.positions = p.embedding.appendPositions(p.positions, s)
	}
}

// settleStates counts a run's tokens in the states, or after an error takes them out again.
func (p *Pass) settleStates() {
	for _, s := range p.sequences {
		switch {
		case s.State == nil:
		case p.err == nil:
			s.State.length += len(s.Tokens)
		case s.State.rewindMemories(s.State.length) != nil:
			s.State.Close() // so that it fails by itself in the next run
		}
	}
	p.sequences = nil
	clear(p.caches)
}

// forEachSequence shares the sequences among the threads.
func (p *Pass) forEachSequence(work func(i int) error) {
	p.errs = slices.Grow(p.errs[:0], len(p.sequences))[:len(p.sequences)]
	p.check(p.pool.For(len(p.sequences), func(i, _ int) { p.errs[i] = work(i) }))
	for i, err := range p.errs {
		if err != nil {
			p.check(SequenceError{err, i})
		}
	}
}

func (p *Pass) rowsOf(sequence int, m tensor.Matrix) tensor.Matrix {
	return Rows(m, p.starts[sequence], p.lengths[sequence])
}

func (p *Pass) hasUnwanted() bool { return !slices.Equal(p.wanted, p.lengths) }

// wantsOnlyEnds reports whether each sequence's wanted tokens are its last.
func (p *Pass) wantsOnlyEnds() bool {
	return !slices.ContainsFunc(p.sequences, func(s Sequence) bool { return s.To < len(s.Tokens) })
}

// keepWanted moves the wanted rows to the top of m, and returns them.
func (p *Pass) keepWanted(m tensor.Matrix) tensor.Matrix {
	kept := 0
	for i, s := range p.sequences {
		for row := p.starts[i] + s.From; row < p.starts[i]+s.To; row++ {
			if kept < row {
				p.check(m.ReadRows(Rows(m, kept, 1), row))
			}
			kept++
		}
	}
	return Rows(m, 0, kept)
}
