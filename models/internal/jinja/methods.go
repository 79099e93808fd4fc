package jinja

import "slices"

// methodOf returns a value's method, or nil.
func methodOf(of Value, name string) func(*run, arguments) Value {
	switch v := of.(type) {
	case *Text:
		if method := textMethod(name); method != nil {
			return func(r *run, a arguments) Value { return method(r, v, a) }
		}
	case *Dict:
		return dictMethod(v, name)
	case *List:
		if v.kind != viewKind && (name == "index" || name == "count") {
			return v.search
		}
	}
	return nil
}

func dictMethod(d *Dict, name string) func(*run, arguments) Value {
	switch name {
	case "get":
		return func(r *run, a arguments) Value {
			given := a.positionalOnly(r, 1, 2)
			return or(r.get(d, given[0]), or(given[1], None{}))
		}
	case "keys", "values", "items":
		return d.view
	}
	return nil
}

func (d *Dict) view(r *run, a arguments) Value {
	a.none(r)
	switch a.callee {
	case "keys":
		return r.newList(viewKind, d.keys)
	case "values":
		return r.newList(viewKind, d.values)
	}
	return r.newList(viewKind, r.pairs(d))
}

// search is the methods index and count.
func (l *List) search(r *run, a arguments) Value {
	wanted := a.positionalOnly(r, 1, 1)[0]
	matches := func(item Value) bool { return r.equal(item, wanted) }
	if a.callee == "index" {
		place := slices.IndexFunc(l.items, matches)
		if place < 0 {
			r.fail("index finds no such item")
		}
		return Int(place)
	}
	var count Int
	for _, item := range l.items {
		if matches(item) {
			count++
		}
	}
	return count
}
