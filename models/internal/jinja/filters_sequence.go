package jinja

import (
	"slices"
	"strconv"
	"strings"
)

func sequenceFilterNamed(name string) filter {
	switch name {
	case "list":
		return listFilter
	case "first", "last":
		return endFilter
	case "reverse":
		return reverseFilter
	case "join":
		return joinFilter
	case "items":
		return itemsFilter
	case "map":
		return mapFilter
	case "select", "reject", "selectattr", "rejectattr":
		return selectFilter
	case "unique":
		return uniqueFilter
	case "sort":
		return sortFilter
	case "dictsort":
		return dictSortFilter
	case "min", "max":
		return extremeFilter
	case "sum":
		return sumFilter
	}
	return nil
}

// lazily returns a generator that starts only when it is first read, as Python's do.
func (r *run) lazily(start func() iterator) *generator {
	r.allocate(4, itemBytes)
	var pull iterator
	return &generator{func() Value {
		if pull == nil {
			pull = start()
		}
		return pull()
	}}
}

// keeping returns the items that pass a test.
func keeping(pull iterator, passes func(Value) bool) iterator {
	return func() Value {
		item := pull()
		for item != nil && !passes(item) {
			item = pull()
		}
		return item
	}
}

func listFilter(r *run, value Value, a arguments) Value {
	a.none(r)
	return r.newList(plainKind, r.items(value))
}

func endFilter(r *run, value Value, a arguments) Value {
	a.none(r)
	missing := undefined{"the " + a.callee + " item of an empty sequence"}
	if a.callee == "first" {
		return or(r.iterate(value)(), missing)
	}
	switch value.(type) {
	case *generator:
		r.failOn(a.callee, value)
	case *Text:
		r.text(a.callee, value)
	}
	items := r.items(value)
	if len(items) == 0 {
		return missing
	}
	return items[len(items)-1]
}

func reverseFilter(r *run, value Value, a arguments) Value {
	a.none(r)
	backwards := [3]Value{2: Int(-1)}
	if _, isText := value.(*Text); isText {
		return r.slice(value, backwards)
	}
	reversed := r.newList(plainKind, r.sliceItems(r.items(value), backwards))
	if _, isGenerator := value.(*generator); isGenerator {
		return reversed
	}
	return &generator{r.iterate(reversed)}
}

// getter returns what finds an attribute such as "function.name" in an item. byDefault may be absent.
func (r *run) getter(attribute, byDefault Value) func(Value) Value {
	var keys []Value
	if path, isText := attribute.(*Text); isText {
		r.allocate(1+strings.Count(r.text("an attribute's name", path).String, "."), itemBytes)
		for part := range strings.SplitSeq(path.String, ".") {
			if index, err := strconv.ParseUint(part, 10, 31); err == nil {
				keys = append(keys, Int(index))
			} else {
				keys = append(keys, Own(part))
			}
		}
	} else if !isAbsent(attribute) {
		keys = []Value{attribute}
	}
	return func(item Value) Value {
		for _, key := range keys {
			r.spend(1)
			item = r.index(item, key)
			if _, isUndefined := item.(undefined); isUndefined && !isAbsent(byDefault) {
				item = byDefault
			}
		}
		return item
	}
}

// sortKey is getter for the filters that ignore case unless they are told otherwise.
func (r *run) sortKey(attribute, isCaseSensitive Value) func(Value) Value {
	get := r.getter(attribute, nil)
	return func(item Value) Value {
		key := get(item)
		if text, isText := key.(*Text); isText && !r.flag(isCaseSensitive) {
			return r.lower(text)
		}
		return key
	}
}

func joinFilter(r *run, value Value, a arguments) Value {
	given := a.bind(r, 0, "d", "attribute")
	items, get := r.items(value), r.getter(given[1], nil)
	return r.join(r.str(or(given[0], Own(""))), len(items), func(i int) *Text { return r.str(get(items[i])) })
}

func itemsFilter(r *run, value Value, a arguments) Value {
	a.none(r)
	return r.lazily(func() iterator {
		switch v := value.(type) {
		case *Dict:
			return r.iterate(r.newList(plainKind, r.pairs(v)))
		case undefined:
		default:
			r.failOn(a.callee, value)
		}
		return r.iterate(value)
	})
}

// inner returns the arguments of the filter or test that a filter's own name, from a place on.
func (a arguments) inner(r *run, place int) arguments {
	if place >= len(a.positional) {
		r.fail("%s needs the name of a filter or an attribute", a.callee)
	}
	name := r.text(a.callee, a.positional[place]).String
	return arguments{callee: name, positional: a.positional[place+1:], names: a.names, named: a.named}
}

func mapFilter(r *run, value Value, a arguments) Value {
	return r.lazily(func() iterator {
		if !r.isTrue(value) {
			return r.iterate(undefined{})
		}
		var change func(Value) Value
		if len(a.positional) == 0 {
			given := a.bind(r, 1, "attribute", "default")
			change = r.getter(given[0], given[1])
		} else {
			inner := a.inner(r, 0)
			change = func(item Value) Value { return r.applyFilter(item, inner) }
		}
		pull := r.iterate(value)
		return func() Value {
			if item := pull(); item != nil {
				return change(item)
			}
			return nil
		}
	})
}

func selectFilter(r *run, value Value, a arguments) Value {
	return r.lazily(func() iterator {
		if !r.isTrue(value) {
			return r.iterate(undefined{})
		}
		get, testPlace := r.getter(nil, nil), 0
		if strings.HasSuffix(a.callee, "attr") {
			if len(a.positional) == 0 {
				r.fail("%s needs the name of an attribute", a.callee)
			}
			get, testPlace = r.getter(a.positional[0], nil), 1
		}
		test := r.isTrue
		if testPlace < len(a.positional) {
			inner := a.inner(r, testPlace)
			test = func(item Value) bool { return r.applyTest(item, inner) }
		}
		wanted := strings.HasPrefix(a.callee, "select")
		return keeping(r.iterate(value), func(item Value) bool { return test(get(item)) == wanted })
	})
}

func uniqueFilter(r *run, value Value, a arguments) Value {
	given := a.bind(r, 0, "case_sensitive", "attribute")
	return r.lazily(func() iterator {
		seen, keyOf := r.newDict(), r.sortKey(given[1], given[0])
		return keeping(r.iterate(value), func(item Value) bool {
			before := len(seen.keys)
			r.put(seen, keyOf(item), None{})
			return len(seen.keys) > before
		})
	})
}

func (r *run) sorted(items []Value, reverses bool, keyOf func(Value) Value) []Value {
	type keyed struct{ key, item Value }
	r.allocate(len(items), itemBytes)
	all := make([]keyed, len(items))
	for i, item := range items {
		all[i] = keyed{keyOf(item), item}
	}
	slices.SortStableFunc(all, func(a, b keyed) int {
		if reverses {
			return r.order(b.key, a.key)
		}
		return r.order(a.key, b.key)
	})
	sorted := make([]Value, len(all))
	for i, one := range all {
		sorted[i] = one.item
	}
	return sorted
}

func sortFilter(r *run, value Value, a arguments) Value {
	given := a.bind(r, 0, "reverse", "case_sensitive", "attribute")
	if path, isText := given[2].(*Text); isText && strings.Contains(path.String, ",") {
		r.refuse("sort by several attributes")
	}
	keyOf := r.sortKey(given[2], given[1])
	inList := func(item Value) Value { return NewList(keyOf(item)) } // so equal keys need no order
	return r.newList(plainKind, r.sorted(r.items(value), r.reverses(a, given[0]), inList))
}

func (r *run) reverses(a arguments, given Value) bool {
	return r.integer(a.callee, or(given, Bool(false))) != 0
}

func dictSortFilter(r *run, value Value, a arguments) Value {
	given := a.bind(r, 0, "case_sensitive", "by", "reverse")
	place := slices.Index([]string{"key", "value"}, r.text(a.callee, or(given[1], Own("key"))).String)
	if place < 0 {
		r.fail("dictsort sorts only by key or by value")
	}
	dict, isDict := value.(*Dict)
	if !isDict {
		r.failOn(a.callee, value)
	}
	return r.newList(plainKind, r.sorted(r.pairs(dict), r.reverses(a, given[2]), r.sortKey(Int(place), given[0])))
}

func extremeFilter(r *run, value Value, a arguments) Value {
	given := a.bind(r, 0, "case_sensitive", "attribute")
	keyOf, beats := r.sortKey(given[1], given[0]), "<"
	if a.callee == "max" {
		beats = ">"
	}
	var best, bestKey Value
	for _, item := range r.items(value) {
		if key := keyOf(item); best == nil || r.compare(beats, key, bestKey) {
			best, bestKey = item, key
		}
	}
	return or(best, undefined{"the " + a.callee + " of an empty sequence"})
}

func sumFilter(r *run, value Value, a arguments) Value {
	given := a.bind(r, 0, "attribute", "start")
	get, total := r.getter(given[0], nil), or(given[1], Int(0))
	if _, isText := total.(*Text); isText {
		r.failOn(a.callee, total)
	}
	for _, item := range r.items(value) {
		r.spend(1)
		total = r.calculate("+", total, get(item))
		if _, isFloat := total.(Float); isFloat {
			r.refuse("sum on floats, which Python's versions round differently,")
		}
	}
	return total
}
