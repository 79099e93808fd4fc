//go:build !purego

package nibble

import (
	"github.com/packmul/packmul/internal/engine/isa"
)

// Available lists the kernels that this CPU can run at a level, from the slowest.
func Available(level isa.Level) []*Kernels {
	switch {
	case level == isa.Portable:
		return nil
	case level == isa.AVX2:
		return []*Kernels{&avx2Kernels}
	case !isa.Has(isa.VNNI):
		return []*Kernels{&avx2Kernels, &avx512Kernels}
	}
	return []*Kernels{&avx2Kernels, &avx512Kernels, &avx512vnniKernels}
}
