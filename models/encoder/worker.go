package encoder

import (
	"errors"
	"math"
	"math/bits"
	"slices"

	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/pool"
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
	pooled := w.pooled.Matrix(len(w.batch), len(w.poolings)*width)
	row := 0
	for i, s := range w.sequences[:len(w.batch)] {
		for j, pooling := range w.poolings {
			into := pooled.Slice(i, i+1, j*width, (j+1)*width)
			if err := w.pool(into, transformer.Rows(states, row, s.To-s.From), pooling, s.From, threads); err != nil {
				return err
			}
		}
		row += s.To - s.From
	}
	finished, err := w.pass.Finish(pooled, w.stages)
	if err != nil {
		return err
	}
	w.results = w.results[:0]
	for i := range w.batch {
		w.results = append(w.results, slices.Clone(transformer.Row(finished, i)[:w.dimensions]))
	}
	return nil
}

func (w *worker) describeBatch() {
	w.sequences = w.sequences[:0]
	rows, wanted := 0, 0
	for _, text := range w.batch {
		s := transformer.Sequence{Tokens: text.tokens, Types: text.types}
		s.From, s.To = w.pooledTokens(text)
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
