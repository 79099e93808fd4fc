package jinja

import (
	"slices"
	"strconv"
	"strings"
)

// tuple reads one item, or several with commas.
func (p *parser) tuple(item func() expression) expression {
	first := item()
	if !p.peek().is(",") {
		return first
	}
	items := []expression{first}
	for p.accept(",") && p.peek().kind != closeTag && !p.peek().is(")") {
		items = append(items, item())
	}
	return listExpression{items, tupleKind}
}

func (p *parser) expression() expression {
	p.nest()
	defer func() { p.nesting-- }()
	unknown := len(p.unknown)
	e := p.or()
	for p.accept("if") {
		c := conditional{then: e, condition: p.or()}
		if p.accept("else") {
			c.otherwise = p.expression()
		}
		e, p.unknown = c, p.unknown[:unknown]
	}
	return e
}

func (p *parser) or() expression {
	e := p.and()
	for p.accept("or") {
		e = logical{e, p.and(), true}
	}
	return e
}

func (p *parser) and() expression {
	e := p.not()
	for p.accept("and") {
		e = logical{e, p.not(), false}
	}
	return e
}

func (p *parser) not() expression {
	if !p.accept("not") {
		return p.comparison()
	}
	p.nest()
	defer func() { p.nesting-- }()
	return negation{p.not()}
}

func (p *parser) comparison() expression {
	c := comparison{operands: []expression{p.sum()}}
	for {
		switch {
		case p.peek().is("==", "!=", "<", "<=", ">", ">=", "in"):
			c.operators = append(c.operators, p.next().text)
		case p.peek().is("not") && p.tokens[1].is("in"):
			p.tokens = p.tokens[2:]
			c.operators = append(c.operators, "not in")
		case len(c.operators) == 0:
			return c.operands[0]
		default:
			return c
		}
		c.operands = append(c.operands, p.sum())
	}
}

// chain reads operands that some operators join, from the left.
func (p *parser) chain(operand func() expression, operators ...string) expression {
	e := operand()
	for p.peek().is(operators...) {
		e = arithmetic{p.next().text, e, operand()}
	}
	return e
}

func (p *parser) sum() expression           { return p.chain(p.concatenation, "+", "-") }
func (p *parser) concatenation() expression { return p.chain(p.product, "~") }
func (p *parser) product() expression       { return p.chain(p.power, "*", "/", "//", "%") }
func (p *parser) power() expression         { return p.chain(p.filtered, "**") }

func (p *parser) filtered() expression {
	for e := p.signed(); ; {
		switch {
		case p.peek().is("|"):
			e = p.filters(e)
		case p.accept("is"):
			e = p.test(e)
		case p.peek().is("("):
			e = callExpression{e, p.arguments()}
		default:
			return e
		}
	}
}

func (p *parser) signed() expression {
	if !p.peek().is("-", "+") {
		return p.postfix(p.primary())
	}
	p.nest()
	defer func() { p.nesting-- }()
	return signed{p.next().text, p.signed()}
}

var namedConstants = map[string]Value{
	"true": Bool(true), "True": Bool(true), "false": Bool(false), "False": Bool(false), "none": None{}, "None": None{},
}

func (p *parser) primary() expression {
	t := p.peek()
	switch {
	case t.kind == nameToken && namedConstants[t.text] != nil:
		return constant{namedConstants[p.next().text]}
	case t.kind == nameToken:
		return p.variable(p.next().text)
	case t.kind == stringToken:
		var joined strings.Builder
		for p.peek().kind == stringToken {
			joined.WriteString(p.next().text)
		}
		return constant{Own(joined.String())}
	case t.kind == integerToken || t.kind == floatToken:
		return p.number()
	case p.accept("("):
		return p.parenthesized()
	case p.accept("["):
		var list listExpression
		p.eachItem("]", func() { list.items = append(list.items, p.expression()) })
		return list
	case p.accept("{"):
		var dict dictExpression
		p.eachItem("}", func() {
			dict.keys = append(dict.keys, p.expression())
			p.expect(":")
			dict.values = append(dict.values, p.expression())
		})
		return dict
	}
	p.failFor("an expression")
	return nil
}

func (p *parser) variable(name string) variable {
	isMagic := slices.Contains([]string{"self", "caller", "varargs", "kwargs"}, name)
	if isMagic && !p.frame.mentioned[name] {
		fail(p.peek().line, "the special name %s is not supported", name)
	}
	p.frame.mentioned[name] = true
	return variable(name)
}

func (p *parser) number() expression {
	t := p.next()
	digits := strings.ReplaceAll(t.text, "_", "")
	integer, err := strconv.ParseInt(digits, 0, 64)
	var value Value = Int(integer)
	if t.kind == floatToken {
		var float float64
		float, err = strconv.ParseFloat(digits, 64)
		value = Float(float)
	}
	if err != nil {
		fail(t.line, "a number as large as %.40s is not supported", t.text)
	}
	return constant{value}
}

func (p *parser) parenthesized() expression {
	if p.accept(")") {
		return listExpression{kind: tupleKind}
	}
	e := p.tuple(p.expression)
	p.expect(")")
	return e
}

// eachItem reads items with commas between them, and perhaps after them, and a closing bracket.
func (p *parser) eachItem(closing string, read func()) {
	for !p.accept(closing) {
		read()
		if !p.peek().is(closing) {
			p.expect(",")
		}
	}
}

func (p *parser) postfix(e expression) expression {
	for {
		switch {
		case p.peek().is(".") && p.tokens[1].kind == integerToken:
			p.next()
			e = itemExpression{e, p.number()}
		case p.accept("."):
			e = attributeExpression{e, Own(p.name())}
		case p.accept("["):
			e = p.subscript(e)
			p.expect("]")
		case p.peek().is("("):
			e = callExpression{e, p.arguments()}
		default:
			return e
		}
	}
}

func (p *parser) subscript(of expression) expression {
	var bounds [3]expression
	if !p.peek().is(":") {
		bounds[0] = p.expression()
	}
	if !p.peek().is(":") {
		return itemExpression{of, bounds[0]}
	}
	for i := 1; i < len(bounds) && p.accept(":"); i++ {
		if !p.peek().is(":", "]") {
			bounds[i] = p.expression()
		}
	}
	return sliceExpression{of, bounds}
}

// arguments reads any that there are in parentheses.
func (p *parser) arguments() (a argumentList) {
	const most = 256
	a.line = p.peek().line
	if !p.accept("(") {
		return a
	}
	p.eachItem(")", func() {
		t := p.peek()
		isNamed := t.kind == nameToken && p.tokens[1].is("=")
		switch {
		case a.unpacked != nil:
			p.failFor("the end of the arguments")
		case t.is("*"):
			fail(t.line, "unpacking arguments with * is not supported")
		case p.accept("**"):
			a.unpacked = p.expression()
			return
		case isNamed && !slices.Contains(a.names, t.text) && len(a.names) < most:
			p.tokens = p.tokens[2:]
			a.names = append(a.names, t.text)
		case len(a.names) > 0:
			p.failFor("an argument with a new name")
		}
		a.values = append(a.values, p.expression())
	})
	return a
}

func (p *parser) filters(e expression) expression {
	for p.accept("|") {
		e = p.filter(e)
	}
	return e
}

// callableName reads the name of a filter or a test.
func (p *parser) callableName(exists func(name string) bool) string {
	t := p.peek()
	name := p.name()
	if p.peek().is(".") {
		p.failFor("the end of the name of a filter or a test")
	}
	if !exists(name) && p.frame.conditions == 0 {
		p.unknown = append(p.unknown, t)
	}
	return name
}

func (p *parser) filter(e expression) expression {
	name := p.callableName(isJinjaFilter)
	return filterExpression{e, name, p.arguments()}
}

func (p *parser) test(e expression) expression {
	isNegated := p.accept("not")
	test := testExpression{of: e, name: p.callableName(isJinjaTest)}
	t := p.peek()
	startsOperand := t.kind >= nameToken && t.kind <= floatToken || t.is("[", "{")
	switch {
	case t.is("is"):
		p.failFor("something other than a second test")
	case startsOperand && !t.is("else", "or", "and"):
		p.nest()
		test.arguments = argumentList{line: t.line, values: []expression{p.postfix(p.primary())}}
		p.nesting--
	default:
		test.arguments = p.arguments()
	}
	if isNegated {
		return negation{test}
	}
	return test
}
