//go:build purego || !(amd64 || arm64)

package nibble

import "github.com/packmul/packmul/internal/engine/isa"

// Available lists no kernels, since plain Go would be slower than the exact weights.
func Available(isa.Level) []*Kernels { return nil }
