//go:build !purego

package nibble

import (
	"github.com/packmul/packmul/internal/engine/isa"
)

// Available lists the kernels that this CPU can run at a level, from the slowest.
func Available(level isa.Level) []*Kernels {
	if level == isa.Portable || !isa.Has(isa.DotProduct) {
		return nil
	}
	return []*Kernels{&neondotKernels}
}
