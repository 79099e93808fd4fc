package folder

import (
	"encoding/json"
	"fmt"
	"regexp"
)

// Read reads a JSON file into a value, whose fields keep their defaults where the file lacks them.
func Read[T any](f *Folder, name string, value *T) error {
	content, err := f.Text(name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(standardJSON([]byte(content)), value); err != nil {
		return fmt.Errorf("%s cannot be read: %w", f.Path(name), err)
	}
	return nil
}

// pythonNumbers also matches strings, so that it passes over them.
var pythonNumbers = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|Infinity|NaN`)

// standardJSON respells the numbers that only Python writes. NaN becomes a string, so it is refused if it is used.
func standardJSON(text []byte) []byte {
	if json.Valid(text) {
		return text
	}
	return pythonNumbers.ReplaceAllFunc(text, func(found []byte) []byte {
		switch string(found) {
		case "Infinity":
			return []byte("1e308")
		case "NaN":
			return []byte(`"NaN"`)
		}
		return found
	})
}

// A List is a setting that may also be written as one value.
type List[T any] []T

// UnmarshalJSON leaves the list as it is for null.
func (l *List[T]) UnmarshalJSON(text []byte) error {
	switch {
	case string(text) == "null":
		return nil
	case text[0] != '[':
		text = []byte("[" + string(text) + "]")
	}
	return json.Unmarshal(text, (*[]T)(l))
}
