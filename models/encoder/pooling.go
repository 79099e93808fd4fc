package encoder

import (
	"math"

	"github.com/packmul/packmul/matmul"
	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// pooledTokens returns the tokens of a text that pooling reads, so that the last block can skip the others.
func (p *pipeline) pooledTokens(text item) (from, to int) {
	from, to = text.skipped, len(text.tokens)
	switch {
	case len(p.poolings) > 1:
	case p.poolings[0] == family.FirstToken && from == to: // the prompt is all that there is
		return 0, 1
	case p.poolings[0] == family.FirstToken:
		return from, from + 1
	case p.poolings[0] == family.LastToken:
		for to > from+1 && text.tokens[to-1] == p.padding {
			to--
		}
		return max(from, to-1), to
	}
	return from, to
}

// pool makes one row of a text's states, of which the first is that of token from.
func (w *worker) pool(into, states tensor.Matrix, pooling family.Pooling, from int, threads *pool.Pool) error {
	count, values := states.Rows(), tensor.Data[float32](into)
	switch {
	case count == 0:
		clear(values)
		return nil
	case pooling == family.FirstToken:
		return states.ReadRows(into, 0)
	case pooling == family.LastToken:
		return states.ReadRows(into, count-1)
	case pooling == family.Max:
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

func share(pooling family.Pooling, from, i, count int) float32 {
	switch pooling {
	case family.MeanBySqrt:
		return float32(1 / math.Sqrt(float64(count)))
	case family.WeightedMean:
		return float32(from+i+1) / float32(count*(2*from+count+1)/2)
	default:
		return 1 / float32(count)
	}
}
