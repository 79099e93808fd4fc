package grammar

import (
	"errors"

	"github.com/packmul/packmul/models/internal/budget"
)

// A Compiler turns all of one request's JSON Schemas into rules, within one budget.
type Compiler struct {
	work     *budget.Budget
	count    int // of the schemas so far
	patterns map[string]*pattern
	automata map[[2]*automaton]*automaton // of two together
	strings  map[stringKind]*stringSet
}

// NewCompiler returns one that spends a budget.
func NewCompiler(work *budget.Budget) *Compiler {
	return &Compiler{
		work:     work,
		patterns: map[string]*pattern{},
		automata: map[[2]*automaton]*automaton{},
		strings:  map[stringKind]*stringSet{},
	}
}

var errImpossible = errors.New("nothing satisfies it")

// Schema is the JSON texts that a schema accepts. An object's required members keep the schema's order.
func (c *Compiler) Schema(text []byte) (Rule, error) {
	root, _, err := c.readFollowed(text, true)
	if err != nil {
		return nil, err
	}
	return c.newBuilder(notation{}, false).build(root, allTypes)
}

// readFollowed also reports whether a rule would leave out some of the schema, which is an error if it is strict.
func (c *Compiler) readFollowed(text []byte, isStrict bool) (root *schema, isPartial bool, err error) {
	root, r, err := c.read(text, !isStrict)
	switch {
	case err != nil:
		return nil, false, err
	case !isStrict:
		return root, r.refusal() != nil || len(r.oneOfs) > 0, nil
	case r.refusal() != nil:
		return nil, false, r.refusal()
	}
	return root, false, c.checkExclusive(r.oneOfs)
}

// Arguments are the rule for a call's arguments, which are an object whose members may come in any order.
type Arguments struct {
	Rule
	// ToJSON reads those at the start of a text that has followed the rule. It returns "" if they are cut short.
	// It is nil if they are JSON already.
	ToJSON func(text string) (object, rest string)

	whole *schema // if the rule leaves out some of it
}

// Check returns why arguments that have followed the rule do not fit the whole schema, or nil. It takes their JSON.
func (a Arguments) Check(object string) error {
	if a.whole == nil {
		return nil
	}
	return checkText(a.whole, object)
}

// Parameters are a tool's schema. Unless they are strict, a keyword that cannot be followed is left to Check.
type Parameters struct {
	Schema   []byte
	IsStrict bool
}

// JSONArguments are an object as JSON writes it.
func (c *Compiler) JSONArguments(p Parameters) (Arguments, error) {
	return c.arguments(p, c.newBuilder(notation{}, true))
}

func (c *Compiler) arguments(p Parameters, b *builder) (a Arguments, err error) {
	root, isPartial, err := c.readFollowed(p.Schema, p.IsStrict)
	if err != nil {
		return a, err
	}
	if isPartial {
		a.whole = root
	}
	a.Rule, err = b.build(root, objectType)
	return a, err
}

// both is the package's function, once for each two.
func (c *Compiler) both(a, b *automaton) *automaton {
	key := [2]*automaton{a, b}
	if c.automata[key] == nil {
		c.automata[key] = both(a, b, c.work)
	}
	return c.automata[key]
}

type stringKind struct {
	*automaton
	limits
}

// stringSet is newStringSet, once for each kind.
func (c *Compiler) stringSet(a *automaton, lengths limits) *stringSet {
	kind := stringKind{a, lengths}
	set, isKnown := c.strings[kind]
	if !isKnown {
		set = newStringSet(a, lengths, c.work)
		c.strings[kind] = set
	}
	return set
}
