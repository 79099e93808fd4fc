package grammar

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// The limits on a schema's text.
const (
	maxSchemaBytes = 1 << 20
	maxSchemaDepth = 100
)

// An element is a JSON value whose members keep their order, which the schema library's do not.
type element struct {
	token json.Token // a scalar, or the bracket that opens it
	keys  []string
	items []*element
	byKey map[string]*element
}

func (e *element) isObject() bool { return e.token == json.Delim('{') }

func (e *element) isArray() bool { return e.token == json.Delim('[') }

func readDocument(text []byte) (*element, error) {
	if len(text) > maxSchemaBytes {
		return nil, fmt.Errorf("it is past the limit of %d bytes", maxSchemaBytes)
	}
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("it is not valid JSON: %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return readElement(decoder, 0)
}

func readElement(decoder *json.Decoder, depth int) (*element, error) {
	token, err := decoder.Token()
	e := &element{token: token}
	if err != nil || !e.isObject() && !e.isArray() {
		return e, err
	}
	if depth == maxSchemaDepth {
		return nil, fmt.Errorf("it nests past the limit of %d levels", maxSchemaDepth)
	}
	for decoder.More() {
		if err := e.readItem(decoder, depth+1); err != nil {
			return nil, err
		}
	}
	_, err = decoder.Token()
	return e, err
}

func (e *element) readItem(decoder *json.Decoder, depth int) error {
	var key string
	if e.isObject() {
		token, _ := decoder.Token() // the text is valid
		key, _ = token.(string)
	}
	item, err := readElement(decoder, depth)
	e.items = append(e.items, item)
	if err != nil || e.isArray() {
		return err
	}
	if e.byKey[key] != nil {
		return fmt.Errorf("it has the key %.60q twice in one object", key)
	}
	if e.byKey == nil {
		e.byKey = map[string]*element{}
	}
	e.keys = append(e.keys, key)
	e.byKey[key] = item
	return nil
}

// find follows a reference within the document.
func (e *element) find(reference string) (*element, error) {
	fragment, isLocal := strings.CutPrefix(reference, "#")
	pointer, err := url.PathUnescape(fragment)
	if !isLocal || err != nil || pointer != "" && pointer[0] != '/' {
		return nil, errors.New(`only a place in the same schema can be named, such as "#/$defs/name"`)
	}
	for _, step := range strings.Split(pointer, "/")[1:] {
		index, err := strconv.Atoi(step)
		if e.isArray() && err == nil && index >= 0 && index < len(e.items) {
			e = e.items[index]
			continue
		}
		e = e.byKey[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
		if e == nil {
			return nil, errors.New("there is nothing at that place")
		}
	}
	return e, nil
}
