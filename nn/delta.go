package nn

import (
	"cmp"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// DeltaRule is the gated delta rule, a recurrence that can stand in for attention. Each head has a state S
// of KeySize×ValueSize, and each token of a sequence in turn computes
//
//	S = exp(−Rate · softplus(a + Bias)) · S
//	S += sigmoid(b) · k·(v − kᵀS)ᵀ
//	y = qᵀS
//
// A token's bits do not depend on whether the tokens came all at once, in chunks or one at a time.
type DeltaRule struct {
	Heads              int
	KeyHeads           int // of q and k, each of which serves some adjacent heads; 0: Heads
	KeySize, ValueSize int
	Rates, Biases      []float32  // one of each for each head
	Pool               *pool.Pool // nil: pool.Default()
}

// DeltaInputs have a row for each token. Heads lie side by side, and A and B have a column for each.
type DeltaInputs struct{ Q, K, V, A, B tensor.Matrix }

// These bound a task's scratch.
const mostDeltaSize, mostDeltaHeads = 512, 1 << 12

// StateValues returns the length of a state, whose order is the operator's own.
func (d DeltaRule) StateValues() int { return d.Heads * d.headValues() }

func (d *DeltaRule) paddedValues() int {
	return engine.CeilDiv(d.ValueSize, rows.StripColumns) * rows.StripColumns
}

func (d *DeltaRule) headValues() int { return d.KeySize * d.paddedValues() }

// Forward goes on from the state before, which is nil at the start of a sequence. It leaves the new state in after,
// which may be before itself, or nil. y may be in.V itself.
func (d DeltaRule) Forward(y tensor.Matrix, in DeltaInputs, before, after []float32) error {
	j, _ := deltaJobs.Get().(*deltaJob)
	defer j.release()
	j.rule = d
	j.rule.KeyHeads = cmp.Or(d.KeyHeads, d.Heads)
	j.y, j.v = view.Matrix(y), view.Matrix(in.V)
	j.q, j.k = view.Matrix(in.Q), view.Matrix(in.K)
	j.a, j.b = view.Matrix(in.A), view.Matrix(in.B)
	j.before, j.after = before, after
	if err := j.rule.check(); err != nil {
		return err
	}
	if err := j.check(); err != nil {
		return err
	}
	return j.run()
}

func (d *DeltaRule) check() error {
	switch {
	case d.Heads < 1 || d.Heads > mostDeltaHeads || d.KeyHeads < 1 || d.Heads%d.KeyHeads != 0:
		return shapeError("%d heads cannot share %d KeyHeads; the limit is %d", d.Heads, d.KeyHeads, mostDeltaHeads)
	case min(d.KeySize, d.ValueSize) < 1 || max(d.KeySize, d.ValueSize) > mostDeltaSize:
		return shapeError("KeySize is %d and ValueSize %d, not from 1 to %d", d.KeySize, d.ValueSize, mostDeltaSize)
	case len(d.Rates) != d.Heads || len(d.Biases) != d.Heads:
		return shapeError("there are %d Rates and %d Biases for %d heads", len(d.Rates), len(d.Biases), d.Heads)
	}
	return nil
}

func (j *deltaJob) check() error {
	d := &j.rule
	keys, values := d.KeyHeads*d.KeySize, d.Heads*d.ValueSize
	y, v := backend.As("y", &j.y), backend.As("V", &j.v)
	q, k := backend.As("Q", &j.q), backend.As("K", &j.k)
	a, b := backend.As("A", &j.a), backend.As("B", &j.b)
	if err := backend.CheckOperands(y, q, k, v, a, b); err != nil {
		return err
	}
	widths := [...]int{values, keys, keys, values, d.Heads, d.Heads}
	for i, m := range [...]backend.Named{y, q, k, v, a, b} {
		if m.Rows() != j.y.Rows() || m.Cols() != widths[i] {
			return shapeError("%s is %d×%d, not %d×%d", m.Name, m.Rows(), m.Cols(), j.y.Rows(), widths[i])
		}
	}
	for _, state := range [...][]float32{j.before, j.after} {
		if state != nil && len(state) != d.StateValues() {
			return shapeError("a state has %d values, not %d", len(state), d.StateValues())
		}
	}
	return j.checkOverlaps(y, q, k, v, a, b)
}

func (j *deltaJob) checkOverlaps(y, q, k, v, a, b backend.Named) error {
	j.vectors = [...]view.Matrix{vector(j.before), vector(j.after), vector(j.rule.Rates), vector(j.rule.Biases), {}}
	before, after := backend.As("before", &j.vectors[0]), backend.As("after", &j.vectors[1])
	rates, biases := backend.As("Rates", &j.vectors[2]), backend.As("Biases", &j.vectors[3])
	none := backend.As("", &j.vectors[4])
	otherV, otherBefore := v, before
	if j.y.Is(&j.v) {
		otherV = none
	}
	if after.Is(before.Matrix) {
		otherBefore = none
	}
	if err := backend.CheckOverlaps(y, q, k, otherV, a, b, before, after, rates, biases); err != nil {
		return err
	}
	return backend.CheckOverlaps(after, q, k, v, a, b, otherBefore, rates, biases)
}
