package headers

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// A JSONReader walks JSON objects, and holds no more of them in memory than one member.
type JSONReader struct {
	*json.Decoder
	source io.Reader
	read   int64
	limit  int64 // of read
}

// NewJSONReader returns a reader at the start of a value.
func NewJSONReader(source io.Reader) *JSONReader {
	r := &JSONReader{source: source}
	r.Decoder = json.NewDecoder(r)
	r.allow(MaxMemberBytes)
	return r
}

// allow lets what comes next take so many bytes.
func (r *JSONReader) allow(bytes int64) { r.limit = min(r.InputOffset()+bytes, MaxBytes+1) }

func (r *JSONReader) Read(p []byte) (int, error) {
	switch {
	case r.read > MaxBytes:
		return 0, fmt.Errorf("it is past the limit of %d bytes", MaxBytes)
	case r.read >= r.limit:
		return 0, fmt.Errorf("a name or description is past the limit of %d bytes", MaxMemberBytes)
	}
	n, err := r.source.Read(p[:min(int64(len(p)), r.limit-r.read)])
	r.read += int64(n)
	return n, err
}

// EachMember walks an object, or null. read must consume the value of the member that it is given.
func (r *JSONReader) EachMember(read func(name string) error) error {
	switch token, err := r.Token(); {
	case err != nil || token == nil:
		return err
	case token != json.Delim('{'):
		return errors.New("it is not a JSON object")
	}
	for r.allow(MaxMemberBytes); r.More(); r.allow(MaxMemberBytes) {
		token, err := r.Token()
		if err != nil {
			return err
		}
		name, _ := token.(string) // the decoder allows no other key
		if err := read(name); err != nil {
			return err
		}
	}
	_, err := r.Token()
	return err
}

// Value reads a value of any size.
func (r *JSONReader) Value() (raw json.RawMessage, err error) {
	r.allow(MaxBytes)
	err = r.Decode(&raw)
	return raw, err
}
