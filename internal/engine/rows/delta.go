package rows

import "github.com/packmul/packmul/internal/memory/mem"

// StripColumns is the width of a strip of the delta rule's state, whose rows lie end to end.
const StripColumns = 32

// Delta is the argument of the gated delta rule, on Arithmetic.DeltaColumns of a strip S. For each token,
//
//	S = decay·S + key·(strength·(value − decay·keyᵀS))ᵀ
//
// and the value is replaced by queryᵀS. Strides are in bytes.
type Delta struct {
	Before, After mem.Ptr // S, which has Depth rows; they may be the same
	Keys, Queries mem.Ptr // a row for each token. One more row of keys is read, and plays no part.
	Values        mem.Ptr
	Gates         mem.Ptr // each token's decay and strength

	KeyStride, ValueStride int
	Tokens, Depth          int // neither is 0
}

func portableDelta(d *Delta) {
	before := mem.Slice[float32](d.Before, (d.Depth-1)*StripColumns+Block)
	after := mem.Slice[float32](d.After, len(before))
	gates := mem.Slice[float32](d.Gates, 2*d.Tokens)
	for token := range d.Tokens {
		decay, strength := gates[2*token], gates[2*token+1]
		key := mem.Slice[float32](d.Keys.Add(token*d.KeyStride), d.Depth)
		query := mem.Slice[float32](d.Queries.Add(token*d.KeyStride), d.Depth)
		values := mem.Slice[float32](d.Values.Add(token*d.ValueStride), Block)
		for column, value := range values {
			var recalled, result float32
			for i := range key {
				recalled += before[i*StripColumns+column] * key[i]
			}
			change := strength * (value - decay*recalled)
			for i := range key {
				at := i*StripColumns + column
				after[at] = decay*before[at] + change*key[i]
				result += after[at] * query[i]
			}
			values[column] = result
		}
		before = after
	}
}
