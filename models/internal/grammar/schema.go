package grammar

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
)

// Schema is the JSON texts that a JSON Schema accepts, with each object's members in the schema's order.
func Schema(text []byte) (Rule, error) {
	v, _, err := compile(text, allTypes, notation{})
	return v, err
}

// ObjectSchema is those of Schema's texts that are objects.
func ObjectSchema(text []byte) (Rule, error) {
	v, _, err := compile(text, objectType, notation{})
	return v, err
}

func compile(text []byte, allowed types, in notation) (*value, *compiler, error) {
	c := &compiler{notation: in, work: wholeBudget, values: map[string]*value{}, numbers: map[string]Rule{}}
	root, err := readSchema(text, &c.work)
	if err != nil {
		return nil, nil, err
	}
	kind := (&reader{count: -1}).newSchema(allowed)
	v := c.valueOf(kind, root)
	for i := 0; i < len(c.pending) && c.err == nil; i++ {
		p := c.pending[i]
		c.expand(p.value, nil, p.needs, 0)
	}
	c.dropImpossible()
	if c.err == nil && !v.exists {
		c.err = errors.New("nothing satisfies it")
	}
	return v, c, c.err
}

// A compiler makes one value for each set of schemas that must hold at once.
type compiler struct {
	notation notation
	work     budget
	err      error
	values   map[string]*value
	pending  []pendingValue
	numbers  map[string]Rule
}

type pendingValue struct {
	value *value
	needs *need
}

// A need is a list of choices, each of which a value must meet. nil is the empty one.
type need struct {
	options []*schema
	from    *trail
	rest    *need
}

// A trail is the schemas that led to a choice, with no value between them.
type trail struct {
	*schema
	from *trail
}

func (c *compiler) spend(units int) bool {
	c.err = cmp.Or(c.err, c.work.spend(units))
	return c.err == nil
}

// valueOf returns the value that fits all of some schemas, any of which may be nil. It is filled in later.
func (c *compiler) valueOf(all ...*schema) *value {
	const valueCost = 50
	c.spend(valueCost + 5*len(all))
	var needs *need
	var ids []int
	for _, s := range slices.Backward(all) {
		if s != nil && !slices.Contains(ids, s.id) {
			ids = append(ids, s.id)
			needs = &need{options: []*schema{s}, rest: needs}
		}
	}
	slices.Sort(ids)
	key := fmt.Sprint(ids)
	if c.values[key] == nil {
		c.values[key] = &value{}
		c.pending = append(c.pending, pendingValue{c.values[key], needs})
	}
	return c.values[key]
}

// expand gives a value a shape for each way to meet its needs. chosen is the schemas so far.
func (c *compiler) expand(v *value, chosen []*schema, needs *need, depth int) {
	const maxChain = 1000
	if depth > maxChain {
		c.err = cmp.Or(c.err, errTooComplex)
	}
	if needs == nil {
		c.addShapes(v, chosen)
		return
	}
	for _, s := range needs.options {
		switch {
		case !c.spend(5 + len(chosen)):
			return
		case needs.from.has(s): // a loop of references gives no value
		case slices.Contains(chosen, s):
			c.expand(v, chosen, needs.rest, depth+1)
		default:
			rest := needs.rest
			for _, options := range slices.Backward(s.choices) {
				rest = &need{options, &trail{s, needs.from}, rest}
			}
			c.expand(v, append(chosen, s), rest, depth+1)
		}
	}
}

func (t *trail) has(s *schema) bool { return t != nil && (t.schema == s || t.from.has(s)) }

func (c *compiler) addShapes(v *value, all []*schema) {
	allowed := allTypes
	for _, s := range all {
		allowed &= s.types
	}
	addScalar := func(r Rule, err error) {
		c.err = cmp.Or(c.err, err)
		if r != nil {
			v.scalars = append(v.scalars, r)
		}
	}
	for i, word := range []Literal{"null", "false", "true"} {
		if allowed&(nullType<<i) != 0 {
			addScalar(word, nil)
		}
	}
	if allowed&integerType != 0 {
		addScalar(c.number(all, allowed&fractionType == 0))
	}
	if allowed&stringType != 0 {
		addScalar(c.string(all))
	}
	if allowed&arrayType != 0 {
		v.arrays = append(v.arrays, c.array(all))
	}
	if allowed&objectType != 0 {
		v.objects = append(v.objects, c.object(all))
	}
}

func (c *compiler) number(all []*schema, isInteger bool) (Rule, error) {
	var least, most []*big.Rat
	for _, s := range all {
		least = append(least, s.least...)
		most = append(most, s.most...)
	}
	bounds := numberBounds{isInteger: isInteger}
	if len(least) > 0 {
		bounds.least = slices.MaxFunc(least, (*big.Rat).Cmp)
	}
	if len(most) > 0 {
		bounds.most = slices.MinFunc(most, (*big.Rat).Cmp)
	}
	const boundsCost = 300
	c.spend(boundsCost)
	key := fmt.Sprint(bounds.least, bounds.most, isInteger)
	rule, isKnown := c.numbers[key]
	if isKnown {
		return rule, nil
	}
	rule, err := bounds.rule(&c.work)
	c.numbers[key] = rule
	return rule, err
}

func (c *compiler) string(all []*schema) (rule Rule, err error) {
	a, lengths := everyText, limits{most: never}
	var texts []string
	for _, s := range all {
		lengths = lengths.within(s.lengths)
		if s.text != nil {
			texts = append(texts, *s.text)
		}
		for _, other := range s.automata {
			if a == everyText {
				a = other
			} else if err == nil {
				a, err = both(a, other, &c.work)
			}
		}
	}
	if err != nil {
		return nil, err
	}
	set, err := newStringSet(a, lengths.least, lengths.most, &c.work)
	switch {
	case err != nil:
		return nil, err
	case len(texts) == 0:
		return newText(set, nil, c.notation), nil
	case len(slices.Compact(texts)) == 1 && c.spend(len(texts[0])) && set.has(texts[0]):
		return newText(set, &texts[0], c.notation), nil
	}
	return nil, nil
}

// Quoted is a text as a JSON string.
func Quoted(text string) Literal {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always can be
	return Literal(strings.TrimSuffix(quoted.String(), "\n"))
}

func (c *compiler) array(all []*schema) *array {
	counts, prefix := limits{most: never}, 0
	for _, s := range all {
		counts = counts.within(s.counts)
		prefix = max(prefix, len(s.prefixItems))
	}
	item := func(i int) *value {
		var own []*schema
		for _, s := range all {
			if i < len(s.prefixItems) {
				own = append(own, s.prefixItems[i])
			} else {
				own = append(own, s.items)
			}
		}
		return c.valueOf(own...)
	}
	a := &array{least: counts.least, most: counts.most, others: item(prefix)}
	for i := 0; i < prefix && c.err == nil; i++ {
		a.first = append(a.first, item(i))
	}
	return a
}

func (c *compiler) object(all []*schema) *object {
	var listed, required, names []string
	var additional []*schema
	for _, s := range all {
		listed = append(listed, s.names...)
		required = append(required, s.required...)
		additional = append(additional, s.additional)
	}
	o := &object{hasBareKeys: c.notation.closeKey != "", others: c.valueOf(additional...)}
	isRequired, isPlaced := map[string]bool{}, map[string]bool{}
	for _, name := range required {
		isRequired[name] = true
	}
	listed = append(listed, required...)
	c.notation.sort(listed)
	for _, name := range listed {
		if !c.spend(len(name)+5) || isPlaced[name] {
			continue
		}
		isPlaced[name] = true
		names = append(names, name)
		var own []*schema
		for _, s := range all {
			own = append(own, cmp.Or(s.properties[name], s.additional))
		}
		key, err := c.notation.key(name)
		c.err = cmp.Or(c.err, err)
		o.members = append(o.members, member{name, key, c.valueOf(own...), isRequired[name]})
		if isRequired[name] {
			o.required = len(o.members)
		}
	}
	if !slices.ContainsFunc(additional, func(s *schema) bool { return s != nil && s.types == 0 }) {
		o.otherKey = c.otherKey(names, c.notation.closeKey)
	}
	return o
}

// otherKey is a key that is none of some names, with what ends it. That is JSON's quote and colon, if end is empty.
func (c *compiler) otherKey(names []string, end string) Rule {
	a, err := noneOf(names, &c.work)
	if err == nil && end != "" {
		var bare *automaton
		bare, err = patternAutomaton(bareKey, &c.work)
		if err == nil {
			a, err = both(a, bare, &c.work)
		}
	}
	var set *stringSet
	if err == nil {
		set, err = newStringSet(a, 0, never, &c.work)
	}
	c.err = cmp.Or(c.err, err)
	if end == "" {
		return Sequence(stringRest{set: set}, Literal(":"))
	}
	return stringRest{set: set, end: end}
}

// dropImpossible leaves only the shapes that some finite value has.
func (c *compiler) dropImpossible() {
	for hasGrown := true; hasGrown; {
		hasGrown = false
		for _, p := range slices.Backward(c.pending) {
			if !p.value.exists && c.spend(p.value.size()) && p.value.hasShape() {
				p.value.exists = true
				hasGrown = true
			}
		}
	}
	for _, p := range c.pending {
		p.value.arrays = slices.DeleteFunc(p.value.arrays, func(a *array) bool { return !a.exists() })
		p.value.objects = slices.DeleteFunc(p.value.objects, func(o *object) bool { return !o.exists() })
	}
}

func (v *value) size() int { return 1 + len(v.arrays) + len(v.objects) }

func (v *value) hasShape() bool {
	return len(v.scalars) > 0 ||
		slices.ContainsFunc(v.arrays, (*array).exists) || slices.ContainsFunc(v.objects, (*object).exists)
}
