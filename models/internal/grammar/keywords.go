package grammar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/packmul/packmul/models/internal/budget"
)

// A reader turns a document's elements into schemas. It reads only those that the root leads to.
type reader struct {
	*Compiler
	references *references
	schemas    map[*element]*schema
	unread     []*element
	oneOfs     []oneOf

	isLenient  bool
	unfollowed map[string]bool // the keywords that have become tests
	mistake    error           // in the first keyword that could not be read
}

func (c *Compiler) read(text []byte, isLenient bool) (*schema, *reader, error) {
	if len(text) > maxSchemaBytes {
		return nil, nil, fmt.Errorf("it is past the limit of %d bytes", maxSchemaBytes)
	}
	root, err := readDocument(text, c.work)
	if err != nil {
		return nil, nil, err
	}
	if !isSchema(root) {
		return nil, nil, errNoSchema
	}
	r := &reader{Compiler: c, references: newReferences(root, c.work), isLenient: isLenient}
	r.schemas = map[*element]*schema{}
	r.unfollowed = map[string]bool{}
	s := r.schemaOf(root)
	for i := 0; i < len(r.unread) && c.work.Err() == nil; i++ {
		r.readKeywords(r.schemas[r.unread[i]], r.unread[i])
	}
	return s, r, c.work.Err()
}

// refusal returns why no rule can follow all of the schema, or nil.
func (r *reader) refusal() error {
	if names := slices.Sorted(maps.Keys(r.unfollowed)); len(names) > 0 {
		return fmt.Errorf("these keywords cannot be followed: %q", names)
	}
	return r.mistake
}

var errNoSchema = errors.New("a schema must be an object, true or false")

func isSchema(e *element) bool { return e.isObject() || e.kind == 't' || e.kind == 'f' }

func (c *Compiler) newSchema(allowed types) *schema {
	const schemaSteps, schemaBytes = 15, 600
	c.work.Spend(schemaSteps)
	c.work.Allocate(1, schemaBytes)
	c.count++
	return &schema{id: c.count, types: allowed, narrows: allowed != allTypes, lengths: noLimits, counts: noLimits}
}

// schemaOf returns one whose keywords are read later.
func (r *reader) schemaOf(e *element) *schema {
	if r.schemas[e] == nil {
		r.schemas[e] = r.newSchema(allTypes)
		r.unread = append(r.unread, e)
	}
	return r.schemas[e]
}

func (r *reader) schemasOf(e *element, isRight bool, kind string) (all []*schema, err error) {
	if !isRight {
		return nil, errors.New("it must be " + kind + " of schemas")
	}
	for i := 0; i < len(e.items) && r.work.Err() == nil; i++ {
		all = append(all, r.schemaOf(&e.items[i]))
	}
	return all, r.work.Err()
}

func (r *reader) readKeywords(s *schema, e *element) {
	switch {
	case e.kind == 'f':
		s.types, s.narrows = 0, true
	case !isSchema(e):
		r.mistake = cmp.Or(r.mistake, errNoSchema)
		return
	}
	if nullable := e.member("nullable"); nullable != nil && nullable.kind == 't' {
		own := r.newSchema(allTypes)
		s.choose("nullable", own, r.newSchema(nullType))
		s = own
	}
	for i := range e.items {
		keyword := &e.items[i]
		if err := r.read(s, keyword, e); err != nil {
			r.mistake = cmp.Or(r.mistake, fmt.Errorf("its %s cannot be followed: %w", keyword.key, err))
		}
	}
}

func (s *schema) choose(keyword string, schemas ...*schema) {
	s.choices = append(s.choices, &options{keyword, schemas})
}

// read leaves a schema as it was if there is an error. parent is the object that has the keyword.
func (r *reader) read(s *schema, e, parent *element) error {
	for _, readKind := range [...]func(s *schema, e, parent *element) error{r.readScalar, r.readArray, r.readObject} {
		if err := readKind(s, e, parent); !errors.Is(err, errOtherKind) {
			s.narrows = true
			return err
		}
	}
	if err := r.readChoice(s, e); !errors.Is(err, errOtherKind) {
		return err
	}
	return r.readTest(s, e, parent)
}

// errOtherKind passes a keyword on to the next function that may know it.
var errOtherKind = errors.New("the keyword is of another kind")

func (r *reader) readScalar(s *schema, e, parent *element) error {
	switch e.key {
	case "type":
		return s.readTypes(e)
	case "minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum":
		return s.readBound(e, parent)
	case "minLength":
		return readCount(&s.lengths.least, e)
	case "maxLength":
		return readCount(&s.lengths.most, e)
	case "pattern":
		return r.readPattern(s, e)
	case "format":
		if format := formats[e.text]; format != nil {
			s.patterns = append(s.patterns, &pattern{whole: format()})
			return nil
		}
	}
	return errOtherKind
}

func (r *reader) readArray(s *schema, e, parent *element) (err error) {
	switch {
	case e.key == "minItems":
		err = readCount(&s.counts.least, e)
	case e.key == "maxItems":
		err = readCount(&s.counts.most, e)
	case e.key == "prefixItems" || e.key == "items" && e.isArray():
		s.prefixItems, err = r.schemasOf(e, e.isArray(), "a list")
	case e.key == "items",
		e.key == "additionalItems" && parent.member("items") != nil && parent.member("items").isArray():
		s.items = r.schemaOf(e)
	default:
		err = errOtherKind
	}
	return err
}

func (r *reader) readObject(s *schema, e, parent *element) error {
	switch e.key {
	case "properties":
		all, err := r.schemasOf(e, e.isObject(), "an object")
		s.setProperties(e, all)
		return err
	case "patternProperties":
		return r.readPatternProperties(s, e)
	case "required":
		names, err := readNames(e)
		s.required = append(s.required, names...)
		return err
	case "additionalProperties":
		s.additional = r.schemaOf(e)
		return nil
	case "propertyNames":
		s.keys = r.schemaOf(e)
		return nil
	case "discriminator": // OpenAPI's, whose member must be there even if it has a default
		if name := e.member("propertyName"); name != nil && name.kind == '"' && parent.member("oneOf") != nil {
			s.required = append(s.required, name.text)
			s.types &= objectType
			return nil
		}
	}
	return errOtherKind
}

func (r *reader) readChoice(s *schema, e *element) error {
	switch e.key {
	case "anyOf", "oneOf", "allOf":
		all, err := r.schemasOf(e, e.isArray(), "a list")
		if err == nil {
			r.combine(s, e.key, all)
		}
		return err
	case "const":
		return r.list(s, []element{*e})
	case "enum":
		if !e.isArray() {
			return errors.New("it must be a list")
		}
		return r.list(s, e.items)
	case "$ref", "$dynamicRef", "$recursiveRef":
		target, err := r.references.find(e)
		if err != nil {
			s.addTest(e.key, cannotTell)
			return fmt.Errorf("%.100q: %w", e.text, err)
		}
		s.choose(e.key, r.schemaOf(target))
		return nil
	}
	return errOtherKind
}

func (r *reader) combine(s *schema, keyword string, all []*schema) {
	if keyword == "allOf" {
		for _, part := range all {
			s.choose(keyword, part)
		}
		return
	}
	s.choose(keyword, all...)
	if keyword == "oneOf" && len(all) > 1 {
		r.oneOfs = append(r.oneOfs, oneOf{s, all})
	}
}

// list holds a schema to some values.
func (r *reader) list(s *schema, values []element) error {
	all, err := r.exactly(values)
	if err == nil {
		s.choose("enum", all...)
	}
	return err
}

// exactly returns schemas that together fit just some values: one for all the scalars, and one for each other.
func (r *reader) exactly(values []element) (all []*schema, err error) {
	listed := &scalars{has: map[string]bool{}}
	for i := 0; i < len(values) && err == nil; i++ {
		const valueSteps, valueBytes = 10, 100
		switch e := &values[i]; {
		case !r.work.Spend(valueSteps) || !r.work.Allocate(1, valueBytes):
			err = r.work.Err()
		case e.kind == '0' && !parseDecimal(e.text).isSane():
			err = errInsaneNumber
		case e.isScalar():
			listed.all = append(listed.all, e)
			listed.has[e.identity()] = true
		default:
			all = append(all, r.newSchema(e.types()))
			err = r.holdExactly(all[len(all)-1], e)
		}
	}
	if len(listed.all) > 0 {
		s := r.newSchema(allTypes &^ (arrayType | objectType))
		s.listed = listed
		all = append(all, s)
	}
	return all, err
}

func (r *reader) holdExactly(s *schema, e *element) error {
	var items []*schema
	for i := range e.items {
		own, err := r.exactly(e.items[i:][:1])
		if err != nil {
			return err
		}
		items = append(items, own...)
	}
	if e.isArray() {
		s.prefixItems = items
		s.counts = limits{len(items), len(items)}
		return nil
	}
	s.setProperties(e, items)
	s.required = s.names
	s.additional = r.newSchema(0)
	return nil
}

func (s *schema) setProperties(object *element, all []*schema) {
	s.properties = make(map[string]*schema, len(all))
	for i, own := range all {
		s.names = append(s.names, object.items[i].key)
		s.properties[object.items[i].key] = own
	}
}

func readNames(e *element) (names []string, err error) {
	for _, item := range e.items {
		if item.kind == '"' {
			names = append(names, item.text)
		}
	}
	if !e.isArray() || len(names) < len(e.items) {
		return nil, errors.New("it must be a list of strings")
	}
	return names, nil
}

func (s *schema) readTypes(e *element) (err error) {
	names := []string{e.text}
	if e.kind != '"' {
		names, err = readNames(e)
	}
	var all types
	for _, name := range names {
		if typesByName[name] == 0 {
			return fmt.Errorf("there is no type %.40q", name)
		}
		all |= typesByName[name]
	}
	if err == nil {
		s.types &= all
	}
	return err
}

var errInsaneNumber = errors.New("it must be a number within the range of float64")

func readNumber(e *element) (decimal, error) {
	if e.kind != '0' || !parseDecimal(e.text).isSane() {
		return decimal{}, errInsaneNumber
	}
	return parseDecimal(e.text), nil
}

func readCount(count *int, e *element) error {
	number, err := readNumber(e)
	if err != nil || !number.isInteger() || number.isNegative {
		return errors.New("it must be a whole number, 0 or more")
	}
	value, _ := strconv.Atoi(number.plain()) // which stops at its limit
	*count = min(value, never)
	return nil
}

// exclusiveKeywords were once flags beside the bounds, as they still are in OpenAPI 3.0.
var exclusiveKeywords = map[string]string{"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}

func (s *schema) readBound(e, parent *element) error {
	flagName, isInclusive := exclusiveKeywords[e.key]
	if !isInclusive && (e.kind == 't' || e.kind == 'f') {
		return nil
	}
	value, err := readNumber(e)
	if err != nil {
		return err
	}
	flag := parent.member(flagName)
	isExclusive := !isInclusive || flag != nil && flag.kind == 't'
	if e.key == "minimum" || e.key == "exclusiveMinimum" {
		s.least = append(s.least, bound{value, isExclusive})
	} else {
		s.negatedMost = append(s.negatedMost, bound{value.negated(), isExclusive})
	}
	return nil
}

func (r *reader) readPattern(s *schema, e *element) error {
	if e.kind != '"' {
		return errors.New("it must be a string")
	}
	p, err := r.patternOf(e.text)
	if err != nil {
		s.addTest(e.key, func(k *checker, e *element) bool { return e.kind != '"' || cannotTell(k, e) })
		return err
	}
	s.patterns = append(s.patterns, p)
	return nil
}

func (r *reader) readPatternProperties(s *schema, e *element) error {
	all, err := r.schemasOf(e, e.isObject(), "an object")
	for i, own := range all {
		p, patternErr := r.patternOf(e.items[i].key)
		if patternErr != nil {
			s.addTest(e.key, func(k *checker, e *element) bool { return !e.isObject() || cannotTell(k, e) })
			// Any key might match it, so none may be taken for an additional one.
			p, own, err = &pattern{whole: everyText}, r.newSchema(allTypes), patternErr
		}
		s.patterned = append(s.patterned, &patternProperty{p, own})
	}
	return err
}

// patternOf makes each of a request's patterns once. In a lenient schema, one whose DFA is large is left to the check.
func (r *reader) patternOf(source string) (p *pattern, err error) {
	p, isKnown := r.patterns[source]
	if !isKnown {
		p, err = parsePattern(source, r.work)
		if err != nil {
			return nil, err
		}
		r.patterns[source] = p
	}
	switch {
	case p.whole != nil:
	case !r.isLenient:
		p.whole = p.automaton(r.work)
	case !isKnown:
		const steps, bytes = budget.RequestSteps / 4, budget.RequestBytes / 4
		trial := budget.Of(context.Background(), steps, bytes)
		if whole := p.automaton(trial); trial.Err() == nil {
			p.whole = whole
		}
		stepsLeft, bytesLeft := trial.Left()
		r.work.Spend(steps - stepsLeft)
		r.work.Allocate(1, bytes-bytesLeft)
	}
	if p.whole == nil {
		r.unfollowed["pattern"] = true
	}
	return p, r.work.Err()
}
