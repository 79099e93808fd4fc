package jinja

import (
	"strings"
	"unicode/utf8"
)

// dot is a.b, which is an attribute, or else an item.
func (r *run) dot(of Value, name *Text) Value {
	if found := r.attribute(of, name); found != nil {
		return found
	}
	return or(r.item(of, name), undefined{name.String})
}

// index is a[b], which is an item, or else an attribute.
func (r *run) index(of, key Value) Value {
	if found := r.item(of, key); found != nil {
		return found
	}
	name, isText := key.(*Text)
	if !isText {
		return undefined{"an item"}
	}
	return or(r.attribute(of, name), undefined{name.String})
}

// item returns nil if there is none.
func (r *run) item(of, key Value) Value {
	_, isInteger := asInt(key)
	switch v := of.(type) {
	case undefined:
		r.failOn("looking up an item", of)
	case *Dict:
		if isScalar(key) || key.typeName() == "tuple" {
			return r.get(v, key)
		}
	case *List:
		if isInteger && v.kind != viewKind {
			if i, isInside := place(r.integer("an index", key), len(v.items)); isInside {
				return v.items[i]
			}
		}
	case *Text:
		if isInteger {
			if i, isInside := place(r.integer("an index", key), r.length(v)); isInside {
				return r.cutCharacters(r.text("an index", v), i, i+1)
			}
		}
	}
	return nil
}

// place counts a negative index from the end.
func place(index, length int) (i int, isInside bool) {
	if index < 0 {
		index += length
	}
	return index, index >= 0 && index < length
}

// otherAttributes are those of Python's types that are not supported. They must not pass for missing ones.
var otherAttributes = map[string]string{
	"str": "casefold center encode expandtabs format_map isalnum isascii isdecimal isidentifier isnumeric " +
		"isprintable istitle ljust maketrans rindex rjust swapcase translate zfill",
	"list":      "copy",
	"dict":      "copy fromkeys",
	"range":     "start stop step",
	"dict view": "isdisjoint mapping",
	"int":       numberAttributes,
	"bool":      numberAttributes,
	"float":     numberAttributes + " fromhex hex from_number",
	"generator": "close send throw gi_code gi_frame gi_running gi_suspended gi_yieldfrom",
}

const numberAttributes = "as_integer_ratio bit_count bit_length conjugate denominator from_bytes imag is_integer " +
	"numerator real to_bytes"

// mutators are undefined in the sandbox.
var mutators = map[string]string{
	"list": "append clear extend insert pop remove reverse sort",
	"dict": "clear pop popitem setdefault update",
}

func hasWord(words, word string) bool {
	if !strings.Contains(words, word) {
		return false
	}
	return strings.Contains(" "+words+" ", " "+word+" ") && !strings.Contains(word, " ")
}

// attribute returns nil if there is none.
func (r *run) attribute(of Value, name *Text) Value {
	r.spend(2)
	switch v := of.(type) {
	case undefined:
		r.failOn("looking up the attribute "+name.String[:min(len(name.String), 40)], of)
	case *namespace:
		return r.get(v.attributes, name)
	case *loop:
		return v.attribute(r, name.String)
	case *function:
		if v.isMethod && !strings.HasPrefix(name.String, "_") {
			return nil
		}
		r.refuse("looking up an attribute of the function %s", v.name)
	case *Text:
		r.text("looking up an attribute", v)
	}
	kind := of.typeName()
	switch method := methodOf(of, name.String); {
	case method != nil:
		return &function{name: name.String, call: method, isMethod: true}
	case hasWord(mutators[kind], name.String):
		return undefined{"the method " + name.String + " (a template may not change a " + kind + ")"}
	case hasWord(otherAttributes[kind], name.String) || strings.HasPrefix(name.String, "__"):
		r.refuse("the attribute %.40q of a value of type %s", name.String, kind)
	}
	return nil
}

func (r *run) setAttribute(space *namespace, name *Text, value Value) {
	if strings.HasPrefix(name.String, "_") {
		r.fail("a namespace cannot have the attribute %.40q, which starts with _", name.String)
	}
	if place, isThere := space.attributes.places[r.hash(name)]; isThere {
		space.attributes.values[place] = value
		return
	}
	r.put(space.attributes, name, value)
}

// cutCharacters counts in characters, as Python does.
func (r *run) cutCharacters(t *Text, start, end int) *Text {
	r.spend(len(t.String) / 4)
	first := byteOffset(t.String, start)
	return r.cut(t, first, first+byteOffset(t.String[first:], end-start))
}

func byteOffset(s string, characters int) (offset int) {
	for range characters {
		_, size := utf8.DecodeRuneInString(s[offset:])
		offset += size
	}
	return offset
}

func (r *run) slice(of Value, bounds [3]Value) Value {
	list, isList := of.(*List)
	if isList && list.kind != viewKind {
		return r.newList(list.kind, r.sliceItems(list.items, bounds))
	}
	text := r.text("a slice", of)
	if start, count, step := r.sliceRange(r.length(text), bounds); step == 1 {
		return r.cutCharacters(text, start, start+count)
	}
	return r.joinTexts(Own(""), r.sliceItems(r.items(text), bounds))
}

func (r *run) sliceItems(items []Value, bounds [3]Value) []Value {
	start, count, step := r.sliceRange(len(items), bounds)
	if step == 1 {
		return items[start : start+count]
	}
	r.allocate(count, itemBytes/4)
	chosen := make([]Value, count)
	for i := range chosen {
		chosen[i] = items[start+i*step]
	}
	return chosen
}

// sliceRange is Python's slice.indices.
func (r *run) sliceRange(length int, bounds [3]Value) (start, count, step int) {
	step = 1
	if !isAbsent(bounds[2]) {
		step = r.integer("a slice", bounds[2])
	}
	if step == 0 {
		r.fail("a slice cannot have a step of 0")
	}
	first, end := 0, length
	if step < 0 {
		first, end = length-1, -1
	}
	clamp := func(bound Value, byDefault int) int {
		if isAbsent(bound) {
			return byDefault
		}
		i, _ := place(r.integer("a slice", bound), length)
		return min(max(i, min(first, end)), max(first, end))
	}
	start = clamp(bounds[0], first)
	return start, rangeLength(start, clamp(bounds[1], end), step), step
}

func rangeLength(start, stop, step int) int {
	if step < 0 {
		return rangeLength(-start, -stop, -step)
	}
	return max(0, (stop-start+step-1)/step)
}
