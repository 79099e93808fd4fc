package nn

import (
	"slices"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// A Router sends each token to the experts with its TopK highest logits.
// Their weights are the softmax of all its logits.
type Router struct {
	TopK       int
	Normalizes bool       // a token's weights are divided by their sum
	Scales     []float32  // by which each expert's weights are then multiplied, or nil
	Pool       *pool.Pool // nil: pool.Default()
}

// Routes put the tokens of each expert together, so that its layers take them in one call. A token has a row for each
// of its experts. The zero value is ready for [Router.Route], which reuses its memory.
type Routes struct {
	topK int
	pool *pool.Pool
	// For each token, from its likeliest expert on:
	experts, places []int
	weights         []float32

	tokens        []int // of each row
	ends          []int // of each expert's rows
	probabilities []float32
}

// Route takes a row of logits for each token, with a column for each expert.
func (r Router) Route(into *Routes, logits tensor.Matrix) error {
	tokens, experts := logits.Rows(), logits.Cols()
	if err := backend.CheckView("logits", (*view.Matrix)(&logits)); err != nil {
		return err
	}
	switch {
	case into == nil || r.TopK < 1 || r.TopK > experts:
		return shapeError("routing needs some Routes, and a TopK from 1 to the %d experts, not %d", experts, r.TopK)
	case r.Scales != nil && len(r.Scales) != experts:
		return shapeError("there are %d Scales for %d experts", len(r.Scales), experts)
	}
	into.ends = into.ends[:0] // so that there are no routes after an error
	into.tokens = into.tokens[:0]
	into.experts = resized(into.experts, tokens*r.TopK)
	into.probabilities = resized(into.probabilities, tokens*experts)
	probabilities := tensor.Of(tokens, experts, into.probabilities)
	if err := Softmax(probabilities, logits, r.Pool); err != nil {
		return err
	}
	if err := TopK(into.experts, probabilities, r.TopK, r.Pool); err != nil {
		return err
	}
	into.topK = r.TopK
	into.pool = r.Pool
	r.weigh(into, experts)
	into.sortByExpert(experts)
	return nil
}

func resized[T any](values []T, length int) []T { return slices.Grow(values[:0], length)[:length] }

func (r *Router) weigh(routes *Routes, experts int) {
	routes.weights = resized(routes.weights, len(routes.experts))
	for token := range len(routes.experts) / r.TopK {
		chosen, weights := routes.experts[token*r.TopK:][:r.TopK], routes.weights[token*r.TopK:][:r.TopK]
		var total float32
		for i, expert := range chosen {
			weights[i] = routes.probabilities[token*experts+expert]
			total += weights[i]
		}
		for i, expert := range chosen {
			if r.Normalizes {
				weights[i] /= total
			}
			if r.Scales != nil {
				weights[i] *= r.Scales[expert]
			}
		}
	}
}

func (r *Routes) sortByExpert(experts int) {
	next := resized(r.ends, experts)
	clear(next)
	for _, expert := range r.experts {
		next[expert]++
	}
	first := 0
	for expert, count := range next {
		next[expert] = first
		first += count
	}
	r.places = resized(r.places, len(r.experts))
	r.tokens = resized(r.tokens, len(r.experts))
	for i, expert := range r.experts {
		r.places[i] = next[expert]
		r.tokens[next[expert]] = i / r.topK
		next[expert]++
	}
	r.ends = next
}

// Rows returns which rows are an expert's. There are none for one that does not exist.
func (r *Routes) Rows(expert int) (first, end int) {
	switch {
	case expert < 0 || expert >= len(r.ends):
		return 0, 0
	case expert == 0:
		return 0, r.ends[0]
	}
	return r.ends[expert-1], r.ends[expert]
}

// Gather copies each token's row of x to its rows of y.
func (r *Routes) Gather(y, x tensor.Matrix) error { return r.run(y, x, y, x, (*rowTask).gather) }

// Combine sets each token's row of y to the weighted sum of its rows of x, from its likeliest expert on.
func (r *Routes) Combine(y, x tensor.Matrix) error { return r.run(y, x, x, y, (*rowTask).combine) }

func (r *Routes) run(y, x, byExpert, byToken tensor.Matrix, apply func(*rowTask, batch)) error {
	c := rowCall{y: view.Matrix(y), x: view.Matrix(y), second: view.Matrix(x), routes: r, apply: apply}
	output, input := backend.As("y", &c.y), backend.As("x", &c.second)
	if err := backend.CheckOperands(input, output); err != nil {
		return err
	}
	tokens := len(r.tokens) / max(r.topK, 1)
	if byExpert.Rows() != len(r.tokens) || byToken.Rows() != tokens || y.Cols() != x.Cols() {
		return shapeError("y is %d×%d and x is %d×%d, but the routes have %d rows for %d tokens",
			y.Rows(), y.Cols(), x.Rows(), x.Cols(), len(r.tokens), tokens)
	}
	if err := backend.CheckOverlaps(output, input); err != nil {
		return err
	}
	return c.runChecked(r.pool)
}

func (t *rowTask) gather(b batch) { t.copyRows(b, t.routes.tokens) }

func (t *rowTask) combine(b batch) {
	for token := b.row; token < b.row+b.rows; token++ {
		for p := range t.pieces(batch{token, 1}) {
			t.output(p)
			t.combinePiece(p)
			t.store(p)
		}
	}
}

func (t *rowTask) combinePiece(p piece) {
	r, a := t.routes, t.args
	first := p.row * r.topK
	for i := first; i < first+r.topK; i++ {
		a.A, _ = t.load(&t.second, p.inRow(r.places[i]), forInput, nil)
		weight := mem.Start(r.weights[i:])
		if i == first {
			a.B = weight
			rows.Call(t.routines.ScaleRows, a)
			continue
		}
		a.B, a.C = mem.Start(ones), weight
		rows.Call(t.routines.Blend, a)
	}
}
