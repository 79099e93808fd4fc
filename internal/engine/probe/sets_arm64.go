//go:build !purego

package probe

import "github.com/packmul/packmul/internal/engine/isa"

var probes = [isa.Count]*Probes{isa.NEON: {neonMultiplier, neonReaders}}
