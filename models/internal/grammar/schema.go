package grammar

import (
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/packmul/packmul/models/internal/budget"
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

var typesByKind = map[jsontext.Kind]types{
	'n': nullType, 'f': falseType, 't': trueType, '0': fractionType, '"': stringType, '[': arrayType, '{': objectType,
}

// A schema is the keywords of one object. A value must fit them all.
type schema struct {
	id int
	// Of each choice, a value must also fit one option. These come from anyOf, oneOf, allOf, enum, const and $ref.
	choices []*options
	// narrows says that some field below is set.
	narrows bool
	types   types
	listed  *scalars // nil: any value

	least, negatedMost []bound
	patterns           []*pattern
	lengths            limits

	prefixItems []*schema
	items       *schema // nil: any
	counts      limits

	names      []string
	properties map[string]*schema
	patterned  []*patternProperty
	required   []string
	additional *schema // nil: any
	keys       *schema // nil: any

	// tests are the keywords that no rule can follow.
	tests []test
}

type options struct {
	keyword string
	schemas []*schema
}

type patternProperty struct {
	*pattern
	schema *schema
}

type scalars struct {
	all []*element
	has map[string]bool // by identity
}

type limits struct{ least, most int }

var noLimits = limits{most: never}

func (l limits) within(other limits) limits {
	return limits{max(l.least, other.least), min(l.most, other.most)}
}

func (l limits) admits(count int) bool { return l.least <= count && count <= l.most }

// target returns the schema that this one only refers to, or else this one.
func (s *schema) target() *schema {
	const longestChain = 16 // which may be a loop
	for range longestChain {
		if s.narrows || len(s.choices) != 1 || len(s.choices[0].schemas) != 1 {
			break
		}
		s = s.choices[0].schemas[0]
	}
	return s
}

func (s *schema) item(i int) *schema {
	if i < len(s.prefixItems) {
		return s.prefixItems[i]
	}
	return s.items
}

// appendMember adds the schemas that a member must fit. own is its entry among the properties, or nil.
func (s *schema) appendMember(all []*schema, own *schema, matches func(*patternProperty) bool) []*schema {
	before := len(all)
	if own != nil {
		all = append(all, own)
	}
	for _, p := range s.patterned {
		if matches(p) {
			all = append(all, p.schema)
		}
	}
	if len(all) == before && s.additional != nil {
		all = append(all, s.additional)
	}
	return all
}

func (s *schema) appendNamed(all []*schema, name string, work *budget.Budget) []*schema {
	return s.appendMember(all, s.properties[name], func(p *patternProperty) bool { return p.matches(name, work) })
}

// brokenBy returns a keyword that a value breaks, or "". It looks neither inside the value nor at any other schema.
func (s *schema) brokenBy(e *element, work *budget.Budget) string {
	const lookSteps = 4
	work.Spend(lookSteps + len(e.text)/8)
	misses := func(p *pattern) bool { return !p.matches(e.text, work) }
	switch {
	case s.types&e.types() == 0:
		return "type"
	case s.listed != nil && (!e.isScalar() || !s.listed.has[e.identity()]):
		return "enum"
	case e.kind == '0' && !admitAll(s.least, parseDecimal(e.text)):
		return "minimum"
	case e.kind == '0' && !admitAll(s.negatedMost, parseDecimal(e.text).negated()):
		return "maximum"
	case e.kind == '"' && !s.lengths.admits(utf8.RuneCountInString(e.text)):
		return "minLength or maxLength"
	case e.kind == '"' && slices.ContainsFunc(s.patterns, misses):
		return "pattern or format"
	case e.isArray() && !s.counts.admits(len(e.items)):
		return "minItems or maxItems"
	case e.isObject() && !hasMembers(e, s.required, work):
		return "required"
	}
	return ""
}

func admitAll(bounds []bound, d decimal) bool {
	return !slices.ContainsFunc(bounds, func(b bound) bool { return !b.admits(d) })
}

func hasMembers(e *element, names []string, work *budget.Budget) bool {
	isMissing := func(name string) bool { return !work.Spend(1+len(e.items)/8) || e.member(name) == nil }
	return !slices.ContainsFunc(names, isMissing)
}
