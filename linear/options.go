package linear

import (
	"fmt"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// Backend is the code that computes a layer.
type Backend uint8

// The backends.
const (
	// Auto picks oneDNN where the Arm Compute Library takes the layer, and
	// otherwise the fallback. PACKMUL_BACKEND can decide instead.
	Auto Backend = iota
	// Fallback is packmul's own kernels. PACKMUL_ISA caps their instruction set.
	Fallback
	// OneDNN needs a build with -tags acl.
	OneDNN
)

var backendNames = [...]string{Auto: "auto", Fallback: "fallback", OneDNN: "onednn"}

// String returns the backend's name as PACKMUL_BACKEND spells it.
func (b Backend) String() string {
	if b > OneDNN {
		return fmt.Sprintf("Backend(%d)", uint8(b))
	}
	return backendNames[b]
}

// Activation is applied to each output, before it is rounded to y's type.
// A NaN stays a NaN, and at ±Inf each has its limit.
type Activation uint8

// The activations, as PyTorch defines them.
const (
	None      Activation = iota
	ReLU                 // max(x, 0)
	GELU                 // x·Φ(x), with the error function
	GELUTanh             // GELU with approximate="tanh"
	SiLU                 // x / (1 + exp(−x))
	Sigmoid              // 1 / (1 + exp(−x))
	Tanh                 // tanh(x)
	LeakyReLU            // x, or below zero x times Options.NegativeSlope
)

var activationNames = [rows.Activations]string{
	"none", "relu", "gelu", "gelutanh", "silu", "sigmoid", "tanh", "leakyrelu",
}

func (a Activation) isKnown() bool { return int(a) < len(activationNames) }

// String returns the activation's name in lower case.
func (a Activation) String() string {
	if !a.isKnown() {
		return fmt.Sprintf("Activation(%d)", uint8(a))
	}
	return activationNames[a]
}

// Options configures a layer. The zero value is a good start.
type Options struct {
	Backend    Backend
	Activation Activation
	BF16Math   bool       // allow rounding W and x to bfloat16, where the CPU has instructions for it
	Int16Math  bool       // allow rounding W and x to scaled 16-bit integers, where that is faster; not with BF16Math
	Pool       *pool.Pool // nil: pool.Default()
	BatchPool  *pool.Pool // for calls with more than one row, and for packing; nil: Pool

	// PlainPacking keeps each weight in its own type, even where fewer bits would hold it exactly.
	PlainPacking bool
	// Cold says that the weights leave the CPU's caches between calls, as in a model that is larger than those.
	// A small layer is then packed and read as a large one is. No result changes.
	Cold bool

	// NegativeSlope is LeakyReLU's. 0 means 0.01, as in PyTorch.
	NegativeSlope float32
	// BatchNorm follows the layer, before its activation, and InputBatchNorm comes before it. Both are folded into the
	// weights and the bias, so they cost nothing in a call. The weights then become float32.
	BatchNorm, InputBatchNorm *BatchNorm
}

func (o *Options) activation() rows.Activation {
	return rows.Activation(o.Activation).WithSlope(o.NegativeSlope)
}

func (o *Options) folds() bool { return o != nil && (o.BatchNorm != nil || o.InputBatchNorm != nil) }

func (o *Options) arithmetic() arithmetic.Arithmetic {
	switch {
	case o.BF16Math:
		return arithmetic.BFloat16
	case o.Int16Math:
		return arithmetic.Int16
	}
	return arithmetic.Float32
}

func (o *Options) check() error {
	switch {
	case !o.Activation.isKnown():
		return fmt.Errorf("%w: unknown %v", ErrUnsupported, o.Activation)
	case o.NegativeSlope != 0 && o.Activation != LeakyReLU:
		return fmt.Errorf("%w: NegativeSlope is set, but the activation is %v", ErrUnsupported, o.Activation)
	case !isFinite(float64(o.NegativeSlope)):
		return fmt.Errorf("%w: NegativeSlope is %v", ErrUnsupported, o.NegativeSlope)
	case o.BF16Math && o.Int16Math:
		return fmt.Errorf("%w: BF16Math and Int16Math are both set; choose one", ErrUnsupported)
	}
	return nil
}

func (o *Options) rowPool() *pool.Pool {
	if o.Pool == nil {
		return pool.Default()
	}
	return o.Pool
}

// Call changes one call of a layer.
type Call struct {
	Pool       *pool.Pool // overrides the layer's pools, so streams can share one copy of the weights
	Accumulate bool       // y = act(y + x·Wᵀ + b)
	SkipBias   bool
	// Gated computes y = act(gate)·up, as in SwiGLU, where gate and up are the first and the second half of x·Wᵀ + b.
	// y then has half as many columns. It cannot be used with Accumulate.
	Gated bool
}

// Info describes how a layer is computed.
type Info struct {
	Backend     Backend // never Auto
	Kernel      string  // "avx512", or oneDNN's implementation name such as "gemm:acl"; several are joined by " + "
	Reason      string  // why this backend and this packing, in words that a user can act on
	PackedBytes int64   // of every format that is held; 0 after Close
	Packs       int     // 1, plus one for each repack; 0 if it is Mapped
	Compact     bool    // whether each weight is held in about 12 bits, with no change to any result
	Int16       bool    // whether it multiplies integers, as Int16Math allows
	Mapped      bool    // whether the layer runs on a file's pages, with no copy
	// Input is the type in which the layer takes x. An x of another type is converted in each call.
	Input tensor.DType
}
