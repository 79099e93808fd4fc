package weights

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"strings"
)

// MetadataType is a Go type that metadata can be read as. Integers of any width
// are read as int or float64, and floats of either width as float64.
type MetadataType interface {
	int | float64 | bool | string | []int | []float64 | []bool | []string
}

// Metadata returns the value of a GGUF key, or of a string in a safetensors file's __metadata__.
//
//	blocks, err := weights.Metadata[int](f, "llama.block_count")
func Metadata[T MetadataType](f *File, key string) (T, error) {
	var none T
	if !f.reads.Enter() {
		return none, f.errorf("%w", os.ErrClosed)
	}
	defer f.reads.Leave()
	stored := f.metadata[key]
	if stored == nil {
		return none, &notFoundError{f, "metadata key", key, maps.Keys(f.metadata)}
	}
	value, err := decodeAs[T](stored)
	if err != nil {
		return none, f.errorf("metadata key %q: %w", key, err)
	}
	return value, nil
}

// A metadataValue is decoded when it is asked for: a vocabulary is large, and few callers want it.
// Unless an array is wanted, one gives only its kind.
type metadataValue func(wantsArray bool) (decoded, error)

// decoded holds its values in the list that suits its kind.
type decoded struct {
	kind    string
	isArray bool
	ints    []int
	floats  []float64
	bools   []bool
	strings []string
}

func decodeAs[T MetadataType](stored metadataValue) (value T, err error) {
	d, err := stored(reflect.TypeFor[T]().Kind() == reflect.Slice)
	if err != nil {
		return value, err
	}
	isInt := strings.Contains(d.kind, "int")
	var matched bool
	switch target := any(&value).(type) {
	case *int, *[]int:
		matched = isInt && assign(target, d.ints, d.isArray)
	case *float64, *[]float64:
		for _, n := range d.ints {
			d.floats = append(d.floats, float64(n))
		}
		matched = (isInt || strings.HasPrefix(d.kind, "float")) && assign(target, d.floats, d.isArray)
	case *bool, *[]bool:
		matched = d.kind == "bool" && assign(target, d.bools, d.isArray)
	default:
		matched = d.kind == "string" && assign(target, d.strings, d.isArray)
	}
	if !matched {
		if d.isArray {
			d.kind = "[]" + d.kind
		}
		return value, fmt.Errorf("it is %s, not %T", d.kind, value)
	}
	return value, nil
}

// assign stores the values through target, which is *E or *[]E, if their forms agree.
func assign[E int | float64 | bool | string](target any, values []E, isArray bool) bool {
	if list, ok := target.(*[]E); ok && isArray {
		*list = values
		return true
	}
	if one, ok := target.(*E); ok && !isArray {
		*one = values[0]
		return true
	}
	return false
}
