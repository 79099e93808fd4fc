package grammar

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
)

// A builder makes one value for each set of schemas that must hold at once.
type builder struct {
	*Compiler
	notation notation
	anyOrder bool // of an object's required members
	err      error
	checker  *checker

	values  map[string]*value // by their schemas
	shapes  map[string]*shape
	numbers map[numberKind]Rule
	lists   map[listKind]Rule
	pending []pendingValue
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

func (t *trail) has(s *schema) bool { return t != nil && (t.schema == s || t.from.has(s)) }

// A shape is the values that fit the own keywords of some schemas. Each part may be missing.
type shape struct {
	listed []*element // scalars
	number Rule
	string *stringSet
	array  *array
	object *object
}

func (c *Compiler) newBuilder(in notation, anyOrder bool) *builder {
	return &builder{
		Compiler: c, notation: in, anyOrder: anyOrder, checker: newChecker(c.work),
		values: map[string]*value{}, shapes: map[string]*shape{},
		numbers: map[numberKind]Rule{}, lists: map[listKind]Rule{},
	}
}

func (b *builder) build(root *schema, allowed types) (Rule, error) {
	v := b.valueOf(b.newSchema(allowed), root)
	if err := b.finish(); err != nil {
		return nil, err
	}
	if !v.exists {
		return nil, errImpossible
	}
	return v, nil
}

// finish fills in the values.
func (b *builder) finish() error {
	for i := 0; i < len(b.pending) && b.work.Err() == nil; i++ {
		p := b.pending[i]
		p.value.shapes = b.shapesOf(p.needs)
		p.value.scalars = b.scalarsOf(p.value.shapes, b.notation)
		for _, s := range p.value.shapes {
			p.value.add(s.array, s.object)
		}
	}
	b.dropImpossible()
	return cmp.Or(b.work.Err(), b.err)
}

// keyOf is the same for the same schemas in any order.
func keyOf(all []*schema) string {
	ids := make([]int, len(all))
	for i, s := range all {
		ids[i] = s.id
	}
	slices.Sort(ids)
	var key []byte
	for _, id := range slices.Compact(ids) {
		key = binary.AppendUvarint(key, uint64(id))
	}
	return string(key)
}

func needsOf(all []*schema) (needs *need) {
	for i := range slices.Backward(all) {
		needs = &need{options: all[i:][:1], rest: needs}
	}
	return needs
}

// valueOf returns the value that fits all of some schemas, any of which may be nil. It is filled in later.
func (b *builder) valueOf(all ...*schema) *value {
	const valueSteps, valueBytes = 20, 400
	b.work.Spend(valueSteps + 5*len(all))
	var own []*schema
	for _, s := range all {
		if s != nil && (s.target().narrows || len(s.target().choices) > 0) {
			own = append(own, s.target())
		}
	}
	key := keyOf(own)
	if b.values[key] == nil {
		b.work.Allocate(1, valueBytes+64*len(own))
		b.values[key] = &value{}
		b.pending = append(b.pending, pendingValue{b.values[key], needsOf(own)})
	}
	return b.values[key]
}

// shapesOf returns a shape for each way to meet some needs.
func (b *builder) shapesOf(needs *need) (all []*shape) {
	isSeen := map[*shape]bool{}
	b.expand(nil, needs, 0, func(chosen []*schema) {
		if s := b.shapeOf(chosen); !isSeen[s] && b.work.Allocate(1, 64) {
			isSeen[s] = true
			all = append(all, s)
		}
	})
	return all
}

var errLongChain = errors.New("it is past the limit of 1,000 schemas that one value must fit together")

// expand visits each way to meet some needs. chosen is the schemas so far.
func (b *builder) expand(chosen []*schema, needs *need, depth int, visit func([]*schema)) {
	const maxChain = 1000
	if depth > maxChain {
		b.err = errLongChain
		return
	}
	if needs == nil {
		visit(chosen)
		return
	}
	allowed := typesOf(chosen)
	for _, s := range needs.options {
		switch {
		case !b.work.Spend(5 + depth/2 + 2*len(s.choices)):
			return
		case needs.from.has(s) || allowed&s.types == 0: // a loop of references gives no value
		case slices.Contains(chosen, s):
			b.expand(chosen, needs.rest, depth+1, visit)
		default:
			rest := needs.rest
			for _, choice := range slices.Backward(s.choices) {
				rest = &need{choice.schemas, &trail{s, needs.from}, rest}
			}
			b.expand(append(chosen, s), rest, depth+1, visit)
		}
	}
}

func typesOf(all []*schema) types {
	allowed := allTypes
	for _, s := range all {
		allowed &= s.types
	}
	return allowed
}

func (b *builder) shapeOf(chosen []*schema) *shape {
	const lookSteps, shapeSteps, shapeBytes = 10, 30, 400
	b.work.Spend(lookSteps + len(chosen))
	all := slices.DeleteFunc(slices.Clone(chosen), func(s *schema) bool { return !s.narrows })
	key := keyOf(all)
	if b.shapes[key] == nil {
		b.work.Spend(shapeSteps)
		b.work.Allocate(1, shapeBytes+len(key))
		b.shapes[key] = b.newShape(all)
	}
	return b.shapes[key]
}

// words are the scalars that have a type to themselves.
var words = []*element{{kind: 'n', text: "null"}, {kind: 'f', text: "false"}, {kind: 't', text: "true"}}

func (b *builder) newShape(all []*schema) *shape {
	if at := slices.IndexFunc(all, func(s *schema) bool { return s.listed != nil }); at >= 0 {
		return &shape{listed: b.fitting(all[at].listed.all, slices.Concat(all[:at], all[at+1:]))}
	}
	allowed, s := typesOf(all), &shape{}
	for _, word := range words {
		if allowed&word.types() != 0 {
			s.listed = append(s.listed, word)
		}
	}
	if allowed&integerType != 0 {
		s.number = b.number(all, allowed&fractionType == 0)
	}
	if allowed&stringType != 0 {
		s.string = b.string(all)
	}
	if allowed&arrayType != 0 {
		s.array = b.array(all)
	}
	if allowed&objectType != 0 {
		s.object = b.object(all)
	}
	return s
}

func (b *builder) fitting(values []*element, all []*schema) (fit []*element) {
	for _, e := range values {
		breaks := func(s *schema) bool { return s.brokenBy(e, b.work) != "" }
		if b.work.Allocate(1, 16) && !slices.ContainsFunc(all, breaks) {
			fit = append(fit, e)
		}
	}
	return fit
}

type numberKind struct {
	least, most decimal
	isInteger   bool
}

func (b *builder) number(all []*schema, isInteger bool) Rule {
	lowest := func(bounds func(*schema) []bound) decimal {
		least := largestFloat.negated()
		for _, s := range all {
			for _, own := range bounds(s) {
				const boundSteps = 60
				b.work.Spend(boundSteps + len(own.digits) + max(own.exponent, -own.exponent))
				least = slices.MaxFunc([]decimal{least, own.lowest(isInteger)}, decimal.compare)
			}
		}
		return least
	}
	kind := numberKind{isInteger: isInteger}
	kind.least = lowest(func(s *schema) []bound { return s.least })
	kind.most = lowest(func(s *schema) []bound { return s.negatedMost }).negated()
	if b.numbers[kind] == nil {
		b.numbers[kind] = newNumberSet(kind.least, kind.most, isInteger)
	}
	return b.numbers[kind]
}

func (b *builder) string(all []*schema) *stringSet {
	a, lengths := everyText, noLimits
	for _, s := range all {
		lengths = lengths.within(s.lengths)
		for _, p := range s.patterns {
			if p.whole != nil {
				a = b.both(a, p.whole)
			}
		}
	}
	return b.stringSet(a, lengths)
}

func (b *builder) array(all []*schema) *array {
	counts, prefix := noLimits, 0
	for _, s := range all {
		counts = counts.within(s.counts)
		prefix = max(prefix, len(s.prefixItems))
	}
	item := func(i int) *value {
		var own []*schema
		for _, s := range all {
			own = append(own, s.item(i))
		}
		return b.valueOf(own...)
	}
	a := &array{limits: counts, others: item(prefix)}
	for i := 0; i < prefix && b.work.Err() == nil; i++ {
		a.first = append(a.first, item(i))
	}
	return a
}

// dropImpossible leaves only the arrays and objects that some finite value has.
func (b *builder) dropImpossible() {
	for hasGrown := true; hasGrown; {
		hasGrown = false
		for _, p := range slices.Backward(b.pending) {
			if v := p.value; !v.exists && b.work.Spend(v.size()) && v.hasShape() {
				v.exists = true
				hasGrown = true
			}
		}
	}
	for _, p := range b.pending {
		if v := p.value; b.work.Spend(v.size()) {
			v.arrays = slices.DeleteFunc(v.arrays, func(a *array) bool { return !a.exists() })
			v.objects = slices.DeleteFunc(v.objects, func(o *object) bool { return !o.exists() })
		}
	}
}
