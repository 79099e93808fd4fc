package grammar

import (
	"slices"
	"strings"
)

// object makes the object that fits all of some schemas.
func (b *builder) object(all []*schema) *object {
	var names, required []string
	var ofKeys []*schema
	o := &object{anyOrder: b.anyOrder, othersComeLast: true}
	for _, s := range all {
		names = append(names, s.names...)
		required = append(required, s.required...)
		if s.keys != nil {
			ofKeys = append(ofKeys, s.keys)
		}
		if b.anyOrder && (s.additional != nil || len(s.patterned) > 0) {
			o.othersComeLast = false
		}
	}
	listedKeys, otherKeys := b.keysOf(ofKeys)
	names = slices.Concat(names, required, listedKeys)
	const memberSteps, memberBytes = 25, 600
	if !b.work.Spend(memberSteps*len(names)) || !b.work.Allocate(len(names), memberBytes) {
		names, required = nil, nil
	}
	isRequired, isPlaced := map[string]bool{}, map[string]bool{}
	for _, name := range required {
		isRequired[name] = true
	}
	for _, name := range names {
		if !b.work.Spend(len(name)/4) || !b.work.Allocate(len(name), 4) {
			break
		}
		if isPlaced[name] {
			continue
		}
		isPlaced[name] = true
		m := member{name: name, value: b.memberValue(name, all, ofKeys), turn: optional}
		if isRequired[name] {
			m.turn = o.required
			o.required++
		}
		o.members = append(o.members, m)
	}
	o.others = b.otherMembers(all, otherKeys)
	b.spellKeys(o, b.notation)
	return o
}

// keysOf returns the keys that fit some schemas: those that are listed, and sets of others.
func (b *builder) keysOf(all []*schema) (listed []string, sets []*stringSet) {
	if len(all) == 0 {
		return nil, []*stringSet{everyString}
	}
	for _, s := range b.shapesOf(needsOf(append(all, b.newSchema(stringType)))) {
		for _, e := range s.listed {
			listed = append(listed, e.text)
		}
		if s.string != nil {
			sets = append(sets, s.string)
		}
	}
	return listed, sets
}

func (b *builder) memberValue(name string, all, ofKeys []*schema) *value {
	key := &element{kind: '"', text: name}
	if slices.ContainsFunc(ofKeys, func(s *schema) bool { return !b.checker.fits(s, key) }) {
		return &value{}
	}
	var own []*schema
	for _, s := range all {
		b.work.Spend(2)
		own = s.appendNamed(own, name, b.work)
	}
	return b.valueOf(own...)
}

// A keyClass is the keys that match just some patterns.
type keyClass struct {
	*stringSet
	matched []*patternProperty
}

// otherMembers returns those that no schema names, with keys from some sets.
func (b *builder) otherMembers(all []*schema, keys []*stringSet) (others []otherMembers) {
	var classes []keyClass
	for _, set := range keys {
		classes = append(classes, keyClass{stringSet: set})
	}
	for _, s := range all {
		for _, p := range s.patterned {
			if p.whole == nil { // any key might match it, and the check will tell
				return []otherMembers{{keys: everyString, value: b.valueOf()}}
			}
			classes = b.split(classes, p)
		}
	}
	for _, class := range classes {
		var own []*schema
		for _, s := range all {
			own = s.appendMember(own, nil, func(p *patternProperty) bool {
				return b.work.Spend(1+len(class.matched)/8) && slices.Contains(class.matched, p)
			})
		}
		if typesOf(own) != 0 {
			others = append(others, otherMembers{keys: class.stringSet, value: b.valueOf(own...)})
		}
	}
	return others
}

// split parts each class into the keys that match a pattern, and the others.
func (b *builder) split(classes []keyClass, p *patternProperty) (parts []keyClass) {
	opposite := complement(p.whole, b.work)
	for _, class := range classes {
		if set := b.stringSet(b.both(class.automaton, p.whole), class.limits); set != nil {
			parts = append(parts, keyClass{set, append(slices.Clone(class.matched), p)})
		}
		if set := b.stringSet(b.both(class.automaton, opposite), class.limits); set != nil {
			parts = append(parts, keyClass{set, class.matched})
		}
	}
	return parts
}

// spellKeys gives an object its keys in a notation. A member whose name cannot be written there has no value.
func (b *builder) spellKeys(o *object, in notation) {
	var names, keys []string
	for i := range o.members {
		m := &o.members[i]
		key, canWrite := in.key(m.name)
		if !canWrite {
			m.value = &value{}
		}
		m.key = key
		names = append(names, m.name)
	}
	slices.SortFunc(o.members, func(a, b member) int { return strings.Compare(a.key, b.key) })
	for _, m := range o.members {
		keys = append(keys, m.key)
	}
	o.keys = &list{keys, in.isJSON()}
	named := newList(names, false)
	for i := range o.others {
		o.others[i].key = b.otherKey(o.others[i].keys, named, in)
	}
	o.others = slices.DeleteFunc(o.others, func(m otherMembers) bool { return m.key == nil })
}

// otherKey is a key from a set that is none of some names, or nil if there is none.
func (b *builder) otherKey(set *stringSet, named *list, in notation) Rule {
	a, start := set.automaton, stringRest{end: in.closeKey}
	if !in.isJSON() {
		a = b.both(a, in.freeKeys())
	}
	if set == everyString && len(named.texts) > 0 { // every key can grow into another, so they can be left out lazily
		start.except = named.whole()
	} else if len(named.texts) > 0 {
		a = b.both(a, noneOf(named, b.work))
	}
	start.set = b.stringSet(a, set.limits)
	switch {
	case start.set == nil:
		return nil
	case in.isJSON():
		return &prefixed{`"`, []Rule{start, Literal(":")}}
	}
	return Sequence(Literal(in.openKey), start)
}
