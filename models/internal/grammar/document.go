package grammar

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/packmul/packmul/models/internal/budget"
)

// The limits on a schema's text.
const (
	maxSchemaBytes = 1 << 20
	maxSchemaDepth = 100
)

// An element is a JSON value whose members keep their order, and whose numbers keep their digits.
type element struct {
	kind  jsontext.Kind
	key   string // in its object
	text  string // of a scalar
	items []element
}

func (e *element) isObject() bool { return e.kind == '{' }

func (e *element) isArray() bool { return e.kind == '[' }

func (e *element) isScalar() bool { return !e.isObject() && !e.isArray() }

// member returns nil if there is none.
func (e *element) member(key string) *element {
	at := slices.IndexFunc(e.items, func(item element) bool { return item.key == key })
	if at < 0 || !e.isObject() {
		return nil
	}
	return &e.items[at]
}

func (e *element) types() types {
	if e.kind == '0' && parseDecimal(e.text).isInteger() {
		return integerType
	}
	return typesByKind[e.kind]
}

// identity is the same for just the values that JSON Schema finds equal.
func (e *element) identity() string {
	var parts []string
	for i := range e.items {
		parts = append(parts, strconv.Quote(e.items[i].key)+e.items[i].identity())
	}
	switch e.kind {
	case '0':
		d := parseDecimal(e.text)
		return d.minus() + d.digits + "e" + strconv.Itoa(d.exponent)
	case '"':
		return strconv.Itoa(len(e.text)) + `"` + e.text
	case '{':
		slices.Sort(parts)
	}
	return string(e.kind) + strings.Join(parts, "") + ";"
}

type documentReader struct {
	*jsontext.Decoder
	work *budget.Budget
	open []element // the items of the arrays and objects that are being read
}

func readDocument(text []byte, work *budget.Budget) (*element, error) {
	r := &documentReader{Decoder: jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowInvalidUTF8(true)),
		work: work}
	root, err := r.read()
	if err == nil {
		if _, err := r.ReadToken(); !errors.Is(err, io.EOF) {
			return nil, errors.New("it is not valid JSON: something follows its end")
		}
	}
	mistake, isMistake := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return nil, fmt.Errorf("it has the key %.60q twice in one object", mistake.JSONPointer.LastToken())
	case isMistake || errors.Is(err, io.EOF):
		return nil, fmt.Errorf("it is not valid JSON: %w", err)
	}
	return &root, err
}

func (r *documentReader) read() (e element, err error) {
	const elementSteps, elementBytes = 5, 320
	if !r.work.Spend(elementSteps) || !r.work.Allocate(1, elementBytes) {
		return e, r.work.Err()
	}
	token, err := r.ReadToken()
	if err != nil {
		return e, err
	}
	e.kind = token.Kind()
	if e.isScalar() {
		e.text = token.String()
		return e, nil
	}
	if r.StackDepth() > maxSchemaDepth {
		return e, fmt.Errorf("it nests past the limit of %d levels", maxSchemaDepth)
	}
	first := len(r.open)
	for r.PeekKind() != ']' && r.PeekKind() != '}' {
		if err := r.readItem(e.isObject()); err != nil {
			return e, err
		}
	}
	e.items = slices.Clone(r.open[first:])
	r.open = r.open[:first]
	_, err = r.ReadToken()
	return e, err
}

func (r *documentReader) readItem(hasKey bool) error {
	var key string
	if hasKey {
		token, err := r.ReadToken()
		if err != nil {
			return err
		}
		key = token.String()
	}
	item, err := r.read()
	item.key = key
	if len(r.open) == cap(r.open) {
		r.open = slices.Grow(r.open, len(r.open)) // which leaves less garbage than append does
	}
	r.open = append(r.open, item)
	return err
}
