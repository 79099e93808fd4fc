// Package typeschema describes what encoding/json reads into a Go type, as a JSON Schema.
//
// Libraries describe what a type writes, or only its kind, and keep bounds as float64. Under such a schema a model can
// give an answer that does not unmarshal.
package typeschema

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
)

// A schema has its keywords in the order in which they are written.
type schema struct {
	Ref                  string      `json:"$ref,omitempty"`
	Type                 typeList    `json:"type,omitempty"`
	AnyOf                []*schema   `json:"anyOf,omitempty"`
	Properties           members     `json:"properties,omitempty"`
	Items                *schema     `json:"items,omitempty"`
	Description          string      `json:"description,omitempty"`
	Minimum              json.Number `json:"minimum,omitempty"`
	Maximum              json.Number `json:"maximum,omitempty"`
	Pattern              string      `json:"pattern,omitempty"`
	MinItems             *int        `json:"minItems,omitempty"`
	MaxItems             *int        `json:"maxItems,omitempty"`
	Required             []string    `json:"required,omitempty"`
	AdditionalProperties *subschema  `json:"additionalProperties,omitempty"`
	PropertyNames        *schema     `json:"propertyNames,omitempty"`
	Format               string      `json:"format,omitempty"`
	Defs                 members     `json:"$defs,omitempty"`
}

type typeList []string

func (t typeList) MarshalJSON() ([]byte, error) {
	if len(t) == 1 {
		return json.Marshal(t[0])
	}
	return json.Marshal([]string(t))
}

// A subschema with no schema is false.
type subschema struct{ *schema }

func (s subschema) MarshalJSON() ([]byte, error) {
	if s.schema == nil {
		return json.Marshal(false)
	}
	return json.Marshal(s.schema)
}

// members keep their order.
type members []member

type member struct {
	name   string
	schema *schema
}

func (all members) MarshalJSON() ([]byte, error) {
	var text []byte
	for _, m := range all {
		own, err := json.Marshal(map[string]*schema{m.name: m.schema})
		if err != nil {
			return nil, err
		}
		text = append(append(text, ','), own[1:len(own)-1]...)
	}
	return fmt.Appendf(nil, "{%s}", text[1:]), nil
}

func typed(name string) *schema { return &schema{Type: typeList{name}} }

func matching(pattern string) *schema {
	return &schema{Type: typeList{"string"}, Pattern: "^(" + pattern + ")$"}
}

func (s *schema) orNull() *schema {
	switch {
	case s.Ref != "" || s.AnyOf != nil:
		return &schema{AnyOf: []*schema{typed("null"), s}}
	case len(s.Type) == 1:
		s.Type = typeList{"null", s.Type[0]}
	}
	return s
}

type describer struct {
	isOpen map[reflect.Type]bool
	names  map[reflect.Type]string // of the types that hold themselves
	defs   members
}

// Of returns a type's schema.
func Of(t reflect.Type) (json.RawMessage, error) {
	d := &describer{isOpen: map[reflect.Type]bool{}, names: map[reflect.Type]string{}}
	s, err := d.describe(t)
	if err != nil {
		return nil, err
	}
	s.Defs = d.defs
	return json.Marshal(s)
}

func (d *describer) describe(t reflect.Type) (*schema, error) {
	if d.isOpen[t] && d.names[t] == "" && t.Name() != "" {
		d.names[t] = "type" + strconv.Itoa(len(d.names)+1)
	}
	reference := func() *schema { return &schema{Ref: "#/$defs/" + d.names[t]} }
	if d.names[t] != "" {
		return reference(), nil
	}
	d.isOpen[t] = true
	s, err := d.describeOnce(t)
	d.isOpen[t] = false
	if err != nil || d.names[t] == "" {
		return s, err
	}
	d.defs = append(d.defs, member{d.names[t], s})
	return reference(), nil
}

func implements[Interface any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Interface]())
}

func (d *describer) describeOnce(t reflect.Type) (*schema, error) {
	switch {
	case knownAs(t) != nil:
		return knownAs(t)(), nil
	case implements[json.Unmarshaler](t) && !implements[encoding.TextUnmarshaler](t) && !readsItsKind(t):
		return nil, fmt.Errorf("%v has an UnmarshalJSON of its own, so what it reads cannot be known", t)
	case implements[encoding.TextUnmarshaler](t):
		return typed("string"), nil
	}
	switch kind := t.Kind(); {
	case kind == reflect.Bool:
		return typed("boolean"), nil
	case kind == reflect.String:
		return typed("string"), nil
	case isInteger(t):
		least, most := rangeOf(t)
		return &schema{Type: typeList{"integer"}, Minimum: least, Maximum: most}, nil
	case kind == reflect.Float32:
		most := json.Number(strconv.FormatFloat(math.MaxFloat32, 'g', -1, 32))
		return &schema{Type: typeList{"number"}, Minimum: "-" + most, Maximum: most}, nil
	case kind == reflect.Float64:
		return typed("number"), nil
	case kind == reflect.Interface && t.NumMethod() == 0:
		return &schema{}, nil
	case kind == reflect.Pointer:
		s, err := d.describe(t.Elem())
		if err != nil {
			return nil, err
		}
		return s.orNull(), nil
	case kind == reflect.Slice || kind == reflect.Array:
		return d.describeList(t)
	case kind == reflect.Map:
		return d.describeMap(t)
	case kind == reflect.Struct:
		return d.describeStruct(t)
	}
	return nil, fmt.Errorf("encoding/json cannot read a %v", t)
}

// readsItsKind reports whether a type with its own UnmarshalJSON is written as its kind is, and reads that back.
// Such a type only checks its value, or fills in defaults.
func readsItsKind(t reflect.Type) bool {
	if implements[json.Marshaler](t) || implements[encoding.TextMarshaler](t) {
		return false
	}
	zero, err := json.Marshal(reflect.New(t).Interface())
	if err != nil || string(zero) == "{}" {
		return false
	}
	_, isMismatch := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(zero, reflect.New(t).Interface()))
	return !isMismatch
}

func isInteger(t reflect.Type) bool { return t.Kind() >= reflect.Int && t.Kind() <= reflect.Uintptr }

func rangeOf(t reflect.Type) (least, most json.Number) {
	all := uint64(math.MaxUint64) >> (64 - t.Bits())
	if t.Kind() >= reflect.Uint {
		return "0", json.Number(fmt.Sprint(all))
	}
	return json.Number(fmt.Sprint("-", all/2+1)), json.Number(fmt.Sprint(all / 2))
}

// describeList gives bytes as numbers, which encoding/json reads too, and which a model writes better than base64.
func (d *describer) describeList(t reflect.Type) (s *schema, err error) {
	s = typed("array")
	s.Items, err = d.describe(t.Elem())
	if t.Kind() == reflect.Slice {
		return s.orNull(), err
	}
	s.MinItems, s.MaxItems = new(t.Len()), new(t.Len())
	return s, err
}

func (d *describer) describeMap(t reflect.Type) (*schema, error) {
	s := typed("object")
	switch key := t.Key(); {
	case implements[encoding.TextUnmarshaler](key) && knownAs(key) != nil:
		s.PropertyNames = knownAs(key)()
	case implements[encoding.TextUnmarshaler](key) || key.Kind() == reflect.String:
	case isInteger(key):
		s.PropertyNames = matching(integerPattern(key))
	default:
		return nil, fmt.Errorf("encoding/json cannot read a key of type %v", key)
	}
	values, err := d.describe(t.Elem())
	s.AdditionalProperties = &subschema{values}
	return s, err
}
