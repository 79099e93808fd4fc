// Package nn holds the operators around a model's linear layers: embedding tables, norms, softmax,
// gates, rotary positions, attention with its cache, a recurrence, and routing to experts.
// docs/nn.md builds a block from them.
//
// Matrices have a row for each token, and any type and strides. The functions work
// row by row, y may be their first input itself, and a nil pool is the default one.
// They keep the promises of a layer: a row's bits depend neither on the other rows nor on the
// threads, and a warm call allocates nothing. A bad call leaves y untouched, with an error
// that matches linear.ErrShape or linear.ErrOverlap.
package nn

import (
	"fmt"
	"math"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// Softmax computes
//
//	y = exp(x) / Σ exp(x)
//
// −Inf gives 0, so it serves as a mask. A row that is all −Inf gives zeros.
func Softmax(y, x tensor.Matrix, p *pool.Pool) error {
	return rowCall{y: view.Matrix(y), x: view.Matrix(x), apply: (*rowTask).softmax}.run(p)
}

// LogSoftmax computes
//
//	y = x − log(Σ exp(x))
//
// −Inf stays −Inf, even in a row that has nothing else.
func LogSoftmax(y, x tensor.Matrix, p *pool.Pool) error {
	return rowCall{y: view.Matrix(y), x: view.Matrix(x), apply: (*rowTask).logSoftmax}.run(p)
}

// LayerNorm computes
//
//	y = (x − mean(x)) / √(variance(x) + epsilon) · gain + bias
//
// gain and bias have a value for each column, or are nil.
func LayerNorm(y, x tensor.Matrix, gain, bias []float32, epsilon float32, p *pool.Pool) error {
	return rowCall{y: view.Matrix(y), x: view.Matrix(x), gain: gain, bias: bias, epsilon: epsilon, apply: (*rowTask).layerNorm}.run(p)
}

// RMSNorm computes
//
//	y = x / √(mean(x²) + epsilon) · gain
//
// gain has a value for each column, or is nil.
func RMSNorm(y, x tensor.Matrix, gain []float32, epsilon float32, p *pool.Pool) error {
	return rowCall{y: view.Matrix(y), x: view.Matrix(x), gain: gain, epsilon: epsilon, apply: (*rowTask).rmsNorm}.run(p)
}

// AddRMSNorm adds a branch to the residual stream x, and normalizes each row while it is in cache:
//
//	x += branch
//	y = x / √(mean(x²) + epsilon) · gain
//
// It has the bits of [Add] and [RMSNorm]. y may be x or branch itself.
func AddRMSNorm(y, x, branch tensor.Matrix, gain []float32, epsilon float32, p *pool.Pool) error {
	sum := rowCall{y: view.Matrix(x), x: view.Matrix(x), second: view.Matrix(branch), secondName: "branch", gain: gain}
	c := sum
	c.y = view.Matrix(y)
	c.mayBeSecond = true
	c.epsilon = epsilon
	c.apply = (*rowTask).addRMSNorm
	if err := c.check(); err != nil {
		return err
	}
	if err := sum.check(); err != nil {
		return err
	}
	return c.runChecked(p)
}

// RMSNormHeads is [RMSNorm] over each head of headSize values, which lie side by side in a row.
// gain has a value for each column of a head, or is nil. With a value for each
// column of x instead, one call serves heads with different gains, such as q's and k's.
func RMSNormHeads(y, x tensor.Matrix, headSize int, gain []float32, epsilon float32, p *pool.Pool) error {
	if headSize < 1 || x.Cols()%headSize != 0 {
		return shapeError("x's %d columns are not heads of %d values", x.Cols(), headSize)
	}
	return rowCall{y: view.Matrix(y), x: view.Matrix(x), headSize: headSize, gain: gain, epsilon: epsilon, apply: (*rowTask).rmsNormHeads}.run(p)
}

// Add computes
//
//	y = a + b
//
// y may be a or b itself. To add one vector to every row, view it with a row stride of 0.
func Add(y, a, b tensor.Matrix, p *pool.Pool) error {
	return rowCall{y: view.Matrix(y), x: view.Matrix(a), second: view.Matrix(b), secondName: "b", mayBeSecond: true, apply: (*rowTask).add}.run(p)
}

// Scale computes
//
//	y = x · factor
func Scale(y, x tensor.Matrix, factor float32, p *pool.Pool) error {
	return rowCall{y: view.Matrix(y), x: view.Matrix(x), factor: factor, apply: (*rowTask).scale}.run(p)
}

// Tanh computes
//
//	y = tanh(x)
func Tanh(y, x tensor.Matrix, p *pool.Pool) error {
	return Activate(y, x, linear.Tanh, p)
}

// Activate computes
//
//	y = act(x)
//
// with the bits of a layer's fused activation. Here and in [Gate], LeakyReLU has the slope 0.01.
func Activate(y, x tensor.Matrix, act linear.Activation, p *pool.Pool) error {
	return rowCall{y: view.Matrix(y), x: view.Matrix(x), activation: act, apply: (*rowTask).activate}.run(p)
}

// Gate computes
//
//	y = act(gate) · up
//
// element by element, as in SwiGLU and GeGLU.
func Gate(y, gate, up tensor.Matrix, act linear.Activation, p *pool.Pool) error {
	return rowCall{y: view.Matrix(y), x: view.Matrix(gate), second: view.Matrix(up), secondName: "up", activation: act, apply: (*rowTask).gate}.run(p)
}

// SigmoidGate computes
//
//	y = sigmoid(gate) · x
//
// element by element. y may be gate or x itself.
func SigmoidGate(y, gate, x tensor.Matrix, p *pool.Pool) error {
	c := rowCall{y: view.Matrix(y), x: view.Matrix(gate), apply: (*rowTask).sigmoidGate}
	c.second, c.secondName = view.Matrix(x), "x"
	c.mayBeSecond = true
	return c.run(p)
}

// begin admits a call on a pool. Unless there is an error, the caller must End it.
func begin(p *pool.Pool) (isa.Level, crew.Call, error) {
	level, err := backend.Level()
	if err != nil {
		return 0, crew.Call{}, err
	}
	if p == nil {
		p = pool.Default()
	}
	call, err := crew.Of(p).Begin()
	return level, call, err
}

func shapeError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", linear.ErrShape, fmt.Sprintf(format, args...))
}

// wholeBlocks rounds up to what the row routines take at a time.
func wholeBlocks(n int) int { return (n + rows.Block - 1) &^ (rows.Block - 1) }

func fill(values []float32, value float32) {
	for i := range values {
		values[i] = value
	}
}

var minusInf = float32(math.Inf(-1))
