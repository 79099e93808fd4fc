//go:build !purego

package probe

import "github.com/packmul/packmul/internal/engine/isa"

var probes = [isa.Count]*Probes{isa.AVX2: {avx2Multiplier, avx2Readers}, isa.AVX512: {avx512Multiplier, avx2Readers}}
