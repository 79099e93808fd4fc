package transformer

import (
	"cmp"
	"errors"
	"slices"

	"github.com/packmul/packmul/models/internal/seqstate"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// A Sequence is one text's share of a pass.
type Sequence struct {
	Tokens   []int           // which CheckTokens has passed
	Types    []int           // nil: all are 0
	State    *seqstate.State // with the tokens that came before. All sequences of a pass have one, or none.
	From, To int             // the tokens whose results are wanted

	// A recurrence can go back only where it has been told beforehand. Tentative counts the state's last tokens,
	// once it has these, that may be taken back. Marks are the lengths from which later texts are likely to go on.
	Tentative int
	Marks     []int

	// Leaves makes the last few Tokens other choices for some of the rest. For each, it says how many of those come
	// before it, from the fewest. The state keeps no leaf. Such a sequence is alone in its pass, and wants all its
	// rows.
	Leaves []int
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
	// StandIns, if it is set, replaces the model's layers.
	StandIns *Layers
	// IsAbandoned, if it is set, is asked before each block.
	IsAbandoned func() bool
	// Operations and BytesRead add up the arithmetic of all runs, and the weights that they have read.
	Operations, BytesRead float64

	pool      *pool.Pool
	err       error
	sequences []Sequence
	// For each sequence: its first row, its number of rows, and how many of those are wanted.
	starts, lengths, wanted []int
	narrowsAt               int   // the block after whose mixer only the wanted rows go on, or −1
	counts                  []int // lengths, and from then on wanted
	positions               []int // of each row
	perLayerRows            tensor.Matrix
	errs                    []error
	caches                  []*nn.Cache

	stream, added, logits, perLayerBuffer Buffer
	normed, wide                          inputBuffer
	scratch                               []Buffer   // for each sequence, or for each thread
	lent                                  []Buffer   // by block
	leaves                                []leafRows // by block
	experts                               expertScratch
}

// check keeps a run's first error. The operators check their own arguments, so later ones do no harm.
func (p *Pass) check(err error) { p.err = cmp.Or(p.err, err) }

// Run returns the wanted rows, in order: logits if the model was loaded to generate, and otherwise its last
// hidden states. They are valid until the next run. After an error, each state is as it was before.
func (p *Pass) Run(sequences []Sequence, threads *pool.Pool) (tensor.Matrix, error) {
	p.start(sequences, threads)
	s := p.firstStream()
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
		p.capLogits(logits)
		x = logits
	}
	p.err = cmp.Or(p.CheckFiles(), p.err)
	p.settleStates()
	return x, p.err
}

func (p *Pass) capLogits(logits tensor.Matrix) {
	if p.LogitCap != 0 {
		p.check(nn.Scale(logits, logits, 1/p.LogitCap, p.pool))
		p.check(nn.Tanh(logits, logits, p.pool))
		p.check(nn.Scale(logits, logits, p.LogitCap, p.pool))
	}
}

var errNotLong = errors.New("the text has outgrown its state's frequencies, and must be read again as a long one")

func (p *Pass) start(sequences []Sequence, threads *pool.Pool) {
	p.sequences = sequences
	p.pool = threads
	p.err = nil
	p.starts, p.lengths, p.wanted = p.starts[:0], p.lengths[:0], p.wanted[:0]
	p.positions = p.positions[:0]
	for i, s := range sequences {
		if p.IsLong(s.State.Len()+s.trunk()) && !p.isLong(s) {
			p.check(SequenceError{errNotLong, i})
		}
		p.starts = append(p.starts, len(p.positions))
		p.lengths = append(p.lengths, len(s.Tokens))
		p.wanted = append(p.wanted, s.To-s.From)
		p.positions = p.embedding.appendPositions(p.positions, s)
	}
	p.counts = p.lengths
	switch {
	case slices.Equal(p.wanted, p.lengths):
		p.narrowsAt = -1
	case p.wantsOnlyEnds(): // no later token reads anything of the blocks that share
		p.narrowsAt = len(p.stack) - 1 - p.SharingBlocks
	default:
		p.narrowsAt = len(p.stack) - 1
	}
}

func (p *Pass) isLong(s Sequence) bool {
	if s.State == nil {
		return p.IsLong(len(s.Tokens))
	}
	return s.State.IsLong
}

// tokens returns how many the pass has.
func (p *Pass) tokens() int {
	last := len(p.starts) - 1
	return p.starts[last] + p.lengths[last]
}

// settleStates counts a run's tokens in the states, or after an error takes them out again.
func (p *Pass) settleStates() {
	for _, s := range p.sequences {
		switch {
		case s.State == nil:
		case p.err == nil:
			s.State.Settle(s.trunk())
		default:
			s.State.Undo()
		}
	}
	p.sequences = nil
	clear(p.caches)
}

// forEachSequence shares the sequences among the threads.
func (p *Pass) forEachSequence(work func(i int) error) {
	p.check(p.firstError(len(p.sequences), func(i, _ int) error {
		if err := work(i); err != nil {
			return SequenceError{err, i}
		}
		return nil
	}))
}

// firstError shares so many items of work among the threads.
func (p *Pass) firstError(count int, work func(i, worker int) error) error {
	p.errs = slices.Grow(p.errs[:0], count)[:count]
	if err := p.pool.For(count, func(i, worker int) { p.errs[i] = work(i, worker) }); err != nil {
		return err
	}
	return cmp.Or(p.errs...)
}

func (p *Pass) needScratch(count int) {
	p.scratch = append(p.scratch, make([]Buffer, max(0, count-len(p.scratch)))...)
}

func (p *Pass) rowsOf(sequence int, m tensor.Matrix) tensor.Matrix {
	return Rows(m, p.starts[sequence], p.lengths[sequence])
}

// wantsOnlyEnds reports whether each sequence's wanted tokens are its last.
func (p *Pass) wantsOnlyEnds() bool {
	return !slices.ContainsFunc(p.sequences, func(s Sequence) bool { return s.To < len(s.Tokens) })
}

// keepWanted moves the wanted rows to the top of m, and returns them.
func (p *Pass) keepWanted(m tensor.Matrix) tensor.Matrix {
	kept := 0
	for i, s := range p.sequences {
		for row := p.starts[i] + s.From; row < p.starts[i]+s.To; row++ {
			if kept < row && m.Cols() > 0 {
				p.check(m.ReadRows(Rows(m, kept, 1), row))
			}
			kept++
		}
	}
	return Rows(m, 0, kept)
}

// narrow leaves only the wanted rows of the stream, which it returns, and of all that later blocks read by row.
func (p *Pass) narrow(x tensor.Matrix) tensor.Matrix {
	kept := p.positions[:0]
	for i, s := range p.sequences {
		kept = append(kept, p.positions[p.starts[i]+s.From:p.starts[i]+s.To]...)
	}
	p.positions = kept
	p.counts = p.wanted
	if p.PerLayerSize > 0 {
		p.perLayerRows = p.keepWanted(p.perLayerRows)
	}
	return p.keepWanted(x)
}
