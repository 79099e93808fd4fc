package weights

import "fmt"

const (
	maxHeaderBytes = 100_000_000
	maxTensors     = 1 << 18
	maxRank        = 16
	maxFiles       = 4096
	// maxMemberBytes bounds a tensor's name and description in JSON.
	maxMemberBytes = 1 << 20
)

// A tally counts what all the files of a checkpoint hold, while they are read.
type tally struct{ headerBytes, tensors, keys uint64 }

// add counts more, and says which limit that passes.
func (t *tally) add(more tally) error {
	switch {
	case more.headerBytes > maxHeaderBytes-t.headerBytes:
		return fmt.Errorf("its headers are past the limit of %d bytes", maxHeaderBytes)
	case more.tensors > maxTensors-t.tensors:
		return fmt.Errorf("it is past the limit of %d tensors", maxTensors)
	case more.keys > maxTensors-t.keys:
		return fmt.Errorf("it is past the limit of %d metadata keys", maxTensors)
	}
	t.headerBytes, t.tensors, t.keys = t.headerBytes+more.headerBytes, t.tensors+more.tensors, t.keys+more.keys
	return nil
}
