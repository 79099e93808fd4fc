package jinja

import "slices"

// arguments are those of one call.
type arguments struct {
	callee     string
	positional []Value
	names      []string
	named      []Value
	keys       []Value // nil, or for each name any text that it came from
}

// unpack adds a dict's members as named arguments.
func (a *arguments) unpack(r *run, value Value) {
	dict, isDict := value.(*Dict)
	if !isDict {
		r.failOn("**", value)
	}
	r.allocate(len(dict.keys), itemBytes)
	written := a.names
	a.keys = append(make([]Value, len(written)), dict.keys...)
	a.names = slices.Clone(written)
	a.named = slices.Concat(a.named, dict.values)
	for _, key := range dict.keys {
		name := r.text("**", key).String
		if slices.Contains(written, name) {
			r.fail("%s has the argument %.40q twice", a.callee, name)
		}
		a.names = append(a.names, name)
	}
}

// key returns the name of a named argument, which is the caller's if it came from the caller's dict.
func (a arguments) key(i int) Value {
	if a.keys == nil {
		return Own(a.names[i])
	}
	return or(a.keys[i], Own(a.names[i]))
}

// bind returns a value for each parameter, or nil for one that was not given. The first few are required.
func (a arguments) bind(r *run, required int, parameters ...string) []Value {
	if len(a.positional) > len(parameters) {
		r.fail("%s takes at most %d arguments, not %d", a.callee, len(parameters), len(a.positional))
	}
	r.spend(len(parameters) * (1 + len(a.names)/8))
	values := make([]Value, len(parameters))
	copy(values, a.positional)
	for i, name := range a.names {
		place := slices.Index(parameters, name)
		if place < len(a.positional) {
			r.fail("%s has no argument %s, or has it twice", a.callee, name)
		}
		values[place] = a.named[i]
	}
	if missing := slices.Index(values[:required], nil); missing >= 0 {
		r.fail("%s needs its argument %s", a.callee, parameters[missing])
	}
	return values
}

// positionalOnly is bind for a function that takes no names.
func (a arguments) positionalOnly(r *run, least, most int) []Value {
	if len(a.names) > 0 || len(a.positional) < least || len(a.positional) > most {
		r.fail("%s takes %d to %d arguments, without names", a.callee, least, most)
	}
	values := make([]Value, most)
	copy(values, a.positional)
	return values
}

func (a arguments) none(r *run) { a.positionalOnly(r, 0, 0) }

// or gives an argument its default.
func or(given, byDefault Value) Value {
	if given == nil {
		return byDefault
	}
	return given
}

func isAbsent(argument Value) bool { return argument == nil || argument == None{} }

// flag reads an argument that is false by default.
func (r *run) flag(argument Value) bool { return argument != nil && r.isTrue(argument) }

// integer returns a value that must be one, for some use.
func (r *run) integer(use string, value Value) int {
	n, isInteger := asInt(value)
	if !isInteger {
		r.failOn(use, value)
	}
	const huge = 1 << 30 // past any length, so no result changes
	return int(min(max(n, -huge), huge))
}

// text returns a value that must be a plain string, for some use.
func (r *run) text(use string, value Value) *Text {
	text, isText := value.(*Text)
	if !isText {
		r.failOn(use, value)
	}
	if text.isMarkup {
		r.refuse("%s on a string that is marked safe", use)
	}
	r.scan(text.String)
	return text
}

// failOn ends a run at a value of the wrong kind.
func (r *run) failOn(use string, value Value) {
	if missing, isUndefined := value.(undefined); isUndefined {
		r.fail("%s cannot take %.80s, which is undefined", use, missing.name)
	}
	r.fail("%s cannot take a value of type %s", use, value.typeName())
}
