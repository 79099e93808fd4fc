package weights

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// A jsonReader walks JSON objects, and holds no more of them in memory than one member.
type jsonReader struct {
	*json.Decoder
	source io.Reader
	read   int64
	limit  int64 // of read
}

func newJSONReader(source io.Reader) *jsonReader {
	r := &jsonReader{source: source}
	r.Decoder = json.NewDecoder(r)
	r.allow(maxMemberBytes)
	return r
}

// allow lets what comes next take so many bytes.
func (r *jsonReader) allow(bytes int64) { r.limit = min(r.InputOffset()+bytes, maxHeaderBytes+1) }

func (r *jsonReader) Read(p []byte) (int, error) {
	switch {
	case r.read > maxHeaderBytes:
		return 0, fmt.Errorf("it is past the limit of %d bytes", maxHeaderBytes)
	case r.read >= r.limit:
		return 0, fmt.Errorf("a name or description is past the limit of %d bytes", maxMemberBytes)
	}
	n, err := r.source.Read(p[:min(int64(len(p)), r.limit-r.read)])
	r.read += int64(n)
	return n, err
}

// eachMember walks an object, or null. read must consume the value of the member that it is given.
func (r *jsonReader) eachMember(read func(name string) error) error {
	switch token, err := r.Token(); {
	case err != nil || token == nil:
		return err
	case token != json.Delim('{'):
		return errors.New("it is not a JSON object")
	}
	for r.allow(maxMemberBytes); r.More(); r.allow(maxMemberBytes) {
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

// value reads a value of any size.
func (r *jsonReader) value() (raw json.RawMessage, err error) {
	r.allow(maxHeaderBytes)
	err = r.Decode(&raw)
	return raw, err
}
