package jinja

import "slices"

type statement struct {
	line int
	action
}

type action interface{ do(r *run) flow }

// A flow is where a run goes after a statement.
type flow uint8

const (
	goOn flow = iota
	breakLoop
	continueLoop
)

func (f flow) do(*run) flow { return f }

type output struct{ value expression }

func (o output) do(r *run) flow {
	text := r.str(r.eval(o.value))
	r.output.add(text)
	return goOn
}

type ifAction struct {
	branches  []branch
	otherwise []statement
}

type branch struct {
	condition expression
	body      []statement
}

func (a ifAction) do(r *run) flow {
	for _, b := range a.branches {
		if r.isTrue(r.eval(b.condition)) {
			return r.runAll(b.body)
		}
	}
	return r.runAll(a.otherwise)
}

// A target is a name, or else parts to unpack a value into.
type target struct {
	name  string
	parts []target
}

func (t target) names() (all []string) {
	if t.parts == nil {
		return []string{t.name}
	}
	for _, part := range t.parts {
		all = append(all, part.names()...)
	}
	return all
}

func (t target) assign(r *run, value Value) {
	if t.parts == nil {
		r.set(t.name, value)
		return
	}
	items := r.items(value)
	if len(items) != len(t.parts) {
		r.fail("%d values cannot be unpacked into %d names", len(items), len(t.parts))
	}
	for i, part := range t.parts {
		part.assign(r, items[i])
	}
}

// value returns what the target's names hold, as a loop with a condition passes it on.
func (t target) value(r *run) Value {
	if t.parts == nil {
		return r.lookUp(t.name)
	}
	items := make([]Value, len(t.parts))
	for i, part := range t.parts {
		items[i] = part.value(r)
	}
	return r.newList(tupleKind, items)
}

type setAction struct {
	target target
	value  expression
}

func (a setAction) do(r *run) flow {
	a.target.assign(r, r.eval(a.value))
	return goOn
}

type setAttribute struct {
	namespace variable
	name      string
	value     expression
}

func (a setAttribute) do(r *run) flow {
	space, isNamespace := r.eval(a.namespace).(*namespace)
	if !isNamespace {
		r.fail("only a namespace can have an attribute set, and %s is none", a.namespace)
	}
	r.setAttribute(space, Own(a.name), r.eval(a.value))
	return goOn
}

type withAction struct {
	settings []setAction
	body     block
}

func (a withAction) do(r *run) flow {
	values := make([]Value, len(a.settings))
	for i, setting := range a.settings {
		values[i] = r.eval(setting.value)
	}
	return r.runScope(a.body, func() {
		for i, setting := range a.settings {
			setting.target.assign(r, values[i])
		}
	})
}

type macroDefinition struct {
	name       string
	parameters []string
	defaults   []expression // nil for a parameter that has none
	body       block
}

func (m *macroDefinition) do(r *run) flow {
	home := r.scope
	r.set(m.name, &function{name: m.name, call: func(r *run, a arguments) Value { return m.call(r, home, a) }})
	return goOn
}

func (m *macroDefinition) call(r *run, home *scope, a arguments) Value {
	if home.hasEnded {
		r.refuse("calling the macro %s after its scope has ended", m.name)
	}
	given := a.bind(r, 0, m.parameters...)
	prepare := func() {
		for i, name := range m.parameters {
			r.set(name, or(given[i], undefined{name}))
		}
		for i, name := range m.parameters {
			if given[i] == nil && m.defaults[i] != nil {
				r.set(name, r.eval(m.defaults[i]))
			}
		}
	}
	line := r.line
	text := r.capture(func() { r.inScope(home, func() { r.runBlock(m.body, prepare) }) })
	r.line = line
	return &text
}

type forAction struct {
	target           target
	items, condition expression // condition may be nil
	body, otherwise  block
}

func (a forAction) do(r *run) flow {
	l := &loop{pull: r.iterate(r.eval(a.items)), index: -1}
	if a.condition != nil {
		l.pull = a.filter(r, l.pull)
	}
	hasFinishedTurn := false
	for l.advance() {
		next := r.runScope(a.body, func() {
			a.target.assign(r, l.current)
			r.set("loop", l)
		})
		if next == breakLoop {
			break
		}
		hasFinishedTurn = hasFinishedTurn || next == goOn // Jinja counts only a turn that reaches its end
	}
	if !hasFinishedTurn && a.otherwise.frame != nil {
		r.runScope(a.otherwise, nil)
	}
	return goOn
}

// filter tests each item only when the loop comes to it, since the body may change what the condition reads.
func (a forAction) filter(r *run, pull iterator) iterator {
	home := r.scope
	return func() (kept Value) {
		for item := pull(); item != nil; item = pull() {
			r.inScope(home, func() {
				a.target.assign(r, item)
				if r.isTrue(r.eval(a.condition)) {
					kept = a.target.value(r)
				}
			})
			if kept != nil {
				break
			}
		}
		return kept
	}
}

// A loop is the variable of that name. It reads ahead only as far as a template asks.
type loop struct {
	pull              iterator
	ahead             []Value
	index             int
	previous, current Value
	lastChanged       *List
}

func (l *loop) advance() bool {
	if !l.hasNext() {
		return false
	}
	l.previous, l.current = l.current, l.ahead[0]
	l.ahead = l.ahead[1:]
	l.index++
	return true
}

func (l *loop) hasNext() bool {
	if len(l.ahead) == 0 {
		if item := l.pull(); item != nil {
			l.ahead = []Value{item}
		}
	}
	return len(l.ahead) > 0
}

func (l *loop) length(r *run) int {
	if rest := r.drain(l.pull); len(rest) > 0 {
		l.ahead = slices.Concat(l.ahead, rest)
	}
	return l.index + 1 + len(l.ahead)
}

// attribute returns nil for a name that a loop lacks.
func (l *loop) attribute(r *run, name string) Value {
	switch name {
	case "index":
		return Int(l.index + 1)
	case "index0":
		return Int(l.index)
	case "revindex":
		return Int(l.length(r) - l.index)
	case "revindex0":
		return Int(l.length(r) - l.index - 1)
	case "length":
		return Int(l.length(r))
	case "first":
		return Bool(l.index == 0)
	case "last":
		return Bool(!l.hasNext())
	case "depth":
		return Int(1)
	case "depth0":
		return Int(0)
	case "previtem":
		return l.previous
	case "nextitem":
		if l.hasNext() {
			return l.ahead[0]
		}
	case "cycle":
		return &function{name: "loop.cycle", call: l.cycle}
	case "changed":
		return &function{name: "loop.changed", call: l.changed}
	}
	return nil
}

func (l *loop) cycle(r *run, a arguments) Value {
	choices := a.positionalOnly(r, 1, len(a.positional))
	return choices[l.index%len(choices)]
}

func (l *loop) changed(r *run, a arguments) Value {
	before := l.lastChanged
	l.lastChanged = r.newList(tupleKind, a.positionalOnly(r, 0, len(a.positional)))
	return Bool(before == nil || !r.equal(before, l.lastChanged))
}
