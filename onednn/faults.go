//go:build acl && !noacl

package onednn

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/klauspost/cpuid/v2"

	"github.com/packmul/packmul/internal/backend/dnnl"
	"github.com/packmul/packmul/internal/memory/view"
)

// faults is the ways in which the linked oneDNN may give wrong numbers, which a layer must go round.
type faults struct {
	mixedTypes bool // float32 x by 16-bit weights goes wrong when K is not whole blocks
	loneSum    bool // a single row with a sum post-op overruns a buffer
	paddedK    bool // on AMX, a NaN reaches other rows when K is not a multiple of 32
}

// faultsOf takes what cgo.Start returns. All three are in the x86 kernels, and 3.13.4 is the first version that passed the tests.
func faultsOf(versions string) faults {
	var major, minor, patch int
	_, _ = fmt.Sscanf(versions, "oneDNN %d.%d.%d", &major, &minor, &patch) // what cannot be read counts as old
	old := runtime.GOARCH == "amd64" && slices.Compare([]int{major, minor, patch}, []int{3, 13, 4}) < 0
	return faults{mixedTypes: old, loneSum: old, paddedK: old && cpuid.CPU.Has(cpuid.AMXBF16)}
}

// spoils reports whether a layer must not be packed for the shape.
func (f faults) spoils(s dnnl.Shape) bool {
	return f.mixedTypes && s.Input != s.Weights || f.paddedK && s.Input == view.BFloat16 && s.K%32 != 0
}
