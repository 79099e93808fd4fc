//go:build !purego

package rows

import "github.com/packmul/packmul/internal/engine/isa"

var sets = [isa.Count]Routines{isa.Portable: portable, isa.NEON: {&neonArithmetic, &neonMovers}}
