package encoder

import (
	"errors"
	"math"
	"math/bits"
	"slices"

	"github.com/packmul/packmul/matmul"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

var errNotFinite = errors.New("its result is not finite; the model's weights may be damaged")

func isFinite(values []float32) bool {
	return !slices.ContainsFunc(values, func(v float32) bool { return v-v != 0 })
}

// A worker takes one batch at a time through the model.
type worker struct {
	*recipe
	pass       transformer.Pass
	roundsRows bool // whether each new number of rows costs the backend something

	batch     []item
	results   [][]float32
	sequences []transformer.Sequence
	pooled    transformer.Buffer
	shares    []float32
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

// describeBatch asks only for the rows that pooling reads, so that the last block can skip the others.
func (w *worker) describeBatch() {
	w.sequences = w.sequences[:0]
	rows, wanted := 0, 0
	for _, text := range w.batch {
		s := transformer.Sequence{Tokens: text.tokens, Types: text.types, From: text.skipped, To: len(text.tokens)}
		switch {
		case len(w.poolings) > 1:
		case w.poolings[0] == transformer.FirstToken:
			s.From %= s.To
			s.To = s.From + 1
		case w.poolings[0] == transformer.LastToken:
			s.From = max(s.From, s.To-1)
		}
		w.sequences = append(w.sequences, s)
		rows, wanted = rows+len(s.Tokens), wanted+s.To-s.From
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

// pool makes one row of a text's states, of which the first is that of token from.
func (w *worker) pool(into, states tensor.Matrix, pooling transformer.Pooling, from int, threads *pool.Pool) error {
	count, values := states.Rows(), tensor.Data[float32](into)
	switch {
	case count == 0:
		clear(values)
		return nil
	case pooling == transformer.FirstToken:
		return states.ReadRows(into, 0)
	case pooling == transformer.LastToken:
		return states.ReadRows(into, count-1)
	case pooling == transformer.Max:
		copy(values, transformer.Row(states, 0))
		for row := 1; row < count; row++ {
			for i, value := range transformer.Row(states, row) {
				values[i] = max(values[i], value)
			}
		}
		return nil
	}
	w.shares = w.shares[:0]
	for i := range count {
		w.shares = append(w.shares, share(pooling, from, i, count))
	}
	return matmul.Mul(into, tensor.Of(1, count, w.shares), states, &matmul.Options{Pool: threads})
}

func share(pooling transformer.Pooling, from, i, count int) float32 {
	switch pooling {
	case transformer.MeanBySqrt:
		return float32(1 / math.Sqrt(float64(count)))
	case transformer.WeightedMean:
		return float32(from+i+1) / float32(count*(2*from+count+1)/2)
	default:
		return 1 / float32(count)
	}
}
