package grammar

import "slices"

// Gap may follow a colon or a comma. It is all the white space that JSON gets, so that cannot run on.
var Gap Rule = gap{}

type gap struct{}

func (gap) step(m *machine, b byte, rest *stacks) {
	if b == ' ' {
		m.keep(rest)
	}
	m.feed(b, rest)
}

func (gap) mayBeEmpty() bool { return true }

// A value is a JSON value of any of some shapes.
type value struct {
	shapes  []*shape
	scalars []Rule
	arrays  []*array
	objects []*object
	exists  bool // whether any value of a finite depth fits
}

// add takes nil for either.
func (v *value) add(a *array, o *object) {
	if a != nil {
		v.arrays = append(v.arrays, a)
	}
	if o != nil {
		v.objects = append(v.objects, o)
	}
}

// size is the steps that hasShape may take.
func (v *value) size() int {
	size := 1
	for _, a := range v.arrays {
		size += 1 + len(a.first)/8
	}
	for _, o := range v.objects {
		size += 1 + len(o.members)/8
	}
	return size
}

func (v *value) hasShape() bool {
	return len(v.scalars) > 0 ||
		slices.ContainsFunc(v.arrays, (*array).exists) || slices.ContainsFunc(v.objects, (*object).exists)
}

func (v *value) step(m *machine, b byte, rest *stacks) {
	for i := 0; b == '[' && i < len(v.arrays) && m.Err() == nil; i++ {
		m.keep(rest, arrayRest{array: v.arrays[i]})
	}
	for i := 0; b == '{' && i < len(v.objects) && m.Err() == nil; i++ {
		m.keep(rest, objectRest{object: v.objects[i]})
	}
	m.stepEach(v.scalars, b, rest)
}

func (*value) mayBeEmpty() bool { return false }

// plainRoom serves a string that has no opening quote.
func (v *value) plainRoom() int {
	if slices.ContainsFunc(v.scalars, func(r Rule) bool { return plainRoom(way{top: r}) == longestPlain }) {
		return never
	}
	return 0
}

type array struct {
	limits
	first  []*value
	others *value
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

func (a arrayRest) step(m *machine, b byte, rest *stacks) {
	if b == ']' && a.count >= a.least {
		m.keep(rest)
	}
	item := a.item(a.count)
	if a.count == a.most || !item.exists || a.count > 0 && b != ',' {
		return
	}
	next := a
	if a.most < never || a.count < max(1, a.least, len(a.first)) {
		next.count++
	}
	if a.count == 0 {
		item.step(m, b, m.push(rest, next))
	} else {
		m.keep(rest, Gap, item, next)
	}
}

func (arrayRest) mayBeEmpty() bool { return false }
