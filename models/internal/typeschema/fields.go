package typeschema

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// A field is one that encoding/json may read, at some depth of embedded structs.
type field struct {
	reflect.StructField
	name     string
	isTagged bool
	options  []string
	depth    int
}

var (
	validName = regexp.MustCompile(`^[\pL\p{Nd}!#$%&()*+\-./:;<=>?@\[\]^_{|}~ ]+$`)
	// keywordTag is how another library's tags begin, which would not be followed.
	keywordTag = regexp.MustCompile(`^\S*=`)
)

// appendFields takes the structs that embed this one.
func appendFields(all []field, t reflect.Type, around []reflect.Type) ([]field, error) {
	for own := range t.Fields() {
		tag := own.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		f := field{own, name, validName.MatchString(name), strings.Split(options, ","), len(around)}
		inner := own.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		isEmbedded := own.Anonymous && inner.Kind() == reflect.Struct
		var err error
		switch {
		case tag == "-" || !own.IsExported() && !isEmbedded:
		case !own.IsExported() && inner != own.Type:
			err = fmt.Errorf("encoding/json cannot set %v's embedded pointer to %v", t, inner)
		case f.isTagged:
			all = append(all, f)
		case !isEmbedded:
			f.name = own.Name
			all = append(all, f)
		case inner != t && !slices.Contains(around, inner):
			all, err = appendFields(all, inner, append(around, t))
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// isHidden reports whether another field of its name wins over one, or ties with it.
func isHidden(all []field, i int) bool {
	f := all[i]
	for j, other := range all {
		isAsStrong := other.depth < f.depth || other.depth == f.depth && (other.isTagged || !f.isTagged)
		if j != i && other.name == f.name && isAsStrong {
			return true
		}
	}
	return false
}

func (d *describer) describeStruct(t reflect.Type) (*schema, error) {
	all, err := appendFields(nil, t, nil)
	if err != nil {
		return nil, err
	}
	s := typed("object")
	s.AdditionalProperties = &subschema{}
	for i, f := range all {
		if isHidden(all, i) {
			continue
		}
		own, err := d.describeField(f)
		if err != nil {
			return nil, fmt.Errorf("its field %s: %w", f.Name, err)
		}
		s.Properties = append(s.Properties, member{f.name, own})
		if !slices.Contains(f.options, "omitempty") && !slices.Contains(f.options, "omitzero") {
			s.Required = append(s.Required, f.name)
		}
	}
	return s, nil
}

func (d *describer) describeField(f field) (*schema, error) {
	description := f.Tag.Get("jsonschema")
	if keywordTag.MatchString(description) {
		return nil, fmt.Errorf("a jsonschema tag is only a description, and must not begin as %q does", description)
	}
	s, err := d.describe(f.Type)
	if err != nil {
		return nil, err
	}
	if slices.Contains(f.options, "string") {
		s = cmp.Or(quoted(f.Type), s)
	}
	s.Description = description
	return s, nil
}

// quoted describes a field with the option string, or returns nil if that has no effect on its type.
func quoted(t reflect.Type) *schema {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer && t.Elem().Kind() != reflect.Pointer && quoted(t.Elem()) != nil:
		return quoted(t.Elem()).orNull()
	case t == reflect.TypeFor[json.Number]():
		return matching(`-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?`)
	case kind == reflect.String, kind <= reflect.Float64 && implements[encoding.TextUnmarshaler](t):
		return matching(`"([^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"`)
	case kind == reflect.Bool:
		return matching("true|false")
	case isInteger(t):
		return matching(integerPattern(t))
	case kind == reflect.Float32:
		return matching(floatPattern(38))
	case kind == reflect.Float64:
		return matching(floatPattern(308))
	}
	return nil
}
