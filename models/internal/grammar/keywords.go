package grammar

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
)

// types is a set of JSON's types.
type types uint8

const (
	nullType types = 1 << iota
	falseType
	trueType
	integerType
	fractionType
	stringType
	arrayType
	objectType
	allTypes = ^types(0)
)

var typesByName = map[string]types{
	"null": nullType, "boolean": falseType | trueType, "integer": integerType, "number": integerType | fractionType,
	"string": stringType, "array": arrayType, "object": objectType,
}

// annotations do not narrow what a schema accepts.
var annotations = []string{
	"$schema", "$comment", "title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly",
	"contentEncoding", "contentMediaType",
}

// A schema is the keywords of one object. A value must fit them all.
type schema struct {
	id    int
	types types
	// Of each list, a value must also fit one. These come from anyOf, enum, const and $ref.
	choices [][]*schema

	least, most []*big.Rat
	text        *string
	automata    []*automaton
	lengths     limits

	prefixItems []*schema
	items       *schema // nil: any
	counts      limits

	names      []string
	properties map[string]*schema
	required   []string
	additional *schema // nil: any
}

type limits struct{ least, most int }

func (l limits) within(other limits) limits {
	return limits{max(l.least, other.least), min(l.most, other.most)}
}

// A reader turns a document's elements into schemas.
type reader struct {
	root    *element
	schemas map[*element]*schema
	count   int
	unknown map[string]bool
	work    *budget
	err     error
}

func readSchema(text []byte, work *budget) (*schema, error) {
	root, err := readDocument(text)
	if err != nil {
		return nil, err
	}
	r := &reader{root: root, schemas: map[*element]*schema{}, unknown: map[string]bool{}, work: work}
	s := r.schemaOf(root)
	if len(r.unknown) > 0 {
		names := slices.Sorted(maps.Keys(r.unknown))
		return nil, fmt.Errorf("these keywords cannot be followed: %.40q", names[:min(len(names), 20)])
	}
	return s, r.err
}

func (r *reader) newSchema(allowed types) *schema {
	r.count++
	return &schema{id: r.count, types: allowed, lengths: limits{most: never}, counts: limits{most: never}}
}

func (r *reader) schemaOf(e *element) *schema {
	if known := r.schemas[e]; known != nil {
		return known
	}
	s := r.newSchema(allTypes)
	r.schemas[e] = s
	switch {
	case e.token == false:
		s.types = 0
	case e.token != true && !e.isObject() && r.err == nil:
		r.err = errors.New("a schema must be an object, true or false")
	}
	for i, keyword := range e.keys {
		if err := r.read(s, keyword, e.items[i]); err != nil && r.err == nil {
			r.err = fmt.Errorf("its %s cannot be followed: %w", keyword, err)
		}
	}
	return s
}

func (r *reader) schemasOf(e *element, isRight bool, kind string) (all []*schema, err error) {
	if !isRight {
		return nil, errors.New("it must be " + kind + " of schemas")
	}
	for _, item := range e.items {
		all = append(all, r.schemaOf(item))
	}
	return all, nil
}

func (r *reader) read(s *schema, keyword string, e *element) (err error) {
	switch keyword {
	case "type":
		s.types, err = readTypes(e)
	case "anyOf", "enum", "const", "$ref":
		var options []*schema
		options, err = r.readChoice(keyword, e)
		s.choices = append(s.choices, options)
	case "$defs":
		_, err = r.schemasOf(e, e.isObject(), "an object")
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		err = s.readBound(keyword, e)
	case "minLength":
		s.lengths.least, err = readCount(e)
	case "maxLength":
		s.lengths.most, err = readCount(e)
	case "pattern", "format":
		err = r.readAutomaton(s, keyword, e)
	case "minItems":
		s.counts.least, err = readCount(e)
	case "maxItems":
		s.counts.most, err = readCount(e)
	case "prefixItems":
		s.prefixItems, err = r.schemasOf(e, e.isArray(), "a list")
	case "items":
		s.items = r.schemaOf(e)
	case "properties":
		var all []*schema
		all, err = r.schemasOf(e, e.isObject(), "an object")
		s.setProperties(e.keys, all)
	case "required":
		s.required, err = readNames(e)
	case "additionalProperties":
		s.additional = r.schemaOf(e)
	default:
		if !slices.Contains(annotations, keyword) {
			r.unknown[keyword] = true
		}
	}
	return err
}

func (s *schema) setProperties(names []string, all []*schema) {
	s.names = names
	s.properties = map[string]*schema{}
	for i, name := range names {
		s.properties[name] = all[i]
	}
}

func readNames(e *element) (names []string, err error) {
	for _, item := range e.items {
		if name, isString := item.token.(string); isString {
			names = append(names, name)
		}
	}
	if !e.isArray() || len(names) < len(e.items) {
		return nil, errors.New("it must be a list of strings")
	}
	return names, nil
}

func readTypes(e *element) (all types, err error) {
	name, isOne := e.token.(string)
	names := []string{name}
	if !isOne {
		names, err = readNames(e)
	}
	for _, name := range names {
		if typesByName[name] == 0 {
			return 0, fmt.Errorf("there is no type %.40q", name)
		}
		all |= typesByName[name]
	}
	return all, err
}

func readNumber(e *element) (*big.Rat, error) {
	text, _ := e.token.(json.Number)
	value, err := text.Float64()
	digits, _, _ := strings.Cut(strings.ToLower(text.String()), "e")
	if err != nil || len(text) > maxBoundDigits || value == 0 && strings.Trim(digits, "-0.") != "" {
		return nil, errors.New("it must be a number within the range of float64")
	}
	if value == 0 {
		return new(big.Rat), nil
	}
	exact, _ := new(big.Rat).SetString(text.String())
	return exact, nil
}

func readCount(e *element) (int, error) {
	count, err := readNumber(e)
	if err != nil || !count.IsInt() || count.Sign() < 0 {
		return 0, errors.New("it must be a whole number, 0 or more")
	}
	value, _ := count.Float64()
	return int(min(value, never)), nil
}

func (s *schema) readBound(keyword string, e *element) error {
	bound, err := readNumber(e)
	if err != nil {
		return err
	}
	bounds, inwards := &s.least, math.Inf(1)
	if strings.HasSuffix(keyword, "aximum") {
		bounds, inwards = &s.most, math.Inf(-1)
	}
	if strings.HasPrefix(keyword, "exclusive") {
		bound, err = nextFloat(bound, inwards)
	}
	*bounds = append(*bounds, bound)
	return err
}

// nextFloat makes an exclusive bound inclusive. A number still keeps off the bound once a program has rounded it.
func nextFloat(bound *big.Rat, towards float64) (*big.Rat, error) {
	value, _ := bound.Float64()
	next := math.Nextafter(value, towards)
	if value == 0 { // whose neighbour would need 324 digits
		next = math.Copysign(1e-40, towards)
	}
	return readNumber(&element{token: json.Number(fmt.Sprint(next))})
}

func (r *reader) readAutomaton(s *schema, keyword string, e *element) (err error) {
	text, isString := e.token.(string)
	var a *automaton
	switch {
	case !isString:
		err = errors.New("it must be a string")
	case keyword == "pattern":
		a, err = patternAutomaton(text, r.work)
	case formats[text] == nil:
		err = fmt.Errorf("it is %.40q, and only these are known: %s", text, slices.Sorted(maps.Keys(formats)))
	default:
		a, err = formats[text]()
	}
	s.automata = append(s.automata, a)
	return err
}

func (r *reader) readChoice(keyword string, e *element) ([]*schema, error) {
	switch keyword {
	case "anyOf":
		return r.schemasOf(e, e.isArray(), "a list")
	case "const":
		return r.exactly(e)
	case "enum":
		if !e.isArray() {
			return nil, errors.New("it must be a list")
		}
		return r.exactly(e.items...)
	}
	reference, _ := e.token.(string)
	target, err := r.root.find(reference)
	if err != nil {
		return nil, fmt.Errorf("%.100q: %w", reference, err)
	}
	return []*schema{r.schemaOf(target)}, nil
}

// exactly returns, for each of some values, the schema that only it fits.
func (r *reader) exactly(values ...*element) (all []*schema, err error) {
	for _, e := range values {
		s := r.newSchema(nullType)
		switch token := e.token.(type) {
		case bool:
			s.types = falseType
			if token {
				s.types = trueType
			}
		case string:
			s.types = stringType
			s.text = &token
		case json.Number:
			s.types = integerType | fractionType
			err = errors.Join(s.readBound("minimum", e), s.readBound("maximum", e))
		case json.Delim:
			err = r.holdExactly(s, e)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	return all, nil
}

func (r *reader) holdExactly(s *schema, e *element) error {
	items, err := r.exactly(e.items...)
	switch {
	case err != nil:
	case e.isArray():
		s.types = arrayType
		s.prefixItems = items
		s.counts = limits{len(items), len(items)}
	default:
		s.types = objectType
		s.setProperties(e.keys, items)
		s.required = e.keys
		s.additional = r.newSchema(0)
	}
	return err
}
