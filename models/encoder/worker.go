package encoder

import (
	"cmp"
	"errors"
	"math"
	"math/bits"
	"slices"

	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

var errNotFinite = errors.New("its result is not finite; the model's weights may be damaged")

func isFinite(values []float32) bool {
	return !slices.ContainsFunc(values, func(v float32) bool {
		return math.IsNaN(float64(v)) || math.IsInf(float64(v), 0)
	})
}

// A worker takes one batch at a time through the model.
type worker struct {
	*pipeline
	pass       transformer.Pass
	roundsRows bool // whether each new number of rows costs the backend something

	batch     []item
	results   [][]float32
	sequences []transformer.Sequence
	pooled    transformer.Buffer
	shares    []float32
}

// isAbandoned reports whether every call in the batch has ended.
func (w *worker) isAbandoned() bool {
	return !slices.ContainsFunc(w.batch, func(text item) bool { return !text.call.hasEnded.Load() })
}

func (w *worker) run(threads *pool.Pool) error {
	if len(w.batch) == 0 {
		return nil
	}
	w.describeBatch()
	defer clear(w.sequences)
	states, err := w.pass.Run(w.sequences, threads)
	if err != nil {
		return err
	}
	width := states.Cols()
	vectors := w.pooled.Matrix(len(w.batch), len(w.poolings)*width)
	w.results = append(w.results[:0], make([][]float32, len(w.batch))...)
	row := 0
	for i, s := range w.sequences[:len(w.batch)] {
		own := transformer.Rows(states, row, s.To-s.From)
		row += own.Rows()
		if w.batch[i].output != pooled {
			w.results[i], err = w.eachToken(w.batch[i].output, own)
		}
		for j := 0; j < len(w.poolings) && err == nil; j++ {
			err = w.pool(vectors.Slice(i, i+1, j*width, (j+1)*width), own, w.poolings[j], s.From, threads)
		}
		if err != nil {
			return err
		}
	}
	finished, err := w.pass.Finish(vectors, w.stages)
	if err != nil {
		return err
	}
	for i, text := range w.batch {
		if text.output == pooled {
			w.results[i] = slices.Clone(transformer.Row(finished, i)[:w.dimensions])
		}
	}
	return nil
}

// eachToken returns a text's states or logits, one token after another.
func (w *worker) eachToken(wanted output, states tensor.Matrix) (values []float32, err error) {
	if wanted == eachTokensLogits {
		states, err = w.pass.Finish(states, w.pass.TokenHead)
	}
	values = make([]float32, states.Rows()*states.Cols())
	return values, cmp.Or(err, states.ReadRows(tensor.Of(states.Rows(), states.Cols(), values), 0))
}

func (w *worker) describeBatch() {
	w.sequences = w.sequences[:0]
	rows, wanted := 0, 0
	for _, text := range w.batch {
		s := transformer.Sequence{Tokens: text.tokens, Types: text.types}
		s.To = len(s.Tokens)
		if text.output == pooled {
			s.From, s.To = w.pooledTokens(text)
		}
		w.sequences = append(w.sequences, s)
		rows += len(s.Tokens)
		wanted += s.To - s.From
	}
	if !w.roundsRows {
		return
	}
	for filler := roundRows(rows) - rows; filler > 0; filler -= w.pass.Context {
		s := transformer.Sequence{Tokens: make([]int, min(filler, w.pass.Context))}
		if wanted == rows {
			s.To = len(s.Tokens)
		}
		w.sequences = append(w.sequences, s)
	}
}

// roundRows leaves four sizes for each doubling, since oneDNN makes a primitive for each size.
func roundRows(rows int) int {
	step := max(4, 1<<bits.Len(uint(rows-1))/8)
	return (rows + step - 1) / step * step
}
