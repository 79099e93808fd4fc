// Package acl says whether oneDNN has the Arm Compute Library (ACL) behind it,
// and holds ACL's rules for a matmul.
package acl

import (
	"github.com/klauspost/cpuid/v2"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/backend/dnnl"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/memory/view"
)

// Supported reports whether oneDNN is linked with ACL behind it, and this CPU can run it.
func Supported() bool {
	// ACL is compiled for Armv8.2 with half-precision arithmetic.
	return linked && cpuid.CPU.Supports(cpuid.ATOMICS, cpuid.ASIMDHP, cpuid.ASIMDRDM)
}

// Shapes serves package onednn. It lists the primitives to try for packing a
// layer, best first, or says why the layer is for the fallback. With onlyACL,
// it lists only those that ACL takes without widening the weights.
func Shapes(spec backend.Spec, onlyACL bool) ([]dnnl.Shape, error) {
	// ACL takes no run-time dimensions, so the weights are packed for a typical batch.
	const packingRows = 128
	base := dnnl.Shape{M: packingRows, N: spec.Weight.Rows, K: spec.Weight.Cols, Sum: len(spec.Bias) > 0}
	var shapes []dnnl.Shape
	allow := func(input, weights view.DType) {
		shape := base
		shape.Input, shape.Weights = input, weights
		if fits(shape) {
			shape.M = min(shape.M, dnnl.MaxRows(shape.N, shape.K))
			shapes = append(shapes, shape)
		}
	}

	// ACL sums float16 in float16, and has no kernel for mixed types. That leaves float32, and bfloat16 on both sides.
	stored := spec.Weight.Type
	rounds := spec.Arithmetic == arithmetic.BFloat16
	if rounds {
		allow(view.BFloat16, view.BFloat16)
	}
	if stored != view.Float32 && onlyACL {
		if !rounds {
			option := "Options." + arithmetic.BFloat16.Option()
			return nil, backend.Declined("ACL keeps " + stored.String() + " weights in 16 bits only under " + option)
		}
	} else {
		if stored != view.Float32 {
			allow(view.Float32, stored)
		}
		allow(view.Float32, view.Float32)
	}
	if len(shapes) == 0 {
		return nil, backend.Declined("the packed weights would pass ACL's limit of 4 GiB for one matrix")
	}
	return shapes, nil
}

// fits reports whether the padded weights can be addressed. ACL's byte strides
// are 32 bits wide.
func fits(s dnnl.Shape) bool {
	const padding = 64
	return (float64(s.N)+padding)*(float64(s.K)+padding)*float64(s.Weights.Size()) < 1<<32
}
