package jinja

import "slices"

const maxNesting = 100

type parser struct {
	tokens  []token
	nesting int
	frame   *frame
	frames  []*frame
	// unknown lists filters and tests that Jinja lacks. They are an error at once, unless a condition may skip them.
	unknown []token
}

// A frame is what the parser knows of a scope's names.
type frame struct {
	parent     *frame
	mentioned  map[string]bool
	setFirst   []string // names whose first mention sets them, under no condition
	conditions int      // that the parser is inside
	allowsJump bool     // to break or continue
}

// A block is statements with a scope of their own.
type block struct {
	statements []statement
	frame      *frame
}

func parse(tokens []token) block {
	p := &parser{tokens: tokens}
	body := p.inFrame(func() []statement { return p.statements() })
	if len(p.unknown) > 0 {
		fail(p.unknown[0].line, "there is no filter or test named %.40q", p.unknown[0].text)
	}
	// In Jinja, such a name hides the caller's variable from the start of its scope, if no outer scope mentions it.
	for _, f := range p.frames {
		f.setFirst = slices.DeleteFunc(f.setFirst, f.parent.mentions)
	}
	return body
}

func (f *frame) mentions(name string) bool {
	return f != nil && (f.mentioned[name] || f.parent.mentions(name))
}

func (p *parser) inFrame(read func() []statement) block {
	f := &frame{parent: p.frame, mentioned: map[string]bool{}}
	p.frame, p.frames = f, append(p.frames, f)
	statements := read()
	p.frame = f.parent
	return block{statements, f}
}

func (p *parser) noteSet(names ...string) {
	for _, name := range names {
		if !p.frame.mentioned[name] && p.frame.conditions == 0 {
			p.frame.setFirst = append(p.frame.setFirst, name)
		}
		p.frame.mentioned[name] = true
	}
}

func (p *parser) noteParameters(names ...string) {
	for _, name := range names {
		p.frame.mentioned[name] = true
	}
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.tokens[0]
	if t.kind != endOfSource {
		p.tokens = p.tokens[1:]
	}
	return t
}

// is reports whether a token is one of some names or operators.
func (t token) is(texts ...string) bool {
	return (t.kind == nameToken || t.kind == operatorToken) && slices.Contains(texts, t.text)
}

func (p *parser) accept(text string) bool {
	found := p.peek().is(text)
	if found {
		p.next()
	}
	return found
}

func (p *parser) failFor(wanted string) {
	t := p.peek()
	if t.kind == endOfSource {
		fail(t.line, "the template ends where it needs %s", wanted)
	}
	fail(t.line, "%.40q stands where the template needs %s", t.text, wanted)
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.failFor(text)
	}
}

func (p *parser) expectKind(kind tokenKind, wanted string) string {
	if p.peek().kind != kind {
		p.failFor(wanted)
	}
	return p.next().text
}

func (p *parser) name() string { return p.expectKind(nameToken, "a name") }

func (p *parser) closeTag() { p.expectKind(closeTag, "the end of the tag") }

func (p *parser) nest() {
	p.nesting++
	if p.nesting > maxNesting {
		fail(p.peek().line, "the template nests past the limit of %d levels", maxNesting)
	}
}

// statements reads up to one of some tags' names, or with none to the end.
func (p *parser) statements(ends ...string) (all []statement) {
	p.nest()
	defer func() { p.nesting-- }()
	for {
		switch t := p.next(); {
		case t.kind == endOfSource && len(ends) == 0:
			return all
		case t.kind == endOfSource:
			p.failFor(ends[len(ends)-1])
		case t.kind == dataToken && t.text != "":
			all = append(all, statement{t.line, output{constant{Own(t.text)}}})
		case t.kind == openOutput:
			all = append(all, statement{t.line, output{p.tuple(p.expression)}})
			p.closeTag()
		case t.kind == openStatement && p.peek().is(ends...):
			return all
		case t.kind == openStatement:
			all = append(all, statement{t.line, p.action()})
			p.closeTag()
		}
	}
}

// body reads from the end of an opening tag up to the name of one of some others.
func (p *parser) body(ends ...string) []statement {
	p.accept(":")
	p.closeTag()
	return p.statements(ends...)
}

// scopedBody reads a body in a scope of its own, and its end tag's name.
func (p *parser) scopedBody(end string, parameters ...string) block {
	b := p.inFrame(func() []statement {
		p.noteParameters(parameters...)
		return p.body(end)
	})
	p.next()
	return b
}

func (p *parser) action() action {
	t := p.peek()
	switch p.name() {
	case "if":
		return p.ifAction()
	case "for":
		return p.forAction()
	case "set":
		return p.setAction()
	case "macro":
		return p.macroAction()
	case "with":
		return p.withAction()
	case "filter":
		filters := p.filters(p.filter(capturedText{}))
		return output{captureExpression{p.scopedBody("endfilter"), filters, true}}
	case "generation":
		return output{captureExpression{p.scopedBody("endgeneration"), capturedText{}, true}}
	case "break":
		return p.jump(t, breakLoop)
	case "continue":
		return p.jump(t, continueLoop)
	}
	fail(t.line, "the tag %.40q is not supported, or has no place here", t.text)
	return nil
}

func (p *parser) jump(t token, to flow) action {
	if !p.frame.allowsJump {
		fail(t.line, "%s anywhere but directly in a for loop is not supported", t.text)
	}
	return to
}

func (p *parser) ifAction() action {
	p.frame.conditions++
	defer func() { p.frame.conditions-- }()
	var a ifAction
	for {
		condition := p.tuple(p.or)
		a.branches = append(a.branches, branch{condition, p.body("elif", "else", "endif")})
		switch p.name() {
		case "else":
			a.otherwise = p.body("endif")
			p.next()
			return a
		case "endif":
			return a
		}
	}
}

func (p *parser) forAction() action {
	a := forAction{target: p.target()}
	p.expect("in")
	a.items = p.tuple(p.or)
	if p.accept("if") {
		p.inFrame(func() []statement {
			a.condition = p.expression()
			return nil
		})
	}
	if p.peek().is("recursive") {
		fail(p.peek().line, "a recursive loop is not supported")
	}
	a.body = p.inFrame(func() []statement {
		p.frame.allowsJump = true
		p.noteParameters(a.target.names()...)
		return p.body("else", "endfor")
	})
	if p.name() == "else" {
		a.otherwise = p.scopedBody("endfor")
	}
	return a
}

var reservedNames = []string{"true", "false", "none", "True", "False", "None", "loop"}

func (p *parser) newName() string {
	if p.peek().is(reservedNames...) {
		fail(p.peek().line, "setting the name %s is not supported", p.peek().text)
	}
	return p.name()
}

// target reads a name, or names to unpack into.
func (p *parser) target() target {
	p.nest()
	defer func() { p.nesting-- }()
	var parts []target
	for {
		if p.accept("(") {
			parts = append(parts, p.target())
			p.expect(")")
		} else {
			parts = append(parts, target{name: p.newName()})
		}
		if !p.accept(",") {
			break
		}
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return target{parts: parts}
}

func (p *parser) setAction() action {
	if len(p.tokens) > 1 && p.tokens[1].is(".") {
		namespace := p.variable(p.name())
		p.next()
		return setAttribute{namespace, p.name(), p.assigned()}
	}
	a := setAction{target: p.target()}
	if !p.peek().is("=") {
		p.noteSet(a.target.names()...)
	}
	a.value = p.assigned()
	p.noteSet(a.target.names()...)
	return a
}

// assigned reads what follows the target of a set.
func (p *parser) assigned() expression {
	if p.accept("=") {
		return p.tuple(p.expression)
	}
	filters := p.filters(capturedText{})
	return captureExpression{body: p.scopedBody("endset"), result: filters}
}

func (p *parser) macroAction() action {
	m := &macroDefinition{name: p.newName()}
	p.noteSet(m.name)
	m.body = p.inFrame(func() []statement {
		p.expect("(")
		for !p.accept(")") {
			if len(m.parameters) > 0 {
				p.expect(",")
			}
			p.parameter(m)
		}
		return p.body("endmacro")
	})
	p.next()
	return m
}

func (p *parser) parameter(m *macroDefinition) {
	const most = 256
	line, name := p.peek().line, p.newName()
	var byDefault expression
	if p.accept("=") {
		byDefault = p.expression()
	}
	lacksDefault := byDefault == nil && len(m.defaults) > 0 && m.defaults[len(m.defaults)-1] != nil
	if lacksDefault || slices.Contains(m.parameters, name) || len(m.parameters) == most {
		fail(line, "the parameter %.40q needs a default, is repeated, or is past the limit of %d", name, most)
	}
	p.noteParameters(name)
	m.parameters = append(m.parameters, name)
	m.defaults = append(m.defaults, byDefault)
}

func (p *parser) withAction() action {
	var a withAction
	var names []string
	for p.peek().kind != closeTag {
		if len(a.settings) > 0 {
			p.expect(",")
		}
		t := p.target()
		p.expect("=")
		a.settings = append(a.settings, setAction{t, p.expression()})
		names = append(names, t.names()...)
	}
	a.body = p.scopedBody("endwith", names...)
	return a
}
