package jinja

// A run is one rendering of a template.
type run struct {
	meter
	variables map[string]Value
	scope     *scope
	output    *builder
	captured  *Text // the body of the set or filter block whose filters are running
}

// A scope holds the names that one run of a block has set.
type scope struct {
	parent   *scope
	names    []string
	values   []Value
	hasEnded bool
}

func (s *scope) place(r *run, name string) int {
	r.spend(len(s.names) / 4)
	for i, own := range s.names {
		if own == name {
			return i
		}
	}
	return -1
}

func (r *run) set(name string, value Value) {
	s := r.scope
	if i := s.place(r, name); i >= 0 {
		s.values[i] = value
		return
	}
	r.spend(2)
	s.names = append(s.names, name)
	s.values = append(s.values, value)
}

func (r *run) lookUp(name string) Value {
	for s := r.scope; s != nil; s = s.parent {
		r.spend(1)
		if i := s.place(r, name); i >= 0 {
			return s.values[i]
		}
	}
	if value, isGiven := r.variables[name]; isGiven {
		return value
	}
	if global, isGlobal := globals[name]; isGlobal {
		return global
	}
	return undefined{name}
}

// inScope calls body in a new scope within another.
func (r *run) inScope(parent *scope, body func()) {
	r.descend()
	outer := r.scope
	r.scope = &scope{parent: parent}
	body()
	*r.scope = scope{hasEnded: true}
	r.scope = outer
	r.ascend()
}

// runScope runs a block in a new scope. prepare, if there is one, sets its first names.
func (r *run) runScope(b block, prepare func()) (next flow) {
	r.inScope(r.scope, func() { next = r.runBlock(b, prepare) })
	return next
}

func (r *run) runBlock(b block, prepare func()) flow {
	for _, name := range b.frame.setFirst {
		r.set(name, undefined{name})
	}
	if prepare != nil {
		prepare()
	}
	return r.runAll(b.statements)
}

func (r *run) runAll(statements []statement) flow {
	for _, s := range statements {
		r.line = s.line
		r.descend()
		next := s.do(r)
		r.ascend()
		if next != goOn {
			return next
		}
	}
	return goOn
}

// capture returns what body writes.
func (r *run) capture(body func()) Text {
	outer := r.output
	r.output = r.newBuilder()
	body()
	text := r.output.text()
	r.output = outer
	return *text
}

func (r *run) eval(e expression) Value {
	r.descend()
	value := e.eval(r)
	r.ascend()
	return value
}

func (r *run) evalAll(expressions []expression) []Value {
	r.allocate(len(expressions), itemBytes/4)
	values := make([]Value, len(expressions))
	for i, e := range expressions {
		values[i] = r.eval(e)
	}
	return values
}
