package grammar

import "slices"

// Gap may follow a colon or a comma. It is all the white space that JSON gets, so that cannot run on.
var Gap = Optional(Literal(" "))

// A value is a JSON value of any of some shapes.
type value struct {
	scalars []Rule
	arrays  []*array
	objects []*object
	exists  bool // whether any value of a finite depth fits
}

func (v *value) step(m *machine, b byte, rest *stack) {
	switch b {
	case '[':
		for _, a := range v.arrays {
			m.keep(rest, arrayRest{array: a})
		}
	case '{':
		for _, o := range v.objects {
			m.keep(rest, objectRest{object: o, isFirst: true})
		}
	default:
		for _, scalar := range v.scalars {
			scalar.step(m, b, rest)
		}
	}
}

func (*value) mayBeEmpty() bool { return false }

type array struct {
	first       []*value
	others      *value
	least, most int
}

func (a *array) item(i int) *value {
	if i < len(a.first) {
		return a.first[i]
	}
	return a.others
}

func (a *array) exists() bool {
	for i := range min(a.least, len(a.first)+1) {
		if !a.item(i).exists {
			return false
		}
	}
	return a.least <= a.most
}

// An arrayRest is what follows so many items. The count stops growing once it no longer matters.
type arrayRest struct {
	*array
	count int
}

func (a arrayRest) step(m *machine, b byte, rest *stack) {
	if b == ']' && a.count >= a.least {
		m.keep(rest)
	}
	item := a.item(a.count)
	if a.count == a.most || !item.exists {
		return
	}
	next := a
	if a.most < never || a.count < max(1, a.least, len(a.first)) {
		next.count++
	}
	if a.count == 0 {
		item.step(m, b, m.push(rest, next))
	} else if b == ',' {
		m.keep(rest, Gap, item, next)
	}
}

func (arrayRest) mayBeEmpty() bool { return false }

type object struct {
	members     []member
	required    int // one past the last member that is
	otherKey    Rule
	others      *value
	hasBareKeys bool
}

type member struct {
	name       string
	key        Literal // after its first quote, and with its colon
	value      *value
	isRequired bool
}

func (o *object) exists() bool {
	return !slices.ContainsFunc(o.members, func(m member) bool { return m.isRequired && !m.value.exists })
}

// An objectRest is the members from one on, and then those that the schema does not name.
type objectRest struct {
	*object
	next       int
	isFirst    bool
	afterComma bool
}

func (o objectRest) step(m *machine, b byte, rest *stack) {
	wantsKey := o.isFirst || o.afterComma
	switch {
	case b == '}' && !o.afterComma && o.next >= o.required:
		m.keep(rest)
	case b == ',' && !wantsKey && o.hasMore():
		o.afterComma = true
		m.keep(rest, Gap, o)
	case o.hasBareKeys && wantsKey:
		o.eachKey(func(rules ...Rule) { m.feed(b, m.push(rest, rules...)) })
	case b == '"' && wantsKey:
		o.eachKey(func(rules ...Rule) { m.keep(rest, rules...) })
	}
}

func (o objectRest) hasMore() bool {
	return o.others.exists || slices.ContainsFunc(o.members[o.next:], func(m member) bool { return m.value.exists })
}

// eachKey visits each way to go on with a member.
func (o objectRest) eachKey(visit func(...Rule)) {
	for i := o.next; i < len(o.members); i++ {
		member := o.members[i]
		if member.value.exists {
			visit(member.key, Gap, member.value, objectRest{object: o.object, next: i + 1})
		}
		if member.isRequired {
			return
		}
	}
	if o.others.exists {
		visit(o.otherKey, Gap, o.others, objectRest{object: o.object, next: len(o.members)})
	}
}

func (objectRest) mayBeEmpty() bool { return false }
