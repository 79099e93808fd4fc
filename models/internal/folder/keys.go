package folder

import (
	"cmp"
	"errors"

	"github.com/packmul/packmul/weights"
)

// Keys reads the metadata of a GGUF file. It keeps the first error.
type Keys struct {
	File *weights.File
	Err  error
}

// Key returns a key's value. Given a default, the key may be missing.
func Key[T weights.MetadataType](r *Keys, key string, byDefault ...T) T {
	value, err := weights.Metadata[T](r.File, key)
	if errors.Is(err, weights.ErrNotFound) && len(byDefault) > 0 {
		return byDefault[0]
	}
	r.Err = cmp.Or(r.Err, err)
	return value
}
