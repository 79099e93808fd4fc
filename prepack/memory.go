package prepack

import (
	"fmt"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/memory/offheap"
)

// Memory is bytes that know how they are released.
type Memory = offheap.Memory

// Allocate returns n zero bytes for packed weights, aligned to a cache line. The caller must Release them.
func Allocate(n int) (Memory, error) {
	memory, err := offheap.Allocate(n)
	if err != nil {
		return nil, fmt.Errorf("%w: no memory for %d bytes of packed weights: %w", backend.ErrUnsupported, n, err)
	}
	return memory, nil
}
