//go:build !purego

package rows

import "github.com/packmul/packmul/internal/engine/isa"

var sets = [isa.Count]Routines{
	isa.Portable: portable,
	isa.AVX2:     {&avx2Arithmetic, &avx2Movers},
	isa.AVX512:   {&avx512Arithmetic, &avx2Movers},
}
