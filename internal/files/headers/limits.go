// Package headers reads the JSON at the head of a checkpoint, within limits that hold for all its files together.
package headers

import (
	"errors"
	"fmt"
)

// The limits.
const (
	MaxBytes   = 100_000_000
	MaxTensors = 1 << 18
	MaxRank    = 16
	MaxFiles   = 4096
	// MaxMemberBytes bounds a tensor's name and description in JSON.
	MaxMemberBytes = 1 << 20
)

// ErrCutShort means that a file is shorter than its header says.
var ErrCutShort = errors.New("the file is truncated")

// A Tally counts what all the files of a checkpoint hold, while they are read.
type Tally struct{ HeaderBytes, Tensors, Keys uint64 }

// Add counts more, and says which limit that passes.
func (t *Tally) Add(more Tally) error {
	switch {
	case more.HeaderBytes > MaxBytes-t.HeaderBytes:
		return fmt.Errorf("its headers are past the limit of %d bytes", MaxBytes)
	case more.Tensors > MaxTensors-t.Tensors:
		return fmt.Errorf("it is past the limit of %d tensors", MaxTensors)
	case more.Keys > MaxTensors-t.Keys:
		return fmt.Errorf("it is past the limit of %d metadata keys", MaxTensors)
	}
	t.HeaderBytes += more.HeaderBytes
	t.Tensors += more.Tensors
	t.Keys += more.Keys
	return nil
}
