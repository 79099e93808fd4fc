package jinja

import (
	"math"
	"unicode/utf8"
)

// A Value is one of Python's: a [*Text], [*List], [*Dict], [Int], [Float], [Bool] or [None].
type Value interface{ typeName() string }

// None is Python's.
type None struct{}

// A Bool is Python's.
type Bool bool

// An Int is Python's, as far as 64 bits go.
type Int int64

// A wideInt is the digits of a larger one, such as a schema's bound on a uint64. It can only be printed.
type wideInt string

// A Float is Python's.
type Float float64

// undefined is what a missing name, attribute or item gives. It prints as nothing.
type undefined struct{ name string }

// A List is any of Python's sequences but a string.
type List struct {
	items []Value
	kind  listKind
}

type listKind uint8

const (
	plainKind listKind = iota
	tupleKind
	rangeKind
	viewKind // of a dict's keys, values or items
)

// A Dict keeps its keys in order.
type Dict struct {
	keys, values []Value
	places       map[hashKey]int
}

// A namespace is the one value that can change.
type namespace struct{ attributes *Dict }

type function struct {
	name     string
	call     func(*run, arguments) Value
	isMethod bool // a method has no attributes; a macro or a class has some, which are not supported
}

// An iterator returns nil at its end, and from then on.
type iterator func() Value

// A generator is what filters such as map give. It can be read only once.
type generator struct{ pull iterator }

func (None) typeName() string       { return "none" }
func (Bool) typeName() string       { return "bool" }
func (Int) typeName() string        { return "int" }
func (wideInt) typeName() string    { return "int" }
func (Float) typeName() string      { return "float" }
func (undefined) typeName() string  { return "undefined" }
func (*Text) typeName() string      { return "str" }
func (*Dict) typeName() string      { return "dict" }
func (*namespace) typeName() string { return "namespace" }
func (*function) typeName() string  { return "function" }
func (*generator) typeName() string { return "generator" }
func (*loop) typeName() string      { return "loop" }
func (l *List) typeName() string    { return [...]string{"list", "tuple", "range", "dict view"}[l.kind] }

// NewList returns a list, which keeps items.
func NewList(items ...Value) *List { return &List{items: items} }

func (r *run) newList(kind listKind, items []Value) *List {
	r.allocate(1+len(items)/4, itemBytes)
	r.spend(len(items) / 8)
	return &List{items, kind}
}

// NewDict returns an empty dict.
func NewDict() *Dict { return &Dict{places: map[hashKey]int{}} }

func (r *run) newDict() *Dict {
	r.allocate(4, itemBytes)
	return NewDict()
}

// Set adds a member to a dict that no run has yet.
func (d *Dict) Set(key *Text, value Value) { d.put(hashKey{kind: 's', text: key.String}, key, value) }

func (d *Dict) put(hash hashKey, key, value Value) {
	if place, isThere := d.places[hash]; isThere {
		d.values[place] = value
		return
	}
	d.places[hash] = len(d.keys)
	d.keys = append(d.keys, key)
	d.values = append(d.values, value)
}

func (r *run) put(d *Dict, key, value Value) {
	r.allocate(2, itemBytes)
	d.put(r.hash(key), key, value)
}

// get returns nil for a key that is missing.
func (r *run) get(d *Dict, key Value) Value {
	place, isThere := d.places[r.hash(key)]
	if !isThere {
		return nil
	}
	return d.values[place]
}

// A hashKey is the same for keys that Python finds equal, such as 1, 1.0 and true.
type hashKey struct {
	kind   byte
	text   string
	number int64
}

func (r *run) hash(key Value) hashKey {
	if n, isInteger := asInt(key); isInteger {
		return hashKey{kind: 'i', number: n}
	}
	switch k := key.(type) {
	case *Text:
		r.scan(k.String)
		return hashKey{kind: 's', text: k.String}
	case Float:
		if k == Float(math.Trunc(float64(k))) && math.Abs(float64(k)) < 1<<63 {
			return hashKey{kind: 'i', number: int64(k)}
		}
		return hashKey{kind: 'f', number: int64(math.Float64bits(float64(k)))}
	case None, undefined:
		return hashKey{text: key.typeName()}
	}
	r.refuse("a key of type %s", key.typeName())
	return hashKey{}
}

func (r *run) pairs(d *Dict) []Value {
	pairs := make([]Value, len(d.keys))
	for i, key := range d.keys {
		pairs[i] = r.newList(tupleKind, []Value{key, d.values[i]})
	}
	return pairs
}

func asInt(value Value) (int64, bool) {
	switch v := value.(type) {
	case Int:
		return int64(v), true
	case Bool:
		if v {
			return 1, true
		}
		return 0, true
	}
	return 0, false
}

func asFloat(value Value) (float64, bool) {
	if f, isFloat := value.(Float); isFloat {
		return float64(f), true
	}
	n, isInteger := asInt(value)
	return float64(n), isInteger
}

func (r *run) isTrue(value Value) bool {
	switch v := value.(type) {
	case Bool:
		return bool(v)
	case None, undefined:
		return false
	case Int:
		return v != 0
	case Float:
		return v != 0
	case *Text:
		return v.String != ""
	case *List:
		return len(v.items) > 0
	case *Dict:
		return len(v.keys) > 0
	case *loop:
		return v.length(r) > 0
	}
	return true
}

func (r *run) length(value Value) int {
	switch v := value.(type) {
	case undefined:
		return 0
	case *Text:
		r.scan(v.String)
		return utf8.RuneCountInString(v.String)
	case *List:
		return len(v.items)
	case *Dict:
		return len(v.keys)
	case *loop:
		return v.length(r)
	}
	r.failOn("length", value)
	return 0
}

func (r *run) iterate(value Value) iterator {
	switch v := value.(type) {
	case *generator:
		return func() Value {
			r.descend()
			defer r.ascend()
			return v.pull()
		}
	case *Text:
		return r.characters(v)
	}
	rest := r.items(value)
	return func() Value {
		if len(rest) == 0 {
			return nil
		}
		r.spend(1)
		item := rest[0]
		rest = rest[1:]
		return item
	}
}

// items returns all that iterating gives. The caller must not change them.
func (r *run) items(value Value) []Value {
	switch v := value.(type) {
	case undefined:
		return nil
	case *List:
		return v.items
	case *Dict:
		return v.keys
	case *Text, *generator:
		return r.drain(r.iterate(value))
	}
	r.failOn("iterating", value)
	return nil
}

func (r *run) drain(pull iterator) (items []Value) {
	for item := pull(); item != nil; item = pull() {
		r.allocate(1, itemBytes/2)
		items = append(items, item)
	}
	return items
}
