package jinja

import "slices"

// typeTests are the tests that depend only on a value's type.
var typeTests = map[string][]string{
	"undefined": {"undefined"},
	"none":      {"none"},
	"boolean":   {"bool"},
	"integer":   {"int"},
	"float":     {"float"},
	"number":    {"int", "float", "bool"},
	"string":    {"str"},
	"mapping":   {"dict"},
	"sequence":  {"str", "list", "tuple", "range", "dict", "undefined"},
	"iterable":  {"str", "list", "tuple", "range", "dict", "undefined", "dict view", "generator", "loop"},
	"callable":  {"function", "undefined", "loop"},
}

// comparingTests are those that stand for an operator.
var comparingTests = map[string]string{
	"==": "==", "eq": "==", "equalto": "==", "!=": "!=", "ne": "!=", "in": "in",
	"<": "<", "lt": "<", "lessthan": "<", "<=": "<=", "le": "<=",
	">": ">", "gt": ">", "greaterthan": ">", ">=": ">=", "ge": ">=",
}

func isJinjaTest(name string) bool {
	const others = "defined true false odd even divisibleby lower upper sameas escaped filter test"
	return typeTests[name] != nil || comparingTests[name] != "" || hasWord(others, name)
}

// applyTest is "value is name", for the name that the arguments have.
func (r *run) applyTest(value Value, a arguments) bool {
	r.spend(2)
	switch name := a.callee; {
	case comparingTests[name] != "":
		return r.compare(comparingTests[name], value, a.positionalOnly(r, 1, 1)[0])
	case name == "divisibleby":
		return r.equal(r.calculate("%", value, a.positionalOnly(r, 1, 1)[0]), Int(0))
	case name == "sameas":
		return r.isSame(value, a.positionalOnly(r, 1, 1)[0])
	}
	a.none(r)
	switch a.callee {
	case "defined":
		return value.typeName() != "undefined"
	case "true", "false":
		return value == Bool(a.callee == "true")
	case "even":
		return r.equal(r.calculate("%", value, Int(2)), Int(0))
	case "odd":
		return r.equal(r.calculate("%", value, Int(2)), Int(1))
	case "lower", "upper":
		return r.isTrue(classMethod(r, r.str(value), arguments{callee: "is" + a.callee}))
	}
	if typeTests[a.callee] == nil {
		r.refuse("the test %.40q", a.callee)
	}
	return slices.Contains(typeTests[a.callee], value.typeName())
}

func (r *run) isSame(left, right Value) bool {
	switch kind := left.typeName(); {
	case kind != right.typeName():
		return false
	case kind != "none" && kind != "bool":
		r.refuse("sameas on two values of type %s", kind)
	}
	return left == right
}
