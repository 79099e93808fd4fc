package jinja

type expression interface{ eval(r *run) Value }

type constant struct{ value Value }

func (c constant) eval(*run) Value { return c.value }

type variable string

func (v variable) eval(r *run) Value { return r.lookUp(string(v)) }

type listExpression struct {
	items []expression
	kind  listKind
}

func (e listExpression) eval(r *run) Value { return r.newList(e.kind, r.evalAll(e.items)) }

type dictExpression struct{ keys, values []expression }

func (e dictExpression) eval(r *run) Value {
	dict := r.newDict()
	for i, key := range e.keys {
		r.put(dict, r.eval(key), r.eval(e.values[i]))
	}
	return dict
}

type conditional struct{ condition, then, otherwise expression }

func (e conditional) eval(r *run) Value {
	switch {
	case r.isTrue(r.eval(e.condition)):
		return r.eval(e.then)
	case e.otherwise == nil:
		return undefined{"the value of an if with no else"}
	}
	return r.eval(e.otherwise)
}

// A logical expression is an "or", which stops at a true value, or an "and", which stops at a false one.
type logical struct {
	left, right expression
	stopsAt     bool
}

func (e logical) eval(r *run) Value {
	left := r.eval(e.left)
	if r.isTrue(left) == e.stopsAt {
		return left
	}
	return r.eval(e.right)
}

type negation struct{ of expression }

func (e negation) eval(r *run) Value { return Bool(!r.isTrue(r.eval(e.of))) }

type signed struct {
	sign string
	of   expression
}

func (e signed) eval(r *run) Value {
	value := r.eval(e.of)
	if _, isNumber := asFloat(value); !isNumber {
		r.failOn("the sign "+e.sign, value)
	}
	if e.sign == "-" {
		return r.calculate("*", value, Int(-1))
	}
	return r.calculate("*", value, Int(1))
}

type arithmetic struct {
	operator    string
	left, right expression
}

func (e arithmetic) eval(r *run) Value {
	return r.calculate(e.operator, r.eval(e.left), r.eval(e.right))
}

// A comparison is a chain, such as a < b <= c.
type comparison struct {
	operands  []expression
	operators []string
}

func (e comparison) eval(r *run) Value {
	left := r.eval(e.operands[0])
	for i, operator := range e.operators {
		right := r.eval(e.operands[i+1])
		if !r.compare(operator, left, right) {
			return Bool(false)
		}
		left = right
	}
	return Bool(true)
}

type attributeExpression struct {
	of   expression
	name *Text
}

func (e attributeExpression) eval(r *run) Value { return r.dot(r.eval(e.of), e.name) }

type itemExpression struct{ of, key expression }

func (e itemExpression) eval(r *run) Value { return r.index(r.eval(e.of), r.eval(e.key)) }

type sliceExpression struct {
	of     expression
	bounds [3]expression // start, stop and step; any may be nil
}

func (e sliceExpression) eval(r *run) Value {
	of := r.eval(e.of)
	var bounds [3]Value
	for i, bound := range e.bounds {
		if bound != nil {
			bounds[i] = r.eval(bound)
		}
	}
	return r.slice(of, bounds)
}

// An argumentList has its named values last.
type argumentList struct {
	line     int
	values   []expression
	names    []string
	unpacked expression // a dict of further named ones, or nil
}

func (l argumentList) eval(r *run, callee string) arguments {
	values := r.evalAll(l.values)
	firstNamed := len(values) - len(l.names)
	a := arguments{callee: callee, positional: values[:firstNamed], names: l.names, named: values[firstNamed:]}
	if l.unpacked != nil {
		a.unpack(r, r.eval(l.unpacked))
	}
	r.line = l.line
	return a
}

type callExpression struct {
	callee    expression
	arguments argumentList
}

func (e callExpression) eval(r *run) Value {
	callee := r.eval(e.callee)
	f, isFunction := callee.(*function)
	if !isFunction {
		r.failOn("a call", callee)
	}
	return f.call(r, e.arguments.eval(r, f.name))
}

type filterExpression struct {
	of        expression
	name      string
	arguments argumentList
}

func (e filterExpression) eval(r *run) Value {
	return r.applyFilter(r.eval(e.of), e.arguments.eval(r, e.name))
}

type testExpression filterExpression

func (e testExpression) eval(r *run) Value {
	return Bool(r.applyTest(r.eval(e.of), e.arguments.eval(r, e.name)))
}

// A captureExpression runs a block. Its result is an expression of capturedText, which is what the block wrote.
type captureExpression struct {
	body       block
	result     expression
	mustBeText bool
}

func (e captureExpression) eval(r *run) (result Value) {
	r.inScope(r.scope, func() {
		text := r.capture(func() { r.runBlock(e.body, nil) })
		r.captured = &text
		result = r.eval(e.result)
	})
	if _, isText := result.(*Text); e.mustBeText && !isText {
		r.failOn("the end of a filter block", result)
	}
	return result
}

type capturedText struct{}

func (capturedText) eval(r *run) Value { return r.captured }
